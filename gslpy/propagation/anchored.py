"""Solvers that tie every node to a first pass, so that neighbours correct it rather than replace it.

Each takes a (nodes, nodes) `affinity`, whose row v weighs v's neighbours, and a (nodes, classes) `prior`.
Nodes marked in `clamped` are labelled: their rows of `prior` are the truth.
"""

from typing import Any

import numpy as np

from gslpy.arrays import Array, as_array, safe_log, softmax
from gslpy.propagation.sweeps import SETTLED, Graph, Solution, checked, iterate


def _mask(clamped: Any, nodes: int) -> Array:
    return np.zeros(nodes, bool) if clamped is None else as_array(clamped).astype(bool).reshape(nodes)


def anchored_propagation(
    affinity: Any,
    prior: Any,
    *,
    clamped: Any = None,
    sweeps: int = 10,
    tolerance: float | None = None,
    device: str = "cpu",
) -> Solution:
    """F <- (P + W F) / (1 + W 1). Columns do not interact, so they may be solved in blocks."""
    graph, prior = checked(affinity, prior, "prior", symmetric=False)
    fixed, totals = _mask(clamped, len(prior)), 1 + graph.row_sums()
    base = prior / np.where(fixed, 1, totals).astype(np.float32)[:, None]
    return iterate(graph.divided(np.where(fixed, np.inf, totals)), base, prior, sweeps, tolerance, device)


def measure_propagation(
    affinity: Any, prior: Any, *, clamped: Any = None, self_weight: float = 1.0, sweeps: int = 10, device: str = "cpu"
) -> Solution:
    """Subramanya and Bilmes's alternating minimisation of KL terms, with Liu and Kirchhoff's prior.

    The affinity's scale is their μ / ν, and `self_weight` is the α that ties each p to its q.
    """
    from scipy import sparse

    graph, prior = checked(affinity, prior, "prior", symmetric=False)
    tied = graph.matrix() + self_weight * sparse.eye_array(len(prior), dtype=np.float32)
    outgoing, incoming, labelled = Graph.of(tied), Graph.of(tied.T), _mask(clamped, len(prior))
    out_totals, in_totals = 1 + outgoing.row_sums(), labelled + incoming.row_sums()
    outgoing, incoming = outgoing.divided(out_totals), incoming.divided(in_totals)
    p_base = safe_log(prior) / out_totals.astype(np.float32)[:, None]
    q_base = prior * (labelled / np.maximum(in_totals, 1e-30)).astype(np.float32)[:, None]
    p = previous = prior
    for _ in range(sweeps):
        q = iterate(incoming, q_base, p, 1, None, device).scores
        previous, p = p, softmax(iterate(outgoing, p_base, safe_log(q), 1, None, device).scores)
    return Solution(p, sweeps, bool(abs(p - previous).max() <= SETTLED))

"""Label propagation, Adsorption and Modified Adsorption, as Junto 1.0 computes them.

Each takes a symmetric (nodes, nodes) `affinity` and (nodes, classes) `seeds`, with zero rows for unlabelled
nodes, and changes neither. `seed_weight`, `neighbor_weight` and `abandon_weight` are the papers' μ1, μ2, μ3.
"""

from typing import Any

import numpy as np

from gslpy.arrays import Array
from gslpy.errors import InputError
from gslpy.propagation.sweeps import Graph, Solution, checked, iterate


def label_propagation(
    affinity: Any, seeds: Any, *, sweeps: int = 10, tolerance: float | None = None, device: str = "cpu"
) -> Solution:
    """Zhu and Ghahramani (2002): F <- D^-1 W F with the seeds clamped, and rows scaled to sum 1."""
    graph, seeds = checked(affinity, seeds, "seeds")
    steps = graph.divided(np.where(seeds.any(axis=1), np.inf, graph.row_sums()))
    return iterate(steps, seeds, seeds, sweeps, tolerance, device, normalize=(False, True))


def walk_probabilities(graph: Graph, seeded: Array, beta: float, rule: str) -> tuple[Array, Array, Array]:
    """Each node's probabilities of continuing, injecting its label and abandoning the walk.

    They depend on the entropy of its edges: in bits for "junto", and as e^H in nats for "paper".
    """
    if not beta > 1 or rule not in ("junto", "paper"):
        raise InputError(f"beta must exceed 1 and entropy_rule be junto or paper, not {beta} and {rule!r}")
    shares = graph.divided(graph.row_sums()).data
    entropy = np.maximum(-graph.row_sums(shares * np.log(np.maximum(shares, 1e-37))), 0)
    entropy /= np.log(2) if rule == "junto" else 1
    go_on = np.log(beta) / np.log(beta + (entropy if rule == "junto" else np.exp(entropy)))
    inject = np.where(seeded, (1 - go_on) * np.sqrt(entropy), 0)
    stuck = seeded & (inject == 0)
    go_on[stuck], inject[stuck] = 0.01, 0.99
    scale = np.maximum(go_on + inject, 1)
    return go_on / scale, inject / scale, np.maximum(1 - (go_on + inject) / scale, 0)


def _check_weights(*weights: float) -> None:
    if not all(0 <= weight < np.inf for weight in weights):
        raise InputError(f"the weights {weights} must be finite and not negative")


def adsorption(
    affinity: Any,
    seeds: Any,
    *,
    seed_weight: float = 1.0,
    abandon_weight: float = 0.01,
    beta: float = 2.0,
    entropy_rule: str = "junto",
    sweeps: int = 10,
    tolerance: float | None = None,
    device: str = "cpu",
) -> Solution:
    """Baluja et al. (2008). Rows sum to 1 together with a dummy label, which is not returned."""
    _check_weights(seed_weight, abandon_weight)
    graph, seeds = checked(affinity, seeds, "seeds")
    _, inject, abandon = walk_probabilities(graph, seeds.any(axis=1), beta, entropy_rule)
    # The node's own probability of continuing, and so μ2, cancel when the neighbours' sum is scaled to 1.
    steps = graph.divided(graph.row_sums())
    base = np.column_stack([seed_weight * inject[:, None] * seeds, abandon_weight * abandon])
    start = np.column_stack([seeds, np.zeros(len(seeds), np.float32)])
    solution = iterate(steps, base, start, sweeps, tolerance, device, normalize=(True, True))
    return solution._replace(scores=solution.scores[:, :-1])


def modified_adsorption(
    affinity: Any,
    seeds: Any,
    *,
    seed_weight: float = 1.0,
    neighbor_weight: float = 0.01,
    abandon_weight: float = 0.01,
    beta: float = 2.0,
    entropy_rule: str = "junto",
    sweeps: int = 10,
    tolerance: float | None = None,
    device: str = "cpu",
) -> Solution:
    """Talukdar and Crammer (2009), by Jacobi sweeps. The scores are not rescaled.

    The dummy label takes no part in the other classes' scores, so it is not computed.
    """
    _check_weights(seed_weight, neighbor_weight, abandon_weight)
    graph, seeds = checked(affinity, seeds, "seeds")
    go_on, inject, _ = walk_probabilities(graph, seeds.any(axis=1), beta, entropy_rule)
    go_on = (neighbor_weight * go_on).astype(np.float32)
    links = graph._replace(data=graph.data * (graph.by_row(go_on) + go_on.take(graph.indices)))
    diagonal = seed_weight * inject + links.row_sums() + abandon_weight
    base = seeds * (seed_weight * inject / np.maximum(diagonal, 1e-300)).astype(np.float32)[:, None]
    return iterate(links.divided(diagonal), base, seeds, sweeps, tolerance, device)

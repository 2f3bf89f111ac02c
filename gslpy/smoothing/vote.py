"""Stage 3, vote: each frame's neighbours correct what is believed of it."""

import numpy as np
from scipy import sparse

from gslpy.arrays import Array, safe_log, softmax
from gslpy.graph.affinity import time_affinity
from gslpy.propagation.anchored import anchored_propagation, measure_propagation
from gslpy.propagation.sweeps import Graph
from gslpy.smoothing.spans import Span

_COLUMN_BLOCK = 192


def first_votes(span: Span, temperature: float) -> Array:
    """What each frame says before it has heard any other: the first pass, or its label."""
    return span.with_seeds(span.posteriors if temperature == 1 else softmax(safe_log(span.posteriors) / temperature))


def voters(span: Span, acoustic: sparse.csr_array | None, graph_weight: float, time_weight: float) -> Graph | None:
    """Who hears whom, and how much: acoustic neighbours, and adjacent frames."""
    parts = [] if acoustic is None else [graph_weight * acoustic]
    if time_weight:
        parts.append(time_weight * time_affinity(span.offsets))
    return Graph.of(sum(parts[1:], parts[0])) if parts else None


def vote(span: Span, votes: Array, graph: Graph | None, method: str, sweeps: int, device: str) -> Array:
    """(frames, columns) `votes` after they have spread over the graph. Labelled frames keep theirs."""
    if graph is None:
        return votes
    clamped = None if span.seeds is None else span.seeds >= 0
    if method == "measure":
        return measure_propagation(graph, votes, clamped=clamped, sweeps=sweeps, device=device).scores
    voted = np.empty_like(votes)
    for first in range(0, votes.shape[1], _COLUMN_BLOCK):
        block = np.s_[:, first : first + _COLUMN_BLOCK]
        voted[block] = anchored_propagation(graph, votes[block], clamped=clamped, sweeps=sweeps, device=device).scores
    return voted

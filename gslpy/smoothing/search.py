"""Stage 2, search: each frame's nearest others, as a graph."""

import numpy as np
from scipy import sparse

from gslpy.arrays import one_hot
from gslpy.graph.affinity import along_time, both_ways, neighbor_affinity, soft_affinity
from gslpy.graph.cosine_search import CosineIndex, Neighbors
from gslpy.io.options import FRAME_SHIFT
from gslpy.smoothing.poll import Ballots, Poll
from gslpy.smoothing.seeds import Seeds
from gslpy.smoothing.spans import Span

_NEIGHBORS = 5
_PROBES = 8  # cells, for propagation. Its sweeps make up for a missed neighbour: 12 gain nothing on dev.
_POLLED = 20
_POLLED_PHONES, _REACH = 8, 0.04  # fewer, since the frames so many seconds before and after lend theirs
_POLLED_SEEDS = 48
_POLL_GAP = 3  # times --time-gap: a neighbour from the same word would repeat a decoder's mistake
_TEMPERATURE = 0.05  # of the softmax over cosines


def _others(span: Span, index: CosineIndex, k: int, time_gap: int, probes: int | None = None) -> Neighbors:
    """`index` holds the span's frames. Those close in time are left out, since they tell each other nothing new."""
    gap = span.units.frames_in(time_gap * FRAME_SHIFT)
    return index.search_own(k, np.arange(len(span.posteriors)) + gap * span.utterance_numbers(), gap, probes)


def acoustic_graph(span: Span, index: CosineIndex, neighbors: int | None, time_gap: int) -> sparse.csr_array:
    return neighbor_affinity(*_others(span, index, neighbors or _NEIGHBORS, time_gap, _PROBES))


def own_poll(ballots: Ballots, index: CosineIndex, neighbors: int | None, time_gap: int) -> Poll:
    span = ballots.span
    phones = span.units.kind == "phones"
    found = _others(span, index, neighbors or (_POLLED_PHONES if phones else _POLLED), _POLL_GAP * time_gap)
    graph = both_ways(soft_affinity(*found, len(index), _TEMPERATURE))
    if phones:
        graph = along_time(graph, span.utterance_numbers(), max(span.units.frames_in(_REACH), 1))
    return Poll.of(ballots, graph, ballots.votes)


def seed_poll(ballots: Ballots, seeds: Seeds, device: str) -> Poll | None:
    """Of a model's labelled frames. None if they all come from this very span."""
    if ballots.span.features is None or (apart := seeds.apart_from(ballots.span.keys, device)) is None:
        return None
    index, labels = apart
    found = index.search(seeds.place(ballots.span.features), _POLLED_SEEDS)
    return Poll.of(ballots, soft_affinity(*found, len(labels), _TEMPERATURE), one_hot(labels, ballots.votes.shape[1]))

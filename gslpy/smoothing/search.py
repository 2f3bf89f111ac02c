"""Stage 2, search: each frame's nearest others, as a graph."""

import numpy as np
from scipy import sparse

from gslpy.graph.affinity import neighbor_affinity
from gslpy.graph.cosine_search import CosineIndex
from gslpy.io.options import FRAME_SHIFT
from gslpy.smoothing.spans import Span

_NEIGHBORS = 5


def acoustic_graph(span: Span, index: CosineIndex, neighbors: int | None, time_gap: int) -> sparse.csr_array:
    """`index` holds the span's frames. Those close in time are left out, since they tell each other nothing new."""
    gap = span.units.frames_in(time_gap * FRAME_SHIFT)
    times = np.arange(len(span.posteriors)) + gap * span.utterance_numbers()
    return neighbor_affinity(*index.search_own(neighbors or _NEIGHBORS, times, gap))

"""A span is the utterances that share one graph. A wide one is held a part at a time."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gslpy.arrays import TINY, Array, normalize_rows
from gslpy.io.units import Units
from gslpy.smoothing.memo import Memo

if TYPE_CHECKING:
    from scipy import sparse

# These bound memory and keep time linear. A speaker with more frames is cut into several spans. A span with more
# values is loaded in parts, which share their poll.
SPAN_FRAMES = 2**17
SPAN_VALUES = 2**25
TOKEN_FRAMES = 36_000  # CTC tokens are polled across speakers, in groups of up to 12 minutes at 20 ms


class Whole:
    """The parts of a span, which are read anew when asked for, and what is computed once for them all."""

    def __init__(self, parts: Callable[[], Iterable[Span]], frames: int):
        self.parts = parts
        self.frames = frames
        self.once = Memo()


class Span(NamedTuple):
    """Or one part of it."""

    keys: list[str]
    offsets: Array  # (utterances + 1,) into the frames
    posteriors: Array  # (frames, classes)
    features: Array | None  # (frames, columns), as stored
    seeds: Array | None  # (frames,) known classes, -1 elsewhere
    units: Units
    seeds_by_phone: bool = False  # whether a seed, a tied state, stands for all the states of its phone
    votes: sparse.csr_array | None = None  # (frames, classes), from a decoder
    whole: Whole | None = None  # if there are other parts
    start: int = 0  # the frames of those before it
    speakers: list[str] | None = None  # of the utterances
    step: int = 1  # from one of its frames to the next, if it is a sample of the whole

    def as_whole(self) -> Whole:
        return self.whole or Whole(lambda: [self], len(self.posteriors))

    def split(self, values: Array) -> list[tuple[str, Array]]:
        return list(zip(self.keys, np.split(values, self.offsets[1:-1])))

    def utterance_numbers(self) -> Array:
        """For each frame."""
        return np.repeat(np.arange(len(self.keys)), np.diff(self.offsets))

    def with_seeds(self, posteriors: Array) -> Array:
        """`posteriors`, but for the labelled frames, which are certain."""
        if self.seeds is None:
            return posteriors
        known = np.flatnonzero(self.seeds >= 0)
        seeded = posteriors.copy()
        if self.seeds_by_phone and self.units.phone_of is not None:  # the first pass says which of them
            allowed = self.units.phone_of[self.seeds[known], None] == self.units.phone_of
            seeded[known] = normalize_rows(allowed * (self.posteriors[known] + np.float32(TINY)))
        else:
            seeded[known] = self.seeds[known, None] == np.arange(posteriors.shape[1])
        return seeded

    def unseeded(self) -> Array | slice:
        return slice(None) if self.seeds is None else self.seeds < 0

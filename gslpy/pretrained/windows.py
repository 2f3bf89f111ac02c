"""Running a network over recordings of any length, a window at a time."""

from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.threads import parallel_map
from gslpy.errors import located
from gslpy.io.audio import Sounds, resample
from gslpy.io.corpus import Entry
from gslpy.io.datadir import Utterance
from gslpy.progress import progress

if TYPE_CHECKING:
    from gslpy.pretrained.network import Network

_WHOLE, _STEP, _MARGIN = 40.0, 20.0, 2.0  # seconds. A longer utterance is heard in steps, with a margin on each side.
_CALM = 7  # frames around a cut that are looked at


class Window(NamedTuple):
    utterance: Utterance
    start: int  # frames of the utterance
    end: int
    seconds: tuple[float, float]  # of the recording


class Heard(NamedTuple):
    """The part of a window that counts."""

    utterance: Utterance
    start: int
    posteriors: Array
    features: Array

    def rows(self, start: int, end: int) -> Heard:
        own = slice(start - self.start, end - self.start)
        return Heard(self.utterance, start, self.posteriors[own], self.features[own])

    @property
    def end(self) -> int:
        return self.start + len(self.posteriors)


def windows_of(entries: Sequence[Entry], frame_shift: float) -> list[Window]:
    windows = []
    margin = round(_MARGIN / frame_shift)
    for utterance, duration, *_ in entries:
        frames = int(duration / frame_shift) + 1
        count = 1 if duration <= _WHOLE else round(duration / _STEP)
        for number in range(count):
            start = max(number * frames // count - margin, 0)
            end = min((number + 1) * frames // count + margin, frames)
            seconds = utterance.start + start * frame_shift, utterance.start + min(end * frame_shift, duration)
            windows.append(Window(utterance, start, end, seconds))
    return windows


def join(before: Heard, after: Heard, blank: int) -> int:
    """The frame, in the middle half of their overlap, at which one window gives way to the next.

    A token may come a frame or two earlier in one than in the other, so the cut is where they agree and are silent.
    """
    quarter = (before.end - after.start) // 4
    start, end = after.start + quarter, before.end - quarter
    earlier, later = (heard.rows(start, end).posteriors for heard in (before, after))
    unrest = 2 - earlier[:, blank] - later[:, blank] + 2 * np.abs(earlier - later).sum(axis=1)
    return start + _CALM // 2 + int(np.convolve(unrest, np.ones(_CALM), "valid").argmin())


def hear(
    network: Network, windows: Sequence[Window], channel: int | None, states: bool, label: str
) -> Generator[Heard]:
    """One for each window. Those of an utterance follow each other without gaps."""
    sounds = Sounds()

    def run(window: Window) -> Heard:
        utterance = window.utterance
        with located(f"utterance {utterance.id}"):
            sound = sounds.open(str(utterance.audio))
            samples = sound.stored(*window.seconds, channel if utterance.channel is None else utterance.channel)
            return Heard(utterance, window.start, *network(resample(samples, sound.rate, network.rate) / 32768, states))

    before = None
    with network.sharing_threads(len(windows)):
        for heard in progress(parallel_map(run, windows, network.at_once), len(windows), label):
            if before and before.utterance is heard.utterance:
                cut = join(before, heard, network.units.tokens.blank)
                before, heard = before.rows(before.start, cut), heard.rows(cut, heard.end)
            if before:
                yield before
            before = heard
    if before:
        yield before

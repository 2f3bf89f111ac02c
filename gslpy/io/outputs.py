"""Labels on their way out: as archives for programs, and as CTM or TextGrids for people."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from gslpy.arrays import Array, runs
from gslpy.io.framing import segments_to_intervals
from gslpy.io.intervals import write_ctm, write_textgrids
from gslpy.io.writer import write_archive


def write_segments(
    out: str,
    items: Iterable[tuple[str, tuple[Array, Array]]],
    order: Sequence[str],
    form: str,
    names: Sequence[object],
    step: int = 1,
) -> None:
    """Write (columns, boundaries) pairs in one of these forms.

    "phones" has one column index a segment, "ali" one a frame, and "ids" Kaldi's phone id for each frame.
    "ctm" is a text file, and "textgrid" a folder.
    """
    if form in ("ctm", "textgrid"):
        segments = dict(items)
        timed = ((key, segments_to_intervals(*segments[key], names, step)) for key in order)
        write_ctm(out, timed) if form == "ctm" else write_textgrids(Path(out), timed)
        return

    def vector(columns: Array, bounds: Array) -> Array:
        columns = np.where(columns >= 0, columns + (form == "ids"), columns).astype(np.int32)
        return columns if form == "phones" else np.repeat(columns, np.diff(bounds))

    write_archive(out, ((key, vector(*segments)) for key, segments in items), order)


def write_labels(
    out: str,
    items: Iterable[tuple[str, Array]],
    order: Sequence[str],
    form: str,
    names: Sequence[object],
    step: int = 1,
) -> None:
    """The same, for one label a frame."""
    write_segments(out, ((key, runs(labels)) for key, labels in items), order, form, names, step)

"""Results on their way out: to a Python caller, as archives for programs, or as CTM or TextGrids for people.

With `out`, each function streams its items there and returns an empty dict. Without, it returns them.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.arrays import Array, runs
from gslpy.io.framing import segments_to_intervals
from gslpy.io.label_files import write_ctm, write_textgrids
from gslpy.io.options import TIMED_FORMS
from gslpy.io.tables import Out
from gslpy.io.units import Units
from gslpy.io.writer import write_archive


def deliver(out: Out, items: Iterable[tuple[str, Array]], order: Sequence[str], sparse: bool = False) -> dict[str, Any]:
    """Matrices or vectors, which may arrive in any order."""
    if out is not None:
        write_archive(out, items, order, sparse)
        return {}
    results = dict(items)
    return {key: results[key] for key in order}


def deliver_segments(
    out: Out,
    items: Iterable[tuple[str, tuple[Array, Array]]],
    order: Sequence[str],
    form: str,
    units: Units,
    whole: bool = True,
) -> dict[str, Any]:
    """(columns, boundaries) pairs in one of these forms.

    "phones" has one column index a segment, "ali" one a frame, and "ids" Kaldi's phone id for each frame.
    "ctm" is a text file and "textgrid" a folder; in Python, both are lists of (start, end, label). The items are the
    `whole` result, or else one job's share.
    """
    if form in TIMED_FORMS:
        segments = dict(items)
        names = units.names or range(units.columns)
        timed = ((key, segments_to_intervals(*segments[key], names, units.frame_shift)) for key in order)
        if out is None:
            return dict(timed)
        write_ctm(out, timed) if form == "ctm" else write_textgrids(Path(out), timed, whole)
        return {}

    first = units.first_id if form == "ids" else 0

    def vector(columns: Array, bounds: Array) -> Array:
        columns = np.where(columns >= 0, columns + first, columns).astype(np.int32)
        return columns if form == "phones" else np.repeat(columns, np.diff(bounds))

    return deliver(out, ((key, vector(*segments)) for key, segments in items), order)


def deliver_best(
    out: Out, items: Iterable[tuple[str, Array]], order: Sequence[str], form: str, units: Units, whole: bool = True
) -> dict[str, Any]:
    """The best phone of each row of posteriors, or for "ali" the best column."""
    best = (units if form != "ali" else Units(columns=units.columns)).by_phone().best
    segments = ((key, runs(best(matrix) if matrix.size else np.zeros(0, int))) for key, matrix in items)
    return deliver_segments(out, segments, order, form, units, whole)

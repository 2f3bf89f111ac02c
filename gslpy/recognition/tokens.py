"""Words from CTC posteriors: smoothed, then the best column of each frame."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.arrays import Array, runs
from gslpy.errors import InputError
from gslpy.io.datadir import write_table
from gslpy.io.intervals import Interval
from gslpy.io.label_files import write_ctm, write_textgrids
from gslpy.io.options import TIMED_FORMS
from gslpy.io.outputs import deliver_segments
from gslpy.io.specifiers import parse_specifier
from gslpy.io.tables import Out
from gslpy.io.tokens import Word
from gslpy.io.units import Units
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.pipeline import smooth_table


def timed(words: Iterable[Word], frame_shift: float) -> list[Interval]:
    return [Interval(round(w.start * frame_shift, 6), round(w.end * frame_shift, 6), w.text) for w in words]


def text_of(words: Sequence[Interval], units: Units) -> str:
    return (" " * units.tokens.spaced).join(word.label for word in words)


def write_word_grids(
    folder: Path, words: Mapping[str, list[Interval]], durations: Mapping[str, float], whole: bool = True
) -> None:
    """Each grid lasts as long as its utterance."""

    def filled(key: str) -> list[Interval]:
        end = words[key][-1].end if words[key] else 0
        return words[key] + [Interval(end, durations[key], "")] * (durations[key] > end + 1e-4)

    write_textgrids(folder, ((key, filled(key)) for key in words), whole, "words")


def _said(path: Array, blank: int | None) -> tuple[Array, Array]:
    columns = runs(path)[0]
    columns = columns[columns != blank]
    return columns, np.arange(len(columns) + 1)


def decode_tokens(
    inputs: Inputs, model: SmoothingModel, form: str, out: Out, whole: bool, device: str
) -> dict[str, Any]:
    """`form` is "text", or one of `deliver_segments`'. There, "phones" are tokens, and timed segments are words."""
    units = inputs.units
    if form in ("text", *TIMED_FORMS) and not units.names:
        raise InputError(f"--output-type {form} needs --tokens, to turn the columns into words")
    target = parse_specifier(out or "", writing=True)
    if form == "text" and target.scp:
        raise InputError(f"{out}: words are written as a `text` file; for an archive, give --output-type phones or ali")
    keys = inputs.keys(model.options)
    smoothed = smooth_table(inputs, model, "probs", device)
    paths = ((key, rows.argmax(axis=1) if rows.size else np.zeros(0, int)) for key, rows in smoothed)
    if form not in ("text", *TIMED_FORMS):
        segments = ((key, _said(path, units.blank) if form == "phones" else runs(path)) for key, path in paths)
        return deliver_segments(out, segments, keys, form, units, whole)
    found = {key: timed(units.tokens.words(path), units.frame_shift) for key, path in paths}
    words = {key: found[key] for key in keys}
    texts = {key: text_of(own, units) for key, own in words.items()}
    if out is None:
        return texts if form == "text" else words
    if form == "text":
        write_table(target.ark or out, texts)
    elif form == "ctm":
        write_ctm(out, words.items())
    else:
        write_word_grids(
            Path(out), words, {key: inputs.posteriors.rows[key] * units.frame_shift for key in keys}, whole
        )
    return {}

"""Deciding what the columns are where nobody has said: once, from a fixed sample of the whole input.

Of a pipe, only as much is awaited as leaves no doubt.
"""

import logging
from dataclasses import replace
from functools import cache

import numpy as np

from gslpy.arrays import Array, raised, runs, sharpening_power
from gslpy.io.posteriors import Posteriors
from gslpy.io.token_tables import fitted
from gslpy.io.units import Units
from gslpy.limits import MAX_LOOP, check_loop
from gslpy.sequence.phone_loop import STATES

_SAMPLE_FRAMES = 20_000
_SAMPLE_VALUES = 2**22
# `benchmarks/run.py units` prints these measures for real posteriors of each kind.
# A steady first pass is as persistent at 20 ms a frame as a flickering one at 10 ms, so it must show more.
_SHORT_RUNS, _PHONE_PERSISTENCE = (0.3, 0.52), (0.6, 0.47)
_CONFIDENCE = 0.7  # to which flatter posteriors are sharpened, since they seem to last longer than they do
BACKGROUND_RUNS = 0.25  # the share of all runs from which a column comes between the others
_SPEAKERS_MARGIN, _SAMPLES_MARGIN = 0.03, 2.0  # the second over the root of the frames
_LARGEST_INVENTORY = 256  # without names, more columns than this are not trusted to be phones

log = logging.getLogger(__name__)


def sample_of(posteriors: Posteriors) -> Array:
    """Utterances from all over the input, end to end. Neither their order nor a job's share of them matters."""
    keys = sorted(key for key, rows in posteriors.rows.items() if rows)
    room = min(_SAMPLE_FRAMES, _SAMPLE_VALUES // posteriors.columns)
    count = -(-room * len(keys) // sum(posteriors.rows.values()))
    places = np.unique(np.linspace(0, len(keys) - 1, count).astype(int))
    return np.concatenate([posteriors[keys[place]][:room] for place in places])


def sharpened(sample: Array) -> Array:
    return raised(sample, sharpening_power(sample, _CONFIDENCE))


def persistence(posteriors: Array) -> float:
    """The columns' autocovariance at three frames over that at one.

    It is about 0.7 for phones at 100 frames a second, however noisy, and far less for subsampled frames and CTC
    spikes. The two widest columns are left out, since one is silence.
    """
    if len(posteriors) <= STATES:
        return 0.0
    centred = posteriors - posteriors.mean(axis=0)
    near, far = (np.einsum("ij,ij->j", centred[lag:], centred[:-lag]) for lag in (1, STATES))
    kept = np.argsort(near)[: max(len(near) - 2, 1)]
    return float(far[kept].sum() / near[kept].sum()) if near[kept].sum() > 0 else 0.0


def commonest(posteriors: Array) -> tuple[int, float, float]:
    """The column that is most often the best, its share of the frames, and its share of the runs."""
    best = posteriors.argmax(axis=1)
    column = int(np.bincount(best).argmax())
    return column, float(np.mean(best == column)), float(np.mean(runs(best)[0] == column))


def _kind(sample: Array, named: bool, margin: float = 0.0) -> tuple[str, str]:
    """The kind, and the reason for it. In doubt it is `classes`, whose defaults are safe for all.

    `margin` makes the tests for phones and for states harder to pass.
    """
    columns = sample.shape[1]

    @cache
    def lasting() -> bool:
        short = np.mean(np.diff(runs(sample.argmax(axis=1))[1]) < STATES)
        return bool(persistence(sharpened(sample)) >= np.interp(short, _SHORT_RUNS, _PHONE_PERSISTENCE) + margin)

    _, of_frames, of_runs = commonest(sample)
    # Silence may be as common as a blank or a background class, but it does not come between most of the others.
    between = of_runs + margin >= BACKGROUND_RUNS and of_frames + margin >= (0.5 if lasting() else 0.3)
    if between and not lasting() and columns > 2:
        return "ctc", "brief tokens stand between runs of one column"
    if columns > (MAX_LOOP if named else _LARGEST_INVENTORY):
        return "states", "there are more than any phone set has"
    if between:
        return "classes", "one column comes between the others"
    return ("phones", "they last three frames or more") if lasting() else ("classes", "they are too brief for phones")


def _await_evidence(stated: Units, posteriors: Posteriors, named: bool) -> None:
    """Read a pipe until its rest is unlikely to matter. CTC tokens, and any units in doubt, are read to the end."""
    frames = sum(posteriors.rows.values())
    while posteriors.arriving:
        margin = _SPEAKERS_MARGIN + _SAMPLES_MARGIN / min(frames, _SAMPLE_FRAMES) ** 0.5
        if stated.kind is None and _kind(sample_of(posteriors), named, margin)[0] in ("phones", "states"):
            return
        wanted = 2 * frames
        while frames < wanted and (keys := posteriors.more()):
            frames += sum(posteriors.rows[key] for key in keys)


def settled(stated: Units, posteriors: Posteriors) -> Units:
    """`stated`, with what it leaves open decided from the posteriors. A symbol table means phones if they last."""
    units = replace(stated, columns=posteriors.columns or stated.columns)
    reason = ""
    if not posteriors.columns:
        units = replace(units, kind=units.kind or "classes", blank=units.blank or (0 if units.kind == "ctc" else None))
    elif units.kind is None or (units.kind == "ctc" and units.blank is None):
        named = not all(name.isdigit() for name in units.names)
        _await_evidence(units, posteriors, named)
        sample = sample_of(posteriors)
        if units.kind is None:
            kind, why = _kind(sample, named)
            units = replace(units, kind=kind, stated=False)
            reason = f" (decided from the posteriors: {why}; --units says otherwise)"
        if stated.kind == "ctc" and units.names:
            names, column = fitted(units.names, sharpened(sample).sum(axis=0))
            units = replace(units, names=names, blank=column)
        elif units.kind == "ctc":
            units = replace(units, blank=commonest(sample)[0])
    if units.kind == "phones":
        check_loop(units.columns)
    blank = "" if units.blank is None else f", the blank in column {units.blank}"
    log.info(
        "units: %s, %d columns%s, every %g ms%s", units.kind, units.columns, blank, 1e3 * units.frame_shift, reason
    )
    return units

"""Choosing a GMM-HMM's size, regulariser and decoding options on dev."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from gslpy.acoustic.frames import Frames
from gslpy.arrays import runs
from gslpy.compute.threads import parallel_map
from gslpy.io.labels import Labels
from gslpy.recognition.gmm_hmm import Recognizer, grow
from gslpy.recognition.options import GmmOptions
from gslpy.scoring.frames import Folding
from gslpy.sequence.decoding import Segments
from gslpy.tuning.grids import decoding_grid
from gslpy.tuning.objectives import count_scored, phone_errors

_REGULARIZERS = {"ml": (None,), "map": (2.0, 8.0, 32.0), "maxent": (1.0, 3.0, 9.0)}
_DECODERS = decoding_grid({}, (0.1, 0.15, 0.22, 0.33, 0.5), (0.0,))

log = logging.getLogger(__name__)


def _with_best_decoder(
    recognizer: Recognizer, frames: Frames, labels: Labels, folding: Folding
) -> tuple[float, Recognizer]:
    def errors(key: str) -> list[int]:
        scores = recognizer.scores(frames[key])
        count = partial(phone_errors, recognizer.loop)
        return [
            count(o.acoustic_scale * scores, o.insertion_penalty, labels.transcripts[key], folding) for o in _DECODERS
        ]

    totals = np.sum(list(parallel_map(errors, labels)), axis=0)
    size = count_scored(labels.transcripts, folding)
    return 100 * float(totals.min()) / max(size, 1), replace(recognizer, decoding=_DECODERS[totals.argmin()])


def train_recognizer(
    frames: Frames, labels: Labels, dev_frames: Frames, dev_labels: Labels, folding: Folding, options: GmmOptions
) -> Recognizer:
    """Train at each size and keep the best. Its `history` has each size's dev phone error rate."""
    dev_frames.require_columns(frames.columns)
    segments = {key: Segments(*runs(values)) for key, values in labels.items()}
    trials = []
    for weight in (options.regularizer,) if options.regularizer else _REGULARIZERS[options.criterion]:
        sizes = grow(frames, segments, len(folding.classes), replace(options, regularizer=weight))
        for recognizer, length in sizes:
            rate, recognizer = _with_best_decoder(recognizer, dev_frames, dev_labels, folding)
            size = recognizer.model.mixtures.weights.shape[1]
            log.info("%d Gaussians, up to %d a state: dev phone error rate %.2f", recognizer.gaussians, size, rate)
            record = {"mixtures": size, "gaussians": recognizer.gaussians, "regularizer": weight, "dev": rate}
            trials.append((rate if options.select == "dev" else length, recognizer, record))
    _, best, chosen = min(trials, key=lambda trial: trial[0])
    history = [
        record | {"chosen": record is chosen} for *_, record in trials if record["regularizer"] == chosen["regularizer"]
    ]
    return replace(best, adapt=options.criterion == "map", history=history)

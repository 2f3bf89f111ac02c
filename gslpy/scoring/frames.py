"""Frame accuracy, cross-entropy and calibration, gathered an utterance at a time."""

from typing import Any

import numpy as np

from gslpy.arrays import Array, safe_log
from gslpy.errors import InputError

CALIBRATION_BINS = 15
_CONFUSION_CLASSES = 256


class Folding:
    """The map from columns to the classes that are scored."""

    def __init__(self, classes: Array, names: tuple[str, ...], rule: str = "sum"):
        """`classes` has -1 for a column that is not scored. With the rule "best", the best column decides."""
        self.classes, self.names, self.rule = np.asarray(classes), names, rule
        self._same = np.array_equal(classes, np.arange(len(names)))
        self._matrix = None if self._same else (self.classes[:, None] == np.arange(len(names))).astype(np.float32)

    @classmethod
    def identity(cls, columns: int) -> Folding:
        return cls(np.arange(columns), tuple(map(str, range(columns))))

    def labels(self, columns: Array) -> Array:
        return np.where(columns < 0, -1, self.classes[columns])

    def posteriors(self, posteriors: Array) -> Array:
        return posteriors if self._matrix is None else posteriors @ self._matrix

    def best(self, posteriors: Array) -> Array:
        if self.rule == "sum":
            return np.asarray(self.posteriors(posteriors).argmax(axis=1))
        return self.labels(posteriors.argmax(axis=1))


class FrameScores:
    def __init__(self, folding: Folding):
        self.folding = folding
        self.utterances: dict[str, tuple[int, int]] = {}  # correct and scored frames
        self.unscored = 0
        size = len(folding.names) if len(folding.names) <= _CONFUSION_CLASSES else 0
        self.confusion = np.zeros((size, size), np.int64)  # true class by predicted class
        self._log_loss = 0.0
        self._overconfidence = np.zeros(CALIBRATION_BINS)

    def add(self, key: str, posteriors: Array, labels: Array) -> None:
        """`labels` are scored classes, with -1 for frames left out."""
        scored = labels >= 0
        self.unscored += int((~scored).sum())
        self.utterances[key] = 0, 0
        if not scored.any():
            return
        posteriors, labels = posteriors[scored], labels[scored]
        best, folded, rows = (
            self.folding.best(posteriors),
            self.folding.posteriors(posteriors),
            np.arange(len(labels)),
        )
        self.utterances[key] = int((best == labels).sum()), len(labels)
        self._log_loss -= float(safe_log(folded[rows, labels]).sum(dtype=np.float64))
        confidence = folded[rows, best]
        bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        self._overconfidence += np.bincount(bins, confidence - (best == labels), CALIBRATION_BINS)
        if self.confusion.size:
            np.add.at(self.confusion, (labels[best >= 0], best[best >= 0]), 1)

    def summary(self) -> dict[str, Any]:
        correct, frames = np.sum(list(self.utterances.values()), axis=0).tolist()
        if not frames:
            raise InputError("no frame has a label, so there is nothing to score")
        return {
            "accuracy": 100 * correct / frames,
            "frames": frames,
            "unscored_frames": self.unscored,
            "cross_entropy": self._log_loss / frames,
            "calibration_error": 100 * float(abs(self._overconfidence).sum()) / frames,
        }

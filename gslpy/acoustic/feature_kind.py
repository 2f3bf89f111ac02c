"""Telling gslpy's MFCCs from other features of the same width, by what the columns hold."""

import logging

import numpy as np

from gslpy.acoustic.mfcc import CEPSTRA, deltas
from gslpy.arrays import Array, Table, matrix_of

_SAMPLE_FRAMES = 5000
_SAME = 0.95  # a correlation that survives compression, and normalisation by speaker
_FILTERBANK = 0.6  # adjacent filters correlate by more than this, and adjacent cepstra by far less

log = logging.getLogger(__name__)


def _correlations(a: Array, b: Array) -> Array:
    """Column by column."""
    a = a - a.mean(axis=0)
    b = b - b.mean(axis=0)
    return np.asarray((a * b).sum(axis=0) / np.maximum(np.linalg.norm(a, axis=0) * np.linalg.norm(b, axis=0), 1e-20))


def feature_kind(features: Table) -> str:
    """`mfcc` for 13 cepstra followed by their slopes, else `other`."""
    sample: list[Array] = []
    for key in sorted(features):
        matrix = matrix_of(features, key, "features")[:_SAMPLE_FRAMES]
        if matrix.size and matrix.shape[1] != 2 * CEPSTRA:
            return "other"
        sample += [matrix] if matrix.size else []
        if sum(map(len, sample)) >= _SAMPLE_FRAMES:
            break
    if not sample:
        return "other"
    values, stored_slopes = np.hsplit(np.concatenate(sample), 2)
    slopes = np.concatenate([deltas(matrix[:, :CEPSTRA]) for matrix in sample])
    has_slopes = np.median(_correlations(slopes, stored_slopes)) > _SAME
    kind = "mfcc" if has_slopes and _correlations(values[:, 1:], values[:, :-1]).mean() < _FILTERBANK else "other"
    log.info("features: %s (decided from their values; --feature-kind says otherwise)", kind)
    return kind

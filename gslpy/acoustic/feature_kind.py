"""Telling gslpy's MFCCs from other features of the same width, by what the columns hold."""

import logging

import numpy as np

from gslpy.acoustic.mfcc import CEPSTRA, LOG_FLOOR, deltas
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
        if not matrix.size:
            continue
        if matrix.shape[1] != 2 * CEPSTRA:
            return "other"
        if (abs(matrix[:, 0] - LOG_FLOOR) < 1e-4).any():  # digital silence, which would upset the correlations
            return "mfcc"
        sample.append(matrix)
        if sum(map(len, sample)) >= _SAMPLE_FRAMES:
            break
    if not sample:
        return "other"
    values, stored_slopes = np.hsplit(np.concatenate(sample), 2)
    slopes = np.concatenate([deltas(matrix[:, :CEPSTRA]) for matrix in sample])
    has_slopes = np.median(_correlations(slopes, stored_slopes)) > _SAME
    if has_slopes and _correlations(values[:, 1:], values[:, :-1]).mean() < _FILTERBANK:
        return "mfcc"
    log.info("these %d columns are not MFCCs with their slopes; --feature-kind says otherwise", 2 * CEPSTRA)
    return "other"

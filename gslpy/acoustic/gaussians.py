"""Mixtures of Gaussians with diagonal covariance, one mixture a class or HMM state."""

from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array

_IMPOSSIBLE = -1e6  # the log weight of a component that is not in use
_BLOCK = 2**19  # component scores at a time


def with_squares(features: Array) -> Array:
    """[x, x², 1]: a Gaussian's log density is linear in these, and they are its sufficient statistics."""
    return np.hstack([features, np.square(features), np.ones((len(features), 1), features.dtype)])


class Mixtures(NamedTuple):
    weights: Array  # (mixtures, components), 0 where a component is not in use
    means: Array  # (mixtures, components, columns)
    variances: Array

    def coefficients(self) -> Array:
        """(components, mixtures, 2 * columns + 1): times `with_squares`, log weight plus log density."""
        log_weights = np.where(self.weights > 0, np.log(np.maximum(self.weights, 1e-300)), _IMPOSSIBLE)
        constant = log_weights - (self.means**2 / self.variances + np.log(2 * np.pi * self.variances)).sum(axis=2) / 2
        terms = self.means / self.variances, -0.5 / self.variances, constant[..., None]
        return np.ascontiguousarray(np.concatenate(terms, axis=2).transpose(1, 0, 2))

    def log_likelihoods(self, features: Array) -> Array:
        """(frames, mixtures)."""
        coefficients, step = self.coefficients(), max(1, _BLOCK // self.weights.size)
        blocks = (with_squares(features[at : at + step]) for at in range(0, max(len(features), 1), step))
        return np.concatenate([component_shares(coefficients, block)[1] for block in blocks])


def component_shares(coefficients: Array, statistics: Array) -> tuple[Array, Array]:
    """Unnormalised (components, mixtures, frames) shares, and the (frames, mixtures) log likelihoods."""
    flat = coefficients.reshape(-1, coefficients.shape[2]).astype(statistics.dtype)
    scores = (flat @ statistics.T).reshape(*coefficients.shape[:2], len(statistics))
    peaks = scores.max(axis=0)
    scores -= peaks
    np.exp(np.maximum(scores, -60, out=scores), out=scores)
    return scores, (peaks + np.log(scores.sum(axis=0))).T

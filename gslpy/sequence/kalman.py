"""The switching Kalman smoother: interacting filters forward, then a backward pass.

In state q, given the previous target y', the observation and the target are

    x = H y' + c + N(0, R)        y = F y' + G x + b + N(0, Q)

which is how any joint Gaussian over (x, y, y') factors. With one state, this is exactly the
Rauch-Tung-Striebel smoother.
"""

from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.jit import helper, kernel


class SwitchingModel(NamedTuple):
    transitions: Array  # (states, states)
    initial: Array  # (states,)
    start_mean: Array  # (states, targets) of y' before the first frame
    start_covariance: Array
    whitener: Array  # (states, observed, observed + targets + 1): times [x, y', 1], R^-1/2 (x - H y' - c)
    log_scale: Array  # (states,) the log normaliser of N(0, R)
    dynamics: Array  # (states, targets, observed + targets + 1): [G, F, b]
    noise: Array  # (states, targets, targets): Q

    @classmethod
    def from_joint(
        cls, transitions: Array, initial: Array, means: Array, covariances: Array, targets: int
    ) -> SwitchingModel:
        """From each state's mean and covariance of the stacked vector (x, y', y)."""
        observed = means.shape[1] - 2 * targets
        x, previous, given = (np.s_[:observed], np.s_[observed : observed + targets], np.s_[: observed + targets])
        emission, spread = regress(means, covariances, x, previous)
        dynamics, noise = regress(means, covariances, np.s_[observed + targets :], given)
        root = np.linalg.inv(np.linalg.cholesky(spread))
        log_scale = np.linalg.slogdet(root)[1] - observed * np.log(2 * np.pi) / 2
        start = means[:, previous], covariances[:, previous, previous]
        return cls(
            transitions, initial, *start, np.concatenate([root, -root @ emission], axis=2), log_scale, dynamics, noise
        )


def regress(means: Array, covariances: Array, wanted: slice, given: slice) -> tuple[Array, Array]:
    """For each Gaussian, the matrix that takes [given, 1] to the mean of `wanted`, and the covariance left."""
    slopes = np.linalg.solve(covariances[:, given, given], covariances[:, given, wanted]).transpose(0, 2, 1)
    intercepts = means[:, wanted, None] - slopes @ means[:, given, None]
    left = covariances[:, wanted, wanted] - slopes @ covariances[:, given, wanted]
    return np.concatenate([slopes, intercepts], axis=2), (left + left.transpose(0, 2, 1)) / 2


class Smoothed(NamedTuple):
    means: Array  # (frames, targets)
    covariances: Array  # (frames, targets, targets)
    states: Array  # (frames, states)
    log_likelihood: float


@helper
def _invert(matrix: Array) -> float:
    """Invert a positive definite matrix in place by the sweep operator. Returns its log determinant."""
    size, log_determinant = len(matrix), 0.0
    for k in range(size):
        pivot = matrix[k, k]
        log_determinant += np.log(pivot)
        matrix[k, k] = 1
        for j in range(size):
            matrix[k, j] /= pivot
        for i in range(size):
            if i != k:
                factor, matrix[i, k] = matrix[i, k], 0.0
                for j in range(size):
                    matrix[i, j] -= factor * matrix[k, j]
    return log_determinant


@helper
def _multiply(a: Array, b: Array, out: Array) -> None:
    """out = a b'."""
    for i in range(len(a)):
        for j in range(len(b)):
            out[i, j] = _dot(a[i], b[j])


@helper
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@helper
def _blend(out: Array, weight: float, matrix: Array, offset: Array) -> None:
    """out += weight (matrix + offset offset'), kept symmetric."""
    for i in range(len(out)):
        for j in range(len(out)):
            out[i, j] += weight * ((matrix[i, j] + matrix[j, i]) / 2 + offset[i] * offset[j])


class _Trace(NamedTuple):
    """What the filters leave for the backward pass, by frame and state. It must start as zeros."""

    belief: Array  # P(q | x so far)
    mean: Array  # of y
    covariance: Array
    correction: Array  # how far this frame's x moved the mean of y'
    earlier: Array  # the covariance of y' after this frame's x
    gain: Array  # Cov(y', y) Cov(y)^-1


@kernel
def _filter(model: SwitchingModel, slopes: Array, information: Array, carry: Array, xs: Array, trace: _Trace) -> float:
    """`slopes` is (R^-1/2 H)' negated, `information` is H' R^-1 H and `carry` is F, for each state."""
    states, size, observed = len(model.initial), carry.shape[1], xs.shape[1]
    stacked, residual, scores = np.ones(observed + size + 1), np.zeros(observed), np.zeros(states)
    offset, pull, nothing = np.zeros(size), np.zeros(size), np.zeros(size)
    cross, work, log_likelihood = np.zeros((size, size)), np.zeros((size, size)), 0.0
    mixed = stacked[observed : observed + size]
    for t in range(len(xs)):
        for k in range(observed):
            stacked[k] = xs[t, k]
        for q in range(states):
            # Interaction: the Gaussian of y' that has the moments of the mixture leading into q.
            earlier, prior = trace.earlier[t, q], 0.0 if t else model.initial[q]
            for i in range(states if t else 0):
                prior += trace.belief[t - 1, i] * model.transitions[i, q]
            for k in range(size):
                mixed[k] = 0.0 if t and prior else model.start_mean[q, k]
            if not (t and prior):
                _blend(earlier, 1.0, model.start_covariance[q], nothing)
            for second in range(2 if t and prior else 0):
                for i in range(states):
                    weight = trace.belief[t - 1, i] * model.transitions[i, q] / prior
                    if weight > 1e-12:
                        for k in range(size):
                            offset[k] = trace.mean[t - 1, i, k] - mixed[k]
                            mixed[k] += 0.0 if second else weight * trace.mean[t - 1, i, k]
                        if second:
                            _blend(earlier, weight, trace.covariance[t - 1, i], offset)
            # The observation updates y', in information form.
            for k in range(observed):
                residual[k] = _dot(model.whitener[q, k], stacked)
            volume = _invert(earlier)
            _blend(earlier, 1.0, information[q], nothing)
            volume += _invert(earlier)
            for k in range(size):
                pull[k] = -_dot(slopes[q, k], residual)
            for k in range(size):
                trace.correction[t, q, k] = _dot(earlier[k], pull)
                mixed[k] += trace.correction[t, q, k]
            misfit = _dot(residual, residual) - _dot(pull, trace.correction[t, q]) + volume
            scores[q] = np.log(prior) + model.log_scale[q] - misfit / 2
            # Then y follows from y' and x.
            for k in range(size):
                trace.mean[t, q, k] = _dot(model.dynamics[q, k], stacked)
            _multiply(carry[q], earlier, cross)
            _multiply(cross, carry[q], work)
            _blend(trace.covariance[t, q], 1.0, work, nothing)
            _blend(trace.covariance[t, q], 1.0, model.noise[q], nothing)
            _multiply(earlier, carry[q], cross)
            for k in range(size):
                for j in range(size):
                    work[k, j] = trace.covariance[t, q, k, j]
            _invert(work)
            _multiply(cross, work, trace.gain[t, q])
        peak, total = -np.inf, 0.0
        for q in range(states):
            peak = max(peak, scores[q])
        for q in range(states):
            total += np.exp(scores[q] - peak)
        for q in range(states):
            trace.belief[t, q] = np.exp(scores[q] - peak) / total
        log_likelihood += peak + np.log(total)
    return log_likelihood


@kernel
def _smooth(transitions: Array, trace: _Trace) -> None:
    """Turn the trace's beliefs, means and covariances from filtered into smoothed, in place."""
    frames, states, size = trace.mean.shape
    moved, shifts, nothing = np.zeros((states, size)), np.zeros((states, size)), np.zeros(size)
    shrunk, cross, work = np.zeros((states, size, size)), np.zeros((size, size)), np.zeros((size, size))
    ratios = np.zeros(states)
    for t in range(frames - 1, 0, -1):
        for q in range(states):  # one Rauch-Tung-Striebel step within each state of frame t
            prior = 0.0
            for i in range(states):
                prior += trace.belief[t - 1, i] * transitions[i, q]
            ratios[q] = trace.belief[t, q] / prior if prior else 0.0
            for k in range(size):
                shifts[q, k] = trace.correction[t, q, k] + _dot(trace.gain[t, q, k], moved[q])
            _multiply(trace.gain[t, q], shrunk[q], cross)
            _multiply(cross, trace.gain[t, q], work)
            _blend(trace.earlier[t, q], 1.0, work, nothing)
        for i in range(states):  # each state of frame t - 1 averages those steps over where it leads
            onward = max(_dot(transitions[i], ratios), 1e-300)
            trace.belief[t - 1, i] *= onward
            covariance = trace.covariance[t - 1, i]
            for k in range(size):
                moved[i, k] = 0
                for j in range(size):
                    shrunk[i, k, j], covariance[k, j] = -covariance[k, j], 0.0
            for q in range(states):
                weight = transitions[i, q] * ratios[q] / onward
                if weight > 1e-12:
                    _blend(covariance, weight, trace.earlier[t, q], nothing)
                    for k in range(size):
                        moved[i, k] += weight * shifts[q, k]
            _blend(shrunk[i], 1.0, covariance, nothing)
            for k in range(size):
                trace.mean[t - 1, i, k] += moved[i, k]


def kalman_smooth(model: SwitchingModel, observations: Array) -> Smoothed:
    """The moments of each frame's target, given all (frames, observed) observations."""
    model = SwitchingModel(*(np.array(part, np.float64, order="C") for part in model))
    (frames, observed), (states, size) = observations.shape, model.start_mean.shape
    previous = np.s_[:, :, observed : observed + size]
    slopes = np.ascontiguousarray(model.whitener[previous].transpose(0, 2, 1))
    trace = _Trace(*(np.zeros((frames, states, *[size] * rank)) for rank in (0, 1, 2, 1, 2, 2)))
    constants = slopes, slopes @ slopes.transpose(0, 2, 1), np.ascontiguousarray(model.dynamics[previous])
    log_likelihood = _filter(model, *constants, np.array(observations, np.float64, order="C"), trace)
    _smooth(model.transitions, trace)
    means = np.einsum("tq,tqi->ti", trace.belief, trace.mean)
    spread = trace.mean - means[:, None]
    covariances = np.einsum("tq,tqij->tij", trace.belief, trace.covariance)
    covariances += (trace.belief[..., None] * spread).transpose(0, 2, 1) @ spread
    return Smoothed(means, covariances, trace.belief, log_likelihood)

"""Forward-backward and Viterbi, written once for smoothing, recognition, alignment and tracking."""

from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.jit import kernel
from gslpy.errors import InputError
from gslpy.limits import check_trellis
from gslpy.sequence.topology import Hmm

_FLOOR = -138.0  # nats below a frame's best likelihood; a product of two scaled terms then cannot underflow


class Expectations(NamedTuple):
    occupancy: Array  # (frames, columns) float32: state posteriors, summed over states that share a column
    log_likelihood: float
    stays: Array  # (states,) expected self-loops
    switches: Array  # (units, units) expected switches


def _typed(hmm: Hmm, logarithms: bool = False) -> list[Array]:
    with np.errstate(divide="ignore"):
        weights = [np.log(part) if logarithms else part for part in hmm[1:6]]
    reals = [np.array(part, np.float64, order="C") for part in weights]
    return [np.array(hmm.bounds, np.int64), *reals, np.array(hmm.column, np.int64)]


@kernel
def _forward_backward(
    bounds: Array,
    stay: Array,
    advance: Array,
    switch: Array,
    initial: Array,
    final: Array,
    column: Array,
    likelihoods: Array,
    offsets: Array,
    alpha: Array,
    occupancy: Array,
    stays: Array,
    switches: Array,
    counting: bool,
) -> float:
    states, units, log_likelihood = len(stay), len(switch), 0.0
    beta, ahead, entering = np.empty(states), np.empty(states + 1), np.empty(units)
    ahead[states] = 0
    for sequence in range(len(offsets) - 1):
        start, length = offsets[sequence], offsets[sequence + 1] - offsets[sequence]
        for t in range(length):
            now, total = alpha[t], 0.0
            if t == 0:
                for s in range(states):
                    now[s] = initial[s]
            else:
                before = alpha[t - 1]
                now[0] = before[0] * stay[0]
                for s in range(1, states):
                    now[s] = before[s] * stay[s] + before[s - 1] * advance[s - 1]
                for v in range(units):
                    entering[v] = 0
                for u in range(units):
                    leaving = before[bounds[u + 1] - 1]
                    for v in range(units):
                        entering[v] += leaving * switch[u, v]
                for v in range(units):
                    now[bounds[v]] += entering[v]
            for s in range(states):
                now[s] *= likelihoods[start + t, column[s]] * (final[s] if t == length - 1 else 1)
                total += now[s]
            if total == 0:
                return -np.inf
            log_likelihood += np.log(total)
            for s in range(states):
                now[s] /= total
        for t in range(length - 1, -1, -1):
            now, total = alpha[t], 0.0
            if t == length - 1:
                for s in range(states):
                    beta[s] = 1
            else:
                for s in range(states):
                    beta[s] = stay[s] * ahead[s] + advance[s] * ahead[s + 1]
                for v in range(units):
                    entering[v] = ahead[bounds[v]]
                for u in range(units):
                    onward = 0.0
                    for v in range(units):
                        onward += switch[u, v] * entering[v]
                    beta[bounds[u + 1] - 1] += onward
            for s in range(states):
                total += now[s] * beta[s]
            if counting and t < length - 1:
                for s in range(states):
                    stays[s] += now[s] * stay[s] * ahead[s] / total
                for u in range(units):
                    for v in range(units):
                        switches[u, v] += now[bounds[u + 1] - 1] / total * switch[u, v] * entering[v]
            most = 0.0
            for s in range(states):
                occupancy[start + t, column[s]] += now[s] * beta[s] / total
                ahead[s] = beta[s] * likelihoods[start + t, column[s]] * (final[s] if t == length - 1 else 1)
                ahead[s] *= now[s] > 0  # a state that cannot be reached must not set the scale
                most = max(most, ahead[s])
            for s in range(states):
                ahead[s] /= most
    return log_likelihood


def forward_backward(
    hmm: Hmm, log_likelihoods: Array, offsets: Array | None = None, counts: bool = False
) -> Expectations:
    """State posteriors for (frames, columns) log likelihoods, which `offsets` may cut into sequences."""
    offsets = np.array([0, len(log_likelihoods)] if offsets is None else offsets, np.int64)
    longest = int(np.diff(offsets).max(initial=0))
    check_trellis(longest, len(hmm.stay))
    peaks = log_likelihoods.max(axis=1, keepdims=True)
    likelihoods = np.exp(np.maximum(log_likelihoods - peaks, _FLOOR), dtype=np.float64, order="C")
    result = np.zeros(likelihoods.shape, np.float32), np.zeros(len(hmm.stay)), np.zeros(hmm.switch.shape)
    alpha = np.empty((longest, len(hmm.stay)))
    total = _forward_backward(*_typed(hmm), likelihoods, offsets, alpha, *result, counts)
    if total == -np.inf:
        raise InputError("no path through the HMM fits the frames")
    return Expectations(result[0], total + float(peaks.sum(dtype=np.float64)), *result[1:])


@kernel
def _viterbi(
    bounds: Array,
    stay: Array,
    advance: Array,
    switch: Array,
    initial: Array,
    final: Array,
    column: Array,
    scores: Array,
    moves: Array,
    leaving: Array,
    path: Array,
    entered: Array,
) -> float:
    frames, states, units = len(scores), len(stay), len(switch)
    now, entering = np.empty(states), np.empty(units)
    for s in range(states):
        now[s] = initial[s] + scores[0, column[s]]
    for t in range(1, frames):
        for u in range(units):
            leaving[t, u], entering[u] = now[bounds[u + 1] - 1], -np.inf
        for u in range(units):
            best = leaving[t, u]
            for v in range(units):
                entering[v] = best + switch[u, v] if best + switch[u, v] > entering[v] else entering[v]
        for u in range(units):
            for s in range(bounds[u + 1] - 1, bounds[u] - 1, -1):
                kept, moved = now[s] + stay[s], now[s - 1] + advance[s - 1] if s > bounds[u] else entering[u]
                moves[t, s] = moved > kept
                now[s] = max(kept, moved) + scores[t, column[s]]
    state, best = 0, -np.inf
    for s in range(states):
        if now[s] + final[s] > best:
            state, best = s, now[s] + final[s]
    unit = 0
    while bounds[unit + 1] <= state:
        unit += 1
    for t in range(frames - 1, 0, -1):
        path[t], entered[t] = state, moves[t, state] and state == bounds[unit]
        if entered[t]:  # the unit that was left is found again here, for this one path only
            source = 0
            for u in range(units):
                if leaving[t, u] + switch[u, unit] > leaving[t, source] + switch[source, unit]:
                    source = u
            unit, state = source, bounds[source + 1] - 1
        elif moves[t, state]:
            state -= 1
    path[0], entered[0] = state, True
    return best


class Path(NamedTuple):
    states: Array  # (frames,)
    entered: Array  # (frames,) True where a unit begins
    log_score: float


def viterbi(hmm: Hmm, log_likelihoods: Array) -> Path:
    """The best path for (frames, columns) log likelihoods."""
    frames, states = len(log_likelihoods), len(hmm.stay)
    check_trellis(frames, states)
    path, entered = np.empty(frames, np.int32), np.empty(frames, bool)
    if not frames:
        return Path(path, entered, 0.0)
    moves, leaving = np.empty((frames, states), bool), np.empty((frames, len(hmm.switch)))
    scores = np.ascontiguousarray(log_likelihoods, np.float32)
    best = _viterbi(*_typed(hmm, logarithms=True), scores, moves, leaving, path, entered)
    if best == -np.inf:
        raise InputError(f"no path through the {states} HMM states fits {frames} frames")
    return Path(path, entered, best)

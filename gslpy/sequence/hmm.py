"""Forward-backward and Viterbi, written once for smoothing, recognition, alignment and tracking."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array
from gslpy.compute.jit import helper, kernel
from gslpy.compute.layout import aligned_empty
from gslpy.errors import InputError
from gslpy.limits import check_trellis
from gslpy.sequence.topology import Hmm

_BLOCK = 2048  # frames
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


@helper
def _times(vector: Array, matrix: Array, out: Array) -> None:
    """`vector @ matrix`, for a square matrix. Four rows share each pass over `out`."""
    size = len(out)
    for v in range(size):
        out[v] = 0
    for u in range(0, size - 3, 4):
        row = np.uintp(u)
        second, third, fourth = row + np.uintp(1), row + np.uintp(2), row + np.uintp(3)
        a, b, c, d = vector[row], vector[second], vector[third], vector[fourth]
        for v in range(size):
            out[v] += a * matrix[row, v] + b * matrix[second, v] + c * matrix[third, v] + d * matrix[fourth, v]
    for u in range(size - size % 4, size):
        for v in range(size):
            out[v] += vector[u] * matrix[u, v]


@helper
def _emit(likelihoods: Array, frame: int, column: Array, final: Array, last: bool, out: Array) -> None:
    for s in range(len(out)):
        out[s] = likelihoods[frame, np.uintp(column[s])]
    for s in range(len(out) if last else 0):
        out[s] *= final[s]


@kernel
def _forward_backward(
    bounds: Array,
    stay: Array,
    advance: Array,
    switch: Array,
    initial: Array,
    final: Array,
    column: Array,
    switch_back: Array,
    likelihoods: Array,
    offsets: Array,
    alpha: Array,
    occupancy: Array,
    stays: Array,
    switches: Array,
    counting: bool,
) -> float:
    """`switch_back` is `switch` transposed. Indices are unsigned, which spares each a test for counting backwards."""
    states, units, log_likelihood = len(stay), len(switch), 0.0
    beta, ahead, emitted = np.empty(states), np.empty(states + 1), np.empty(states)
    leaving, entering = np.empty(units), np.empty(units)
    ahead[states] = 0
    for sequence in range(len(offsets) - 1):
        start, length = offsets[sequence], offsets[sequence + 1] - offsets[sequence]
        for t in range(length):
            if t == 0:
                for s in range(states):
                    beta[s] = initial[s]
            else:
                for u in range(units):
                    leaving[u] = alpha[t - 1, np.uintp(bounds[u + 1] - 1)]
                _times(leaving, switch, entering)
                beta[0] = alpha[t - 1, 0] * stay[0]
                for s in range(states - 1):
                    beta[s + 1] = alpha[t - 1, s + 1] * stay[s + 1] + alpha[t - 1, s] * advance[s]
                for v in range(units):
                    beta[np.uintp(bounds[v])] += entering[v]
            _emit(likelihoods, start + t, column, final, t == length - 1, emitted)
            total = 0.0
            for s in range(states):
                total += beta[s] * emitted[s]
            if total == 0:
                return -np.inf
            log_likelihood += np.log(total)
            for s in range(states):
                alpha[t, s] = beta[s] * emitted[s] / total
        for t in range(length - 1, -1, -1):
            if t == length - 1:
                for s in range(states):
                    beta[s] = 1
            else:
                for v in range(units):
                    entering[v] = ahead[np.uintp(bounds[v])]
                _times(entering, switch_back, leaving)
                for s in range(states):
                    beta[s] = stay[s] * ahead[s] + advance[s] * ahead[s + 1]
                for u in range(units):
                    beta[np.uintp(bounds[u + 1] - 1)] += leaving[u]
            _emit(likelihoods, start + t, column, final, t == length - 1, emitted)
            total = scale = 0.0
            for s in range(states):
                total += alpha[t, s] * beta[s]
                emitted[s] *= beta[s] * (alpha[t, s] > 0)  # a state that cannot be reached must not set the scale
                scale += emitted[s]
            if counting and t < length - 1:
                for s in range(states):
                    stays[s] += alpha[t, s] * stay[s] * ahead[s] / total
                for u in range(units):
                    for v in range(units):
                        switches[u, v] += alpha[t, bounds[u + 1] - 1] / total * switch[u, v] * entering[v]
            for s in range(states):
                ahead[s] = emitted[s] / scale
                beta[s] *= alpha[t, s] / total
            for s in range(states):
                occupancy[start + t, np.uintp(column[s])] += np.float32(beta[s])
    return log_likelihood


def _aligned(matrix: Array) -> Array:
    copy = aligned_empty(len(matrix), 2 * matrix.shape[1]).view(np.float64)
    copy[:] = matrix
    return copy


def _below_peaks(log_likelihoods: Array) -> tuple[Array, float]:
    """Each frame's likelihoods over its best, and the sum of the logarithms of those."""
    best = log_likelihoods.argmax(axis=1, keepdims=True)  # on short rows, this is faster than `max`
    peaks = np.take_along_axis(log_likelihoods, best, 1)
    scores = log_likelihoods - peaks
    likelihoods = np.exp(np.maximum(scores, _FLOOR, out=scores), dtype=np.float64, order="C")
    return likelihoods, float(peaks.sum(dtype=np.float64))


def forward_backward(
    hmm: Hmm, log_likelihoods: Array, offsets: Array | None = None, counts: bool = False
) -> Expectations:
    """State posteriors for (frames, columns) log likelihoods, which `offsets` may cut into sequences."""
    offsets = np.array([0, len(log_likelihoods)] if offsets is None else offsets, np.int64)
    longest = int(np.diff(offsets).max(initial=0))
    check_trellis(longest, len(hmm.stay))
    typed = _typed(hmm)
    model = *typed[:3], _aligned(hmm.switch), *typed[4:], _aligned(hmm.switch.T)
    occupancy = np.zeros(log_likelihoods.shape, np.float32)
    counted = np.zeros(len(hmm.stay)), np.zeros(hmm.switch.shape)
    alpha = aligned_empty(longest, 2 * len(hmm.stay)).view(np.float64)
    total = 0.0
    # Short sequences go together, but no more of them than stay in the cache.
    firsts = np.flatnonzero(np.diff(offsets[:-1] // _BLOCK, prepend=-1)).tolist()
    for first, last in pairwise([*firsts, len(offsets) - 1]):
        rows, bounds = slice(offsets[first], offsets[last]), offsets[first : last + 1] - offsets[first]
        likelihoods, peaks = _below_peaks(log_likelihoods[rows])
        total += peaks + _forward_backward(*model, likelihoods, bounds, alpha, occupancy[rows], *counted, counts)
    if total == -np.inf:
        raise InputError("no path through the HMM fits the frames")
    return Expectations(occupancy, total, *counted)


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

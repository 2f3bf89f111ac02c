"""One EM step for a GMM-HMM, under maximum likelihood, MAP or MaxEnt.

Each labelled phone is one pass through its three states. Its boundaries are kept, and the states and
components within it are hidden.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gslpy.acoustic.gaussians import Mixtures, component_shares, with_squares
from gslpy.arrays import Array, normalize_rows, offsets_of
from gslpy.compute.threads import parallel_map
from gslpy.sequence.decoding import Segments
from gslpy.sequence.hmm import forward_backward
from gslpy.sequence.phone_loop import STATES
from gslpy.sequence.topology import chain

VARIANCE_RANGE = (0.01, 10.0)  # features are normalised, so these are shares of the overall variance
_DIRICHLET = 1.0
_FEWEST_FRAMES = 20  # for a component to be split in two


class GmmHmm(NamedTuple):
    mixtures: Mixtures  # one for each state: phone p has rows STATES * p onwards
    stay: Array  # (phones, STATES)

    @classmethod
    def flat(cls, phones: int, columns: int) -> GmmHmm:
        shape = phones * STATES, 1, columns
        return cls(Mixtures(np.ones(shape[:2]), np.zeros(shape), np.ones(shape)), np.full((phones, STATES), 0.6))


class PhoneExamples(NamedTuple):
    """The examples of one phone, end to end."""

    phone: int
    statistics: Array  # (frames, 2 * columns + 1)
    offsets: Array


class Counts(NamedTuple):
    moments: Array  # (states, components, 2 * columns + 1) expected sums of [x, x², 1]
    stays: Array  # (phones, STATES)
    log_likelihood: float


class Criterion(NamedTuple):
    name: str = "ml"
    weight: float = 0.0  # MAP's τ or MaxEnt's λ
    prior: Mixtures | None = None  # what MAP pulls towards


def gather_examples(utterances: Iterable[tuple[Array, Segments]]) -> list[PhoneExamples]:
    """Phones too short for three states are left out."""
    pieces: dict[int, list[Array]] = {}
    for features, (phones, bounds) in utterances:
        for phone, start, end in zip(phones.tolist(), bounds.tolist(), bounds[1:].tolist()):
            if phone >= 0 and end - start >= STATES:
                pieces.setdefault(phone, []).append(features[start:end])
    return [
        PhoneExamples(phone, with_squares(np.concatenate(parts)), offsets_of(list(map(len, parts))))
        for phone, parts in sorted(pieces.items())
    ]


def expect(model: GmmHmm, buffers: Iterable[list[PhoneExamples]]) -> Counts:
    coefficients = model.mixtures.coefficients()
    moments = np.zeros(coefficients.shape).transpose(1, 0, 2)
    stays = np.zeros(model.stay.shape)
    total = 0.0

    def one_phone(examples: PhoneExamples) -> tuple[Array, Array, float]:
        first = STATES * examples.phone
        shares, likelihoods = component_shares(coefficients[:, first : first + STATES], examples.statistics)
        found = forward_backward(
            chain(model.stay[examples.phone], np.arange(STATES)), likelihoods, examples.offsets, True
        )
        shares *= np.where(found.occupancy > 1e-10, found.occupancy, 0).T / shares.sum(axis=0)
        sums = shares.reshape(-1, shares.shape[2]) @ examples.statistics
        return sums.reshape(len(shares), STATES, -1).transpose(1, 0, 2), found.stays, found.log_likelihood

    for buffer in buffers:
        for examples, (sums, loops, log_likelihood) in zip(buffer, parallel_map(one_phone, buffer)):
            moments[STATES * examples.phone : STATES * (examples.phone + 1)] += sums
            stays[examples.phone] += loops
            total += log_likelihood
    return Counts(moments * (model.mixtures.weights > 0)[..., None], stays, total)


def maxent_rows(counts: Array, weight: float, allowed: Array) -> Array:
    """The rows θ that maximise Σ n ln θ - λ Σ θ ln θ, by bisection on each row's Lagrange multiplier."""
    from scipy.special import wrightomega

    scaled = np.maximum(counts / weight, 1e-12)
    low, high = (np.full((len(counts), 1), -2.0), scaled.sum(axis=1, keepdims=True) + np.log(counts.shape[1]) + 1)
    for _ in range(60):
        middle = (low + high) / 2
        rows = allowed * scaled / wrightomega(np.log(scaled) + 1 + middle)  # solves n/θ = λ (ln θ + 1 + ν)
        heavy = rows.sum(axis=1, keepdims=True) > 1
        low, high = np.where(heavy, middle, low), np.where(heavy, high, middle)
    return normalize_rows(rows)


def _rows(counts: Array, old: Array, criterion: Criterion) -> Array:
    if criterion.name == "maxent":
        return maxent_rows(counts, criterion.weight, old > 0)
    counts = (counts + (_DIRICHLET if criterion.name == "map" else 1e-9 * old)) * (old > 0)
    return normalize_rows(counts)


def maximize(model: GmmHmm, counts: Counts, criterion: Criterion, means_only: bool = False) -> GmmHmm:
    old = model.mixtures
    columns = model.mixtures.means.shape[2]
    sums, squares, frames = np.split(counts.moments, [columns, 2 * columns], axis=2)
    occupancy = frames[..., 0]
    if criterion.prior is not None:  # a conjugate prior is τ more frames, drawn from the prior's Gaussian
        sums = sums + criterion.weight * criterion.prior.means
        squares = squares + criterion.weight * (criterion.prior.means**2 + criterion.prior.variances)
        frames = frames + criterion.weight
    seen = frames > 1e-6
    means = np.where(seen, sums / np.maximum(frames, 1e-6), old.means)
    if means_only:
        return model._replace(mixtures=old._replace(means=means))
    divisor = frames - (criterion.weight if criterion.name == "maxent" else 0)
    # Where the entropy outweighs the frames, the objective only grows with the variance.
    variances = np.where(divisor > 0, (squares - sums * means) / np.maximum(divisor, 1e-9), np.inf)
    variances = np.where(seen, np.clip(variances, *VARIANCE_RANGE), old.variances)
    stays = counts.stays.ravel()
    moves = np.column_stack([stays, np.maximum(occupancy.sum(axis=1) - stays, 0)])
    stay = _rows(moves, np.column_stack([model.stay.ravel(), 1 - model.stay.ravel()]), criterion)[:, 0]
    mixtures = Mixtures(_rows(occupancy, old.weights, criterion), means, variances)
    return GmmHmm(mixtures, np.clip(stay, 0.01, 0.99).reshape(model.stay.shape))


def objective(model: GmmHmm, counts: Counts, criterion: Criterion) -> float:
    """What `maximize` never lowers: the log likelihood, plus the log prior or the weighted entropies."""
    used = model.mixtures.weights > 0
    rows = np.concatenate([model.mixtures.weights[used], model.stay.ravel(), 1 - model.stay.ravel()])
    variances = model.mixtures.variances
    extra = 0.0
    if criterion.name == "maxent":
        extra = criterion.weight * (np.log(variances[used]).sum() / 2 - rows @ np.log(rows))
    elif criterion.prior is not None:
        spread = (model.mixtures.means - criterion.prior.means) ** 2 + criterion.prior.variances
        misfit = (spread / variances + np.log(variances))[used].sum() / 2
        extra = _DIRICHLET * np.log(rows).sum() - criterion.weight * misfit
    return counts.log_likelihood + float(extra)


def split(model: GmmHmm, counts: Counts, size: int) -> GmmHmm:
    """Up to `size` components a state: those with the most frames part in two, a fifth of a deviation each way."""
    old = model.mixtures
    occupancy = counts.moments[..., -1]
    states = np.arange(len(occupancy))[:, None]
    heaviest = np.argsort(-occupancy, axis=1, kind="stable")
    chosen = states, heaviest[:, : size - occupancy.shape[1]]
    enough = occupancy[chosen] >= 2 * _FEWEST_FRAMES
    signs = np.random.default_rng(size).choice([-0.2, 0.2], old.means[chosen].shape)
    shift = enough[..., None] * signs * np.sqrt(old.variances[chosen])
    halves = enough * old.weights[chosen] / 2
    weights, means = old.weights.copy(), old.means.copy()
    weights[chosen] -= halves
    means[chosen] -= shift
    grown = zip((weights, means, old.variances), (halves, old.means[chosen] + shift, old.variances[chosen]))
    return model._replace(mixtures=Mixtures(*(np.concatenate(parts, axis=1) for parts in grown)))

"""HMM regression: in each hidden state, the acoustics and the targets are jointly Gaussian."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array, normalize_rows
from gslpy.compute.threads import parallel_map
from gslpy.sequence.hmm import forward_backward
from gslpy.sequence.kalman import SwitchingModel, regress
from gslpy.sequence.topology import ergodic

RIDGE = 1e-6  # on the diagonal: a constant channel must not make a covariance singular
_FRAMES_A_STATE = 30  # for each column of the joint vector
_PRIOR_FRAMES = 20.0  # of the overall Gaussian, lent to each state


class JointHmm(NamedTuple):
    transitions: Array  # (states, states)
    initial: Array  # (states,)
    means: Array  # (states, observed + 2 * targets), of the stacked vector (x, previous y, y)
    covariances: Array

    def log_densities(self, values: Array, columns: Array) -> Array:
        """(frames, states), of the Gaussians' marginals on `columns`."""
        roots = np.linalg.inv(np.linalg.cholesky(self.covariances[:, columns[:, None], columns]))
        centres = (roots @ self.means[:, columns, None]).ravel().astype(values.dtype)
        whitened = values @ roots.reshape(-1, len(columns)).T.astype(values.dtype) - centres
        whitened = whitened.reshape(len(values), len(roots), len(columns))
        distances = np.einsum("tqi,tqi->tq", whitened, whitened)
        return np.asarray(np.linalg.slogdet(roots)[1] - (distances + len(columns) * np.log(2 * np.pi)) / 2)

    def predict(self, features: Array) -> Array:
        """E[y | X] = Σ_q P(q | X) (mean y + B' A^-1 (x - mean x))."""
        observed = features.shape[1]
        targets = (self.means.shape[1] - observed) // 2
        densities = self.log_densities(features, np.arange(observed))
        states = forward_backward(ergodic(self.transitions, self.initial), densities).occupancy
        lines, _ = regress(self.means, self.covariances, np.s_[observed + targets :], np.s_[:observed])
        each = np.column_stack([features, np.ones(len(features))]) @ lines.reshape(-1, observed + 1).T
        return np.asarray(np.einsum("tq,tqi->ti", states, each.reshape(len(features), -1, targets)))

    def switching(self, targets: int, forgetting: float = 0.0) -> SwitchingModel:
        """`forgetting` is noise on the previous target. Without bound, it gives HMM regression back."""
        noise = np.zeros(self.means.shape[1])
        noise[-2 * targets : -targets] = forgetting
        return SwitchingModel.from_joint(
            self.transitions, self.initial, self.means, self.covariances + np.diag(noise), targets
        )


def stack(features: Array, targets: Array) -> Array:
    """Rows of (x, previous y, y). The first frame stands in for its own past, and so does one after a gap."""
    previous = np.vstack([targets[:1], targets[:-1]])
    return np.hstack([features, np.where(np.isnan(previous), targets, previous), targets])


def _scatter(rows: Array, states: Array) -> Array:
    """Each state's weighted sums of [v, 1] [v, 1]'."""
    rows = np.column_stack([rows, np.ones(len(rows))])
    sums = np.zeros((states.shape[1], rows.shape[1], rows.shape[1]))
    for state, weights in enumerate(states.T):
        kept = np.flatnonzero(weights > 1e-4)
        sums[state] = (rows[kept].T * weights[kept]) @ rows[kept]
    return sums


def _maximize(scatter: Array, switches: Array) -> JointHmm:
    overall = scatter.sum(axis=0)
    moments = scatter + _PRIOR_FRAMES * overall / overall[-1, -1]
    counts, moments = moments[:, -1, -1], moments / moments[:, -1:, -1:]
    means = moments[:, -1, :-1]
    covariances = moments[:, :-1, :-1] - means[:, :, None] * means[:, None] + RIDGE * np.eye(means.shape[1])
    return JointHmm(normalize_rows(switches + 0.1), counts / counts.sum(), means, covariances)


def train_joint_hmm(
    load: Callable[[str], Array], keys: Iterable[str], targets: int, states: int, iterations: int, seed: int
) -> JointHmm:
    """EM from a k-means start. `load` gives an utterance's stacked rows; rows with NaN are left out."""
    keys, rng = sorted(keys), np.random.default_rng(seed)
    complete = (rows[~np.isnan(rows).any(axis=1)] for rows in map(load, keys))
    sample = np.concatenate([rows[rng.permutation(len(rows))[: max(100_000 // len(keys), 1)]] for rows in complete])
    states = max(1, min(states, len(sample) // (_FRAMES_A_STATE * sample.shape[1])))
    width = sample.shape[1]
    columns = np.r_[: width - 2 * targets, width - targets : width]  # the states explain x and y
    first = np.zeros(len(sample), int)
    if states > 1:
        from sklearn.cluster import KMeans
        from threadpoolctl import threadpool_limits

        with threadpool_limits(1):
            first = KMeans(states, max_iter=20, random_state=seed).fit_predict(sample[:, columns])
    model = _maximize(_scatter(sample, np.eye(states)[first]), 1 + states * np.eye(states))

    def expect(key: str) -> tuple[Array, Array]:
        rows = load(key)
        known = np.isfinite(rows.sum(axis=1))
        densities = model.log_densities(np.nan_to_num(rows[:, columns]), columns) * known[:, None]
        found = forward_backward(ergodic(model.transitions, model.initial), densities, counts=True)
        return _scatter(rows[known], found.occupancy[known]), found.switches

    for _ in range(iterations if states > 1 else 1):
        scatter, switches = np.zeros((states, width + 1, width + 1)), np.zeros((states, states))
        for part in parallel_map(expect, keys):
            scatter, switches = scatter + part[0], switches + part[1]
        model = _maximize(scatter, switches)
    return model

"""Jensen-Shannon divergences in closed form, and rules for the kernel's bandwidth α."""

from collections.abc import Callable

import numpy as np

from gslpy.arrays import Array, entropy, safe_log

Distance = Callable[[Array, Array], Array]
_PAIR_VALUES = 2**20  # values in the sample of pairs
_SMALLEST = 1e-3


def jensen_shannon(a: Array, b: Array) -> Array:
    """Row by row, in nats."""
    return np.maximum(entropy((a + b) / 2) - (entropy(a) + entropy(b)) / 2, 0)


def euclidean(a: Array, b: Array) -> Array:
    return np.asarray(np.linalg.norm(a - b, axis=1))


def divergence_to_seed(probability: Array) -> Array:
    """The divergence from a distribution to a class's one-hot seed, given its probability of that class."""
    halved = (probability * safe_log(probability) - (1 + probability) * np.log1p(probability)) / 2
    return np.maximum(np.float32(np.log(2)) + halved, 0)


def _sample_distances(points: Array, labels: Array, distance: Distance) -> tuple[Array, Array]:
    """Distances of a seeded sample of pairs of different classes, and of pairs of the same class."""
    rng = np.random.default_rng(0)
    known = np.flatnonzero(labels >= 0)
    known = known[np.argsort(labels[known], kind="stable")]
    sizes = np.bincount(labels[known], minlength=1)
    if len(known) < 2:
        return np.zeros(0), np.zeros(0)
    count = max(256, min(2 * len(known), _PAIR_VALUES // points.shape[1]))
    a, b = rng.choice(known, (2, count))
    differ = labels[a] != labels[b]
    classes = rng.choice(len(sizes), count, p=sizes**2.0 / (sizes**2.0).sum())  # every pair is as likely
    c, d = known[(np.cumsum(sizes) - sizes)[classes] + rng.integers(sizes[classes], size=(2, count))]
    return distance(points[a[differ]], points[b[differ]]), distance(points[c[c != d]], points[d[c != d]])


def mean_bandwidth(points: Array, labels: Array, distance: Distance = jensen_shannon) -> float:
    """The paper's rule: a pair midway between the mean distances between and within classes weighs 1/2."""
    means = [float(part.mean()) for part in _sample_distances(points, labels, distance) if len(part)]
    return max(float(np.mean(means or [np.log(2)]) / np.sqrt(np.log(2))), _SMALLEST)


def minimum_bandwidth(points: Array, labels: Array) -> float:
    """A third of the smallest divergence between classes, in the sample of pairs."""
    between, _ = _sample_distances(points, labels, jensen_shannon)
    return max(float(between.min(initial=np.log(2))) / 3, _SMALLEST)


def entropy_bandwidth(labelling: Callable[[float], Array]) -> float:
    """The bandwidth, on a grid of half octaves, whose `labelling` has the least mean entropy."""
    return min((float(alpha) for alpha in 2 ** np.arange(0, -6, -0.5)), key=lambda a: entropy(labelling(a)).mean())

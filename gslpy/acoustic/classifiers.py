"""The tutorial's other classifiers: fitted by scikit-learn, then kept as arrays so that no pickle is needed."""

import logging
import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch

from gslpy.acoustic.frames import Examples
from gslpy.acoustic.gaussians import Mixtures
from gslpy.acoustic.kernel_machine import KernelMachine, fit_svm, nystroem_basis
from gslpy.acoustic.options import TrainingOptions
from gslpy.arrays import Array, normalize_rows, safe_log, softmax
from gslpy.errors import InputError

Arrays = dict[str, Array]

_MOST_FRAMES = {"gmm": 200_000, "knn": 50_000, "cart": 200_000, "svm": 25_000}
_CHECKED_FRAMES = 10_000
_BLOCK = 512

log = logging.getLogger(__name__)


class _Candidate(NamedTuple):
    size: float
    arrays: Arrays
    penalty: float  # what structural risk adds to the training error


def _description_penalty(parameters: float, examples: int) -> float:
    """Description length, half of ln n nats a parameter, over the corpus size."""
    return float(parameters * np.log(examples) / 2 / examples)


def _fit_gmm(inputs: Array, labels: Array, classes: int, seed: int) -> Iterator[_Candidate]:
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.mixture import GaussianMixture

    for size in (1, 2, 4, 8, 16):
        shape = classes, size, inputs.shape[1]
        mixtures = Mixtures(np.zeros(shape[:2]), np.zeros(shape), np.ones(shape))
        for label in np.unique(labels):
            own = inputs[labels == label]
            used = max(1, min(size, len(own) // 50))
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", ConvergenceWarning)
                fit = GaussianMixture(used, covariance_type="diag", reg_covar=0.1, max_iter=20, random_state=seed)
                fit.fit(own if len(own) > 1 else np.repeat(own, 2, axis=0))
            for array, values in zip(mixtures, (fit.weights_ * len(own) / len(inputs), fit.means_, fit.covariances_)):
                array[label, :used] = values
        parameters = (mixtures.weights > 0).sum() * (2 * inputs.shape[1] + 1)
        yield _Candidate(size, mixtures._asdict(), _description_penalty(parameters, len(inputs)) / inputs.shape[1])


def _fit_knn(inputs: Array, labels: Array, classes: int, seed: int) -> Iterator[_Candidate]:
    for k in sorted({min(k, len(inputs)) for k in (5, 15, 45)}):
        arrays = {"points": inputs, "labels": labels, "k": np.array(k), "classes": np.array(classes)}
        yield _Candidate(k, arrays, _description_penalty(len(inputs) / k, len(inputs)))


def _fit_cart(inputs: Array, labels: Array, classes: int, seed: int) -> Iterator[_Candidate]:
    from sklearn.tree import DecisionTreeClassifier

    for leaves in (64, 256, 1024, 4096):
        fit = DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=leaves, min_samples_leaf=10, max_features=0.3, random_state=seed
        ).fit(inputs, labels)
        tree = fit.tree_
        counts = np.zeros((tree.node_count, classes), np.float32)
        counts[:, fit.classes_] = tree.value[:, 0] * tree.n_node_samples[:, None]
        arrays = {
            "children": np.column_stack([tree.children_left, tree.children_right]),
            "column": tree.feature,
            "threshold": tree.threshold,
            "posteriors": normalize_rows(counts + 2 * normalize_rows(counts[:1])),
        }
        yield _Candidate(tree.n_leaves, arrays, _description_penalty(tree.n_leaves, len(inputs)))


def _fit_svm(inputs: Array, labels: Array, classes: int, seed: int) -> Iterator[_Candidate]:
    basis = nystroem_basis(inputs, seed)
    coordinates, seen = basis(inputs), np.unique(labels)
    for cost in (0.3, 2.0):
        weights, bias, penalty = fit_svm(coordinates, labels, cost)
        if len(seen) == 2:
            weights, bias = weights * [-1, 1], bias * [-1, 1]
        all_weights, all_bias = np.zeros((len(weights), classes)), np.full(classes, -10.0)
        all_weights[:, seen], all_bias[seen] = weights, bias
        yield _Candidate(cost, basis.then(all_weights, all_bias)._asdict(), penalty)


def _score_knn(arrays: Arrays, inputs: Array) -> Array:
    """By PyTorch, since scikit-learn's search would work in float64."""
    points, queries = torch.from_numpy(arrays["points"]), torch.from_numpy(inputs)
    closeness = torch.addmm(-points.square().sum(1) / 2, queries, points.T)
    nearest = closeness.topk(int(arrays["k"]), sorted=False).indices.numpy()
    votes = np.full((len(inputs), int(arrays["classes"])), 0.05, np.float32)
    np.add.at(votes, (np.arange(len(inputs))[:, None], arrays["labels"][nearest]), 1)
    return np.log(votes)


def _score_cart(arrays: Arrays, inputs: Array) -> Array:
    nodes, children = np.zeros(len(inputs), int), arrays["children"]
    while len(rows := np.flatnonzero(children[nodes, 0] > nodes)):
        right = inputs[rows, arrays["column"][nodes[rows]]] > arrays["threshold"][nodes[rows]]
        nodes[rows] = children[nodes[rows], right.astype(int)]
    return safe_log(arrays["posteriors"][nodes])


_FIT = {"gmm": _fit_gmm, "knn": _fit_knn, "cart": _fit_cart, "svm": _fit_svm}
_SCORE: dict[str, Callable[[Arrays, Array], Array]] = {
    "gmm": lambda arrays, inputs: Mixtures(*map(arrays.__getitem__, Mixtures._fields)).log_likelihoods(inputs),
    "knn": _score_knn,
    "cart": _score_cart,
    "svm": lambda arrays, inputs: KernelMachine(*map(arrays.__getitem__, KernelMachine._fields))(inputs),
}


def classifier_logits(kind: str, arrays: Arrays, inputs: Array) -> Array:
    """For spliced frames."""
    scores = np.concatenate([_SCORE[kind](arrays, inputs[at : at + _BLOCK]) for at in range(0, len(inputs), _BLOCK)])
    return np.asarray(scores * arrays.get("scale", 1.0), np.float32)


def train_classifier(train: Examples, dev: Examples | None, classes: int, options: TrainingOptions) -> Arrays:
    """Fit models of growing size, keep the one with the least dev error or structural risk, and calibrate it."""
    kind = options.first_pass
    inputs, labels = train.sample(options.context, _MOST_FRAMES[kind], options.seed)
    if len(np.unique(labels)) < 2:
        raise InputError("the training labels hold fewer than two classes")
    stride = -(-len(inputs) // _CHECKED_FRAMES)
    seen = inputs[::stride], labels[::stride]
    held_out = seen if dev is None else dev.sample(options.context, _CHECKED_FRAMES, options.seed)
    by_risk = options.select == "risk" or dev is None

    def cost(candidate: _Candidate) -> float:
        checked, truth = seen if by_risk else held_out
        error = float(np.mean(classifier_logits(kind, candidate.arrays, checked).argmax(axis=1) != truth))
        log.info("%s of size %g: error %.4f, risk penalty %.4f", kind, candidate.size, error, candidate.penalty)
        return error + candidate.penalty * by_risk

    arrays = min(_FIT[kind](inputs, labels, classes, options.seed), key=cost).arrays
    logits, truth = classifier_logits(kind, arrays, held_out[0]), held_out[1]

    def cross_entropy(scale: float) -> float:
        return -float(np.log(softmax(logits * scale)[np.arange(len(truth)), truth] + 1e-6).mean())

    return arrays | {"scale": np.array(min(2 ** np.arange(-6, 3.5, 0.25), key=cross_entropy))}

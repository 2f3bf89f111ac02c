"""Support vector machines with a Gaussian kernel, for frame classes and for landmarks.

All machines of one model share a Nyström basis. So they cost one kernel matrix together, however many
support vectors each has, and they are stored as plain arrays.
"""

import warnings
from typing import NamedTuple

import numpy as np

from gslpy.arrays import Array

_BASIS = 1024


class KernelMachine(NamedTuple):
    centres: Array  # (basis, inputs), scaled
    input_scale: Array  # (inputs,) the kernel is exp(-d²), for the distance d between scaled inputs
    weights: Array  # (basis, outputs)
    bias: Array  # (outputs,)

    def __call__(self, inputs: Array) -> Array:
        """The real-valued outputs, (examples, outputs)."""
        inputs = inputs * self.input_scale
        exponent = inputs @ (2 * self.centres.T)
        exponent -= np.square(inputs).sum(axis=1)[:, None] + np.square(self.centres).sum(axis=1)
        return np.asarray(np.exp(exponent, out=exponent) @ self.weights + self.bias)

    def then(self, weights: Array, bias: Array) -> KernelMachine:
        """This machine followed by a linear map."""
        return self._replace(weights=(self.weights @ weights).astype(np.float32), bias=bias.astype(np.float32))


def nystroem_basis(inputs: Array, seed: int, emphasis: Array | None = None) -> KernelMachine:
    """A machine whose outputs are coordinates in which the dot product is close to the kernel.

    `emphasis` weighs the columns against each other.
    """
    scale = np.ones(inputs.shape[1]) if emphasis is None else emphasis
    scale = (scale / np.sqrt(2 * max(inputs.var(axis=0) @ scale**2, 1e-6))).astype(np.float32)
    centres = inputs[np.random.default_rng(seed).permutation(len(inputs))[:_BASIS]]
    kernel = KernelMachine(centres * scale, scale, np.eye(len(centres)), np.zeros(len(centres)))
    values, vectors = np.linalg.eigh(kernel(centres.astype(np.float64)))
    kept = values > 1e-3  # directions that repeated centres leave empty would only magnify rounding
    return kernel.then(vectors[:, kept] / np.sqrt(values[kept]), np.zeros(kept.sum()))


def fit_svm(coordinates: Array, labels: Array, cost: float) -> tuple[Array, Array, float]:
    """Weights and biases, one column a class in sorted order (one in all for two classes), and the risk's penalty.

    The penalty is the margin bound sqrt(R² |w|² / n), with R = 1 for a Gaussian kernel.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # a rough optimum classifies as well
        machine = LinearSVC(C=cost, dual=True, tol=0.1, max_iter=100, random_state=0).fit(coordinates, labels)
    penalty = float(np.sqrt(np.square(machine.coef_).sum(axis=1).mean() / len(labels)))
    return machine.coef_.T, machine.intercept_, penalty

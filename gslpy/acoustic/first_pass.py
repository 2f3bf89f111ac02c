"""The one interface to every first pass: train, save, load, and give posteriors."""

import logging
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from gslpy.acoustic.classifiers import classifier_logits, train_classifier
from gslpy.acoustic.frames import Examples, Frames, TrainedOn
from gslpy.acoustic.networks import build_network
from gslpy.acoustic.options import NETWORKS, TrainingOptions
from gslpy.acoustic.training import run_network, torch_threads, train_network
from gslpy.arrays import Array, softmax, splice
from gslpy.compute.devices import check_device
from gslpy.compute.threads import parallel_map, serial_blas
from gslpy.errors import InputError
from gslpy.io.model_file import read_model, write_model
from gslpy.progress import progress

_KIND = "first-pass"

log = logging.getLogger(__name__)


class FirstPass:
    """A network or a classifier, from speaker-normalised features to one output a class or channel."""

    def __init__(
        self,
        options: TrainingOptions,
        inputs: int,
        outputs: int,
        arrays: dict[str, Array],
        device: str = "cpu",
        heard: TrainedOn | None = None,
    ):
        check_device(device)
        self.options = options
        self.inputs = inputs
        self.outputs = outputs
        self.arrays = arrays
        self.heard = heard or TrainedOn()
        self._network = None
        if options.first_pass in NETWORKS:
            self._network = build_network(inputs, outputs, options)
            self._network.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()})
            self._network.eval().to(device)

    @classmethod
    def train(
        cls,
        train: Examples,
        dev: Examples | None,
        outputs: int,
        options: TrainingOptions,
        device: str = "cpu",
        classify: bool = True,
    ) -> FirstPass:
        options = options.for_frames(sum(train.frames.rows[key] for key in train.targets))
        log.info("training %s on %d utterance(s), for %d outputs", options.describe(), len(train.targets), outputs)
        train.require_targets()
        if dev is not None:
            dev.require_targets()
            dev.frames.require_columns(train.frames.columns)
        if options.first_pass in NETWORKS:
            weights = train_network(train, dev, outputs, options, classify, device).state_dict()
            arrays = {name: tensor.cpu().contiguous().numpy() for name, tensor in weights.items()}
        else:
            import sklearn.cluster  # noqa: F401  # loads the thread pools that the next line must find
            from threadpoolctl import threadpool_limits

            with threadpool_limits(options.threads):
                arrays = train_classifier(train, dev, outputs, options)
        return cls(options, train.frames.columns, outputs, arrays, device, TrainedOn.of(train.frames))

    def scores(self, features: Array, hidden: bool = False) -> Array:
        """Logits or predicted values for one utterance; with `hidden`, a network's last hidden layer."""
        if not len(features):
            return np.zeros((0, 0), np.float32)
        if self._network is not None:
            return run_network(self._network, features, hidden)
        if hidden:
            raise InputError(f"a {self.options.first_pass} has no hidden layer")
        return classifier_logits(self.options.first_pass, self.arrays, splice(features, self.options.context))

    def forward(self, frames: Frames, keys: list[str], output: str = "posteriors") -> Iterator[tuple[str, Array]]:
        """`output` is "posteriors", "scores" or "hidden". Each utterance has one thread, so any count agrees."""
        frames.require_columns(self.inputs)

        def compute(key: str) -> tuple[str, Array]:
            torch.set_num_threads(1)  # OpenMP keeps this setting for each thread
            scores = self.scores(frames[key], output == "hidden")
            return key, softmax(scores) if output == "posteriors" and len(scores) else scores

        with serial_blas(), torch_threads(1):
            yield from progress(parallel_map(compute, keys), len(keys), "forward")

    def settings(self) -> dict[str, object]:
        return {
            "options": asdict(self.options),
            "inputs": self.inputs,
            "outputs": self.outputs,
            "heard": self.heard._asdict(),
        }

    @classmethod
    def restore(cls, settings: dict, arrays: dict[str, Array], device: str = "cpu") -> FirstPass:
        options = TrainingOptions(**settings["options"])
        return cls(
            options, settings["inputs"], settings["outputs"], arrays, device, TrainedOn(**settings.get("heard", {}))
        )

    def save(self, path: str | Path) -> None:
        write_model(path, _KIND, self.settings(), self.arrays)

    @classmethod
    def load(cls, path: str | Path, device: str = "cpu") -> FirstPass:
        check_device(device)
        with read_model(path, _KIND) as (settings, arrays):
            return cls.restore(settings, arrays, device)

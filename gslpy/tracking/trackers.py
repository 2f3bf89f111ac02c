"""The five trackers behind one interface: features and targets in, a saved model, predictions out."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from gslpy.acoustic.frames import Examples, Frames
from gslpy.acoustic.options import TrainingOptions
from gslpy.arrays import Array, LazyTable, Moments, in_pieces
from gslpy.compute.threads import parallel_map, serial_blas
from gslpy.errors import InputError
from gslpy.io.model_file import read_model, write_model
from gslpy.progress import progress
from gslpy.sequence.kalman import SwitchingModel, kalman_smooth
from gslpy.tracking.options import TrackerOptions
from gslpy.tracking.regression import JointHmm, stack, train_joint_hmm

_KIND = "tracker"
_WINDOW, _MARGIN = 1200, 100  # frames; the smoother keeps matrices for every frame and state
_FORGETTING = (1e6, 3.0, 1.0, 0.3, 0.1, 0.0)  # from HMM regression to the full switching model
_NETWORK_NOISE = (0.0, 0.01, 0.03, 0.1, 0.3)
_WORTHWHILE = 1e-3  # the share of dev error that a setting must save over the simplest one

log = logging.getLogger(__name__)


def noisy_reading(motion: JointHmm, noise: float) -> SwitchingModel:
    """Targets that move as `motion`'s one state says, observed directly through white noise."""
    size = motion.means.shape[1] // 2
    order = np.r_[size : 2 * size, : 2 * size]  # (x, y', y), where x is y
    covariance = motion.covariances[:, order[:, None], order] + np.diag(np.r_[[noise] * size, [0] * 2 * size])
    return SwitchingModel.from_joint(motion.transitions, motion.initial, motion.means[:, order], covariance, size)


@dataclass(frozen=True)
class Tracker:
    """Features are scaled by the training set's moments, not a speaker's: their level says much about a target's."""

    kind: str
    scales: dict[str, Array]  # the means and deviations of the features and the targets
    joint: JointHmm | None = None  # for rnn-kalman, the motion of the targets alone
    network: Any = None
    noise: float = 0.0  # chosen on dev: the switching model's forgetting, or the noise on the network's output

    def _inputs(self, frames: Frames) -> Frames:
        frames.require_columns(len(self.scales["input_mean"]))
        mean, deviation = self.scales["input_mean"], self.scales["input_deviation"]
        return Frames(LazyTable(frames, lambda key: (frames[key] - mean) / deviation, frames.shape), normalize=False)

    def _scaled(self, examples: Examples) -> Examples:
        mean, deviation = self.scales["target_mean"], self.scales["target_deviation"]
        targets = LazyTable(examples.targets, lambda key: (examples.targets[key] - mean) / deviation)
        return Examples(self._inputs(examples.frames), targets)

    @cached_property
    def _smoother(self) -> SwitchingModel | None:
        if self.joint is None or not (self.kind == "switching-kalman" or self.noise):
            return None
        if self.network is None:
            return self.joint.switching(len(self.scales["target_mean"]), self.noise)
        return noisy_reading(self.joint, self.noise)

    def _observations(self, inputs: Frames, keys: list[str]) -> Iterator[tuple[str, Array]]:
        if self.network is None:
            return ((key, inputs[key]) for key in keys)
        return self.network.forward(inputs, keys, "scores")

    def _finish(self, observations: Array) -> Array:
        if not len(observations):
            return np.zeros((0, len(self.scales["target_mean"])))
        if (smoother := self._smoother) is not None:
            return in_pieces(
                lambda start, end: kalman_smooth(smoother, observations[start:end]).means,
                len(observations),
                _WINDOW,
                _MARGIN,
            )
        return observations if self.network is not None or self.joint is None else self.joint.predict(observations)

    def predict(self, frames: Frames) -> Iterator[tuple[str, Array]]:
        if not frames:  # a job's share may be empty
            return
        inputs = self._inputs(frames)
        groups = frames.buffers(list(frames), 100_000)
        with serial_blas():
            for keys in progress(groups, len(groups), "tracking"):
                tracks = parallel_map(self._finish, [values for _, values in self._observations(inputs, keys)])
                for key, track in zip(keys, tracks):
                    yield key, track * self.scales["target_deviation"] + self.scales["target_mean"]

    def _with_best_noise(self, dev: Examples, candidates: tuple[float, ...]) -> Tracker:
        keys = dev.frames.buffers(sorted(dev.targets), 300_000)[0]
        observed = [values for _, values in self._observations(dev.frames, keys)]
        truth = np.concatenate([dev.targets[key] for key in keys])
        errors = []
        for noise in candidates:
            tracks = np.concatenate(list(parallel_map(replace(self, noise=noise)._finish, observed)))
            errors.append(np.sqrt(np.nanmean(((tracks - truth) * self.scales["target_deviation"]) ** 2)))
            log.info("noise %g: dev RMSE %.4f", noise, errors[-1])
        best = int(np.argmin(errors)) if min(errors) < errors[0] * (1 - _WORTHWHILE) else 0
        return replace(self, noise=candidates[best])

    @classmethod
    def train(
        cls,
        train: Examples,
        dev: Examples | None,
        options: TrackerOptions,
        start: Tracker | None = None,
        device: str = "cpu",
    ) -> Tracker:
        """`start` is a trained rnn or hmm-regression tracker, whose model the Kalman version reuses."""
        kind = options.tracker
        recurrent = kind.startswith("rnn")
        if start is not None and (start.network is not None) != recurrent:
            raise InputError(f"a {kind} tracker cannot start from a {start.kind} one")
        tracker = replace(start, kind=kind, noise=0.0) if start else cls(kind, _scales(train))
        train = tracker._scaled(train)
        held_out = None if dev is None else tracker._scaled(dev)
        size = len(tracker.scales["target_mean"])
        keys = [key for key in train.targets if train.frames.rows[key]]

        def joint(inputs: Callable[[str], Array], states: int) -> JointHmm:
            return train_joint_hmm(
                lambda key: stack(inputs(key), train.targets[key]), keys, size, states, options.iterations, options.seed
            )

        with serial_blas():
            if recurrent and start is None:
                from gslpy.acoustic.first_pass import FirstPass

                training = TrainingOptions(
                    "rnn", options.loss, 64, epochs=options.epochs, dropout=0.1, seed=options.seed
                )
                tracker = replace(
                    tracker, network=FirstPass.train(train, held_out, size, training, device, classify=False)
                )
            if kind == "rnn-kalman":
                tracker = replace(tracker, joint=joint(lambda key: train.frames[key][:, :0], 1))
            elif not recurrent and start is None:
                tracker = replace(
                    tracker, joint=joint(train.frames.__getitem__, 1 if kind == "linear" else options.states)
                )
            if held_out is None or not kind.endswith("kalman"):
                return tracker
            return tracker._with_best_noise(held_out, _NETWORK_NOISE if recurrent else _FORGETTING)

    def save(self, path: str | Path) -> None:
        settings = {"tracker": self.kind, "noise": self.noise, "network": self.network and self.network.settings()}
        parts = {
            "scales": self.scales,
            "joint": self.joint._asdict() if self.joint else {},
            "network": self.network.arrays if self.network else {},
        }
        write_model(
            path, _KIND, settings, {f"{part}/{name}": a for part, arrays in parts.items() for name, a in arrays.items()}
        )

    @classmethod
    def load(cls, path: str | Path, device: str = "cpu") -> Tracker:
        with read_model(path, _KIND) as (settings, arrays):
            scales, joint, weights = (
                {name.removeprefix(part): array for name, array in arrays.items() if name.startswith(part)}
                for part in ("scales/", "joint/", "network/")
            )
            network = None
            if settings["network"]:
                from gslpy.acoustic.first_pass import FirstPass

                network = FirstPass.restore(settings["network"], weights, device)
            return cls(settings["tracker"], scales, JointHmm(**joint) if joint else None, network, settings["noise"])


def _scales(train: Examples) -> dict[str, Array]:
    inputs, targets = Moments(), Moments()
    for key in sorted(train.targets):
        values: Array = train.targets[key]
        inputs.add(train.frames[key])
        targets.add(values[~np.isnan(values).any(axis=1)])
    if targets.count < 2:
        raise InputError("no frame has a value for every target channel; drop the channels that are never measured")
    moments: Mapping[str, Moments] = {"input": inputs, "target": targets}
    return {f"{name}_{part}": getattr(moments[name], part) for name in moments for part in ("mean", "deviation")}

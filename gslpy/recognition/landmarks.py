"""SVM detectors of landmarks, the phone boundaries at which a manner feature changes."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gslpy.acoustic.frames import Examples, Frames, TrainedOn
from gslpy.acoustic.kernel_machine import KernelMachine, fit_svm, nystroem_basis
from gslpy.acoustic.mfcc import CEPSTRA
from gslpy.arrays import Array, splice
from gslpy.compute.threads import parallel_map, serial_blas
from gslpy.errors import InputError, first_few
from gslpy.io.model_file import read_model, write_model
from gslpy.io.phones import plain_name
from gslpy.progress import progress
from gslpy.recognition.options import LandmarkOptions

CONTEXT = 5  # frames on either side: windows of 11
FEATURES = ("silence", "continuant", "sonorant", "syllabic", "consonantal")
MANNERS = {  # each class's phones, and the features that are on
    "vowel": (
        "aa ae ah ao aw ax ax-h axr ay eh er ey ih ix iy ow oy uh uw ux el em en eng",
        "continuant sonorant syllabic",
    ),
    "glide": ("w y", "continuant sonorant"),
    "liquid": ("l r", "continuant sonorant consonantal"),
    "nasal": ("m n ng nx", "sonorant consonantal"),
    "fricative": ("dh f s sh th v z zh hh hv", "continuant consonantal"),
    "stop": ("b d g p t k q dx ch jh cl vcl bcl dcl gcl pcl tcl kcl", "consonantal"),
    "silence": ("sil epi spn", "silence"),
}
_KIND = "landmark"
_MOST_POSITIVES = 3000
_COSTS = (0.25, 1.0, 4.0, 16.0)
_BLOCK = 4096

log = logging.getLogger(__name__)


def manner_classes(phones: Sequence[str]) -> Array:
    """The row of `MANNERS` for each phone."""
    table = {phone: number for number, (members, _) in enumerate(MANNERS.values()) for phone in members.split()}
    if unknown := [phone for phone in phones if plain_name(phone) not in table]:
        raise InputError(
            f"the manner feature table is for ARPAbet and TIMIT phones, and lacks: {first_few(unknown, 60)} "
            "(in the recipe, --systems can leave out the landmark and manner systems)"
        )
    return np.array([table[plain_name(phone)] for phone in phones])


def detector_rules(kind: str) -> dict[str, Array]:
    """For each detector, a (manner before, manner after) table that is True where it should fire."""
    if kind == "manner":
        own = np.eye(len(MANNERS), dtype=bool)
        return {f"{name} onset": ~own[number][:, None] & own[number] for number, name in enumerate(MANNERS)}
    rules = {}
    for feature in FEATURES:
        on = np.array([feature in features.split() for _, features in MANNERS.values()])
        rules[f"-+{feature}"], rules[f"+-{feature}"] = ~on[:, None] & on, on[:, None] & ~on
    return rules


class BalancedSet(NamedTuple):
    keys: list[str]  # the utterance of each window
    windows: Array
    truth: Array


def balanced_sets(
    examples: Examples, manners: Array, kind: str, seed: int, most: int | None = None
) -> dict[str, BalancedSet]:
    """For each detector, windows on its landmarks, and as many others, half of them on other phone boundaries."""
    keys = sorted(examples.targets)
    labels = np.concatenate([np.append(examples.targets[key], -1) for key in keys])  # -1 parts the utterances
    starts = np.cumsum([0] + [len(examples.targets[key]) + 1 for key in keys])
    before = np.append(-1, labels[:-1])
    known = (labels >= 0) & (before >= 0)
    changed = labels != before
    rng = np.random.default_rng(seed)
    places = {}
    truths = {}
    for name, rule in detector_rules(kind).items():
        fires = known & rule[manners[before], manners[labels]]
        pools = [np.flatnonzero(mask) for mask in (fires, known & changed & ~fires, known & ~changed)]
        count = min(len(pools[0]), most or len(labels), len(pools[1]) + len(pools[2]))
        at_boundaries = max(min(count // 2, len(pools[1])), count - len(pools[2]))
        sizes = count, at_boundaries, count - at_boundaries
        places[name] = np.concatenate([rng.choice(pool, size, replace=False) for pool, size in zip(pools, sizes)])
        truths[name] = np.arange(2 * count) < count
    wanted = np.unique(np.concatenate(list(places.values())))
    pieces = np.split(wanted, np.searchsorted(wanted, starts[1:-1]))
    windows = np.concatenate(
        [splice(examples.frames[key], CONTEXT, rows - at) for key, rows, at in zip(keys, pieces, starts)]
    )
    return {
        name: BalancedSet(
            [keys[i] for i in np.searchsorted(starts, rows, "right") - 1],
            windows[np.searchsorted(wanted, rows)],
            truths[name],
        )
        for name, rows in places.items()
    }


class Detectors(NamedTuple):
    kind: str
    machine: KernelMachine  # one output for each of `detector_rules(kind)`
    heard: TrainedOn

    @classmethod
    def train(cls, train: Examples, dev: Examples | None, phones: Sequence[str], options: LandmarkOptions) -> Detectors:
        manners = manner_classes(phones)
        sets = balanced_sets(train, manners, options.detectors, options.seed, _MOST_POSITIVES)
        held_out = (
            {}
            if dev is None or options.select == "risk"
            else balanced_sets(dev, manners, options.detectors, 0, _MOST_POSITIVES)
        )
        windows = np.concatenate([part.windows for part in sets.values()])
        if not len(windows):
            raise InputError("the training labels hold no landmarks")
        # Manner shows in the energy and the broad shape of the spectrum, more than in the higher cepstra.
        order = np.arange(windows.shape[1]) % CEPSTRA * (train.frames.kind == "mfcc")
        basis = nystroem_basis(windows, options.seed, 1 / (1 + 0.6 * order))
        weights, bias = np.zeros((len(basis.bias), len(sets))), np.full(len(sets), -1.0)
        for column, (name, part) in enumerate(sets.items()):
            if not len(part.truth):
                log.warning("the training labels hold no example of %s, so that detector never fires", name)
                continue
            by_risk = name not in held_out or not len(held_out[name].truth)
            checked = part if by_risk else held_out[name]
            coordinates = basis(part.windows)
            fits = [fit_svm(coordinates, part.truth, cost) for cost in _COSTS]
            checking = basis(checked.windows)
            costs = [
                np.mean(((checking @ w + b)[:, 0] > 0) != checked.truth) + by_risk * penalty for w, b, penalty in fits
            ]
            best = fits[int(np.argmin(costs))]
            weights[:, column], bias[column] = best[0][:, 0], best[1][0]
        return cls(options.detectors, basis.then(weights, bias), TrainedOn.of(train.frames))

    @property
    def inputs(self) -> int:
        return int(self.machine.centres.shape[1]) // (2 * CONTEXT + 1)

    def outputs(self, features: Array) -> Array:
        """Each detector's real output at each frame of one utterance."""
        blocks = np.array_split(np.arange(len(features)), len(features) // _BLOCK + 1)
        return np.concatenate([self.machine(splice(features, CONTEXT, rows)) for rows in blocks])

    def forward(self, frames: Frames) -> Iterator[tuple[str, Array]]:
        frames.require_columns(self.inputs)
        with serial_blas():
            yield from progress(
                zip(frames, parallel_map(lambda key: self.outputs(frames[key]), frames)), len(frames), "detecting"
            )

    def test(self, examples: Examples, phones: Sequence[str]) -> Mapping[str, Mapping[str, Array]]:
        """For each detector and utterance, the windows of a balanced set that were judged right, and their number."""
        tallies: dict[str, dict[str, Array]] = {}
        for column, (name, part) in enumerate(balanced_sets(examples, manner_classes(phones), self.kind, 0).items()):
            tallies[name] = {key: np.zeros(2) for key in examples.targets}
            for key, right in zip(part.keys, (self.machine(part.windows)[:, column] > 0) == part.truth):
                tallies[name][key] += right, 1
        return tallies

    def save(self, path: str | Path) -> None:
        write_model(path, _KIND, {"detectors": self.kind, "heard": self.heard._asdict()}, self.machine._asdict())

    @classmethod
    def load(cls, path: str | Path) -> Detectors:
        with read_model(path, _KIND) as (settings, arrays):
            return cls(settings["detectors"], KernelMachine(**arrays), TrainedOn(**settings.get("heard", {})))

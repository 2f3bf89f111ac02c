"""The settings that are tried. Those that can share work are adjacent."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any

from gslpy.limits import MAX_LOOP
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.options import AcousticOptions, DecodingOptions, SmoothingOptions, method_options

Fixed = Mapping[str, Any]  # options that the user gave, which are not searched

_POLLED = {"vote_weight", "bias_weight"}


def _combinations(fixed: Fixed, **choices: tuple[Any, ...]) -> Iterator[dict[str, Any]]:
    return (dict(zip(choices, values)) | dict(fixed) for values in product(*choices.values()))


def decoding_grid(fixed: Fixed, scales: tuple[float, ...], powers: tuple[float, ...]) -> list[DecodingOptions]:
    settings = _combinations(fixed, acoustic_scale=scales, prior_power=powers, insertion_penalty=(-1.0, 0.0, 1.0))
    return list(dict.fromkeys(DecodingOptions(**setting) for setting in settings))


def _papers_settings(fixed: Fixed) -> Iterator[dict[str, Any]]:
    radii = (None,) if {"neighbors", "graph"} & fixed.keys() else (0.2, 0.1, 0.05, 0.02)
    weights = (0.001, 0.01, 0.1) if fixed["method"] == "mad" else (None,)
    return _combinations(fixed, radius=radii, bandwidth_scale=(1, 1 / 2, 1 / 3), neighbor_weight=weights)


def _graphs(inputs: Inputs, fixed: Fixed, objective: str) -> list[dict[str, float]]:
    """Weights of the poll and of propagation. Those that share a product are adjacent."""
    if fixed.get("vote_weight") == 0 and inputs.features is not None and inputs.units.kind != "states":
        tried = [(0.0, 0.0, weight) for weight in (0.0, 1.5, 3.0, 6.0)]
    elif inputs.features is None or (fixed.get("graph_weight") == 0 and not _POLLED & fixed.keys()):
        tried = [(0.0, 0.0, 0.0)]
    elif objective == "decoder" or (objective == "frames" and inputs.units.kind == "states"):
        biases = (0.0, 0.75, 1.5, 2.25) if objective == "decoder" else (0.0,)
        tried = list(product((0.0, 0.5, 1.2, 2.0, 3.2), biases, (0.0,)))
    elif objective == "per":
        tried = [(0.0, 0.0, 0.0), (0.0, 0.0, 3.0), (0.7, 0.75, 0.0), (1.5, 0.75, 0.0)]
    else:
        tried = [(0.0, 0.0, 0.0), (0.0, 0.0, 3.0), *product((1.0, 2.0, 3.2), (0.0,), (0.0, 1.5))]
    return [dict(zip(("vote_weight", "bias_weight", "graph_weight"), weights)) for weights in tried]


def _acoustic_settings(inputs: Inputs, fixed: Fixed, objective: str) -> list[dict[str, Any]]:
    in_time = objective == "frames" and inputs.units.models_time
    times = (0.0, 1.0, 3.0, 8.0) if in_time else (0.0,)
    settings = list(_combinations(fixed, time_weight=times, temperature=(1.0,), hmm_scale=(0.0,)))
    if in_time and inputs.units.columns <= MAX_LOOP and fixed.get("hmm_scale") != 0:
        settings += _combinations(
            fixed,
            time_weight=(0.0,),
            temperature=(1.25,),
            hmm_scale=(0.65, 1.0),
            prior_weight=(0.2, 0.4),
            balance=(0.0, 0.6, 1.0),
        )
    settings = [graph | setting for graph in _graphs(inputs, fixed, objective) for setting in settings]
    settings.sort(key=lambda setting: setting["hmm_scale"] != 0)  # an HMM's input is sharpened, and searched anew
    if in_time and fixed.get("hmm_scale") != 0:
        settings.append(dict(fixed))  # the untuned weights, with the labels' HMM
    return settings


def smoothing_grid(inputs: Inputs, fixed: Fixed, objective: str) -> list[SmoothingOptions]:
    """The last is what `gslpy smooth` does with the same options and no model. None has seeds."""
    fixed = {name: value for name, value in fixed.items() if name != "seed_vote_weight"}
    untuned = method_options(fixed)
    if untuned.method == "none":
        return [untuned]
    if isinstance(untuned, AcousticOptions):
        settings = _acoustic_settings(inputs, fixed, objective)
        untuned = replace(untuned, hmm_counts=fixed.get("hmm_counts", "first-pass"))
        untuned = untuned if objective == "frames" else untuned.without_time()
    else:
        settings = list(_papers_settings(fixed))
    return [*dict.fromkeys(map(method_options, settings)), untuned]


def seed_weights(fixed: Fixed) -> tuple[float, ...]:
    """The last stays unless another is clearly better. `--graph-weight 0` asks for no graph of any kind."""
    if "seed_vote_weight" in fixed:
        return (fixed["seed_vote_weight"],)
    wanted = isinstance(method_options(fixed), AcousticOptions) and fixed.get("graph_weight") != 0
    return (0.3, 1.0, 3.0, 0.0) if wanted else ()


def token_grid(fixed: Fixed, expected: float | None) -> list[SmoothingOptions]:
    """For CTC tokens. The last has the weight that is `expected` to suit the seeds; None stands for no seeds."""
    settings = [dict(fixed)]
    if expected is not None:
        settings += _combinations(fixed, vote_weight=(0.0, 1.5, 3.0))
    if expected is not None and any(seed_weights(fixed)):
        # An octave apart. Closer ones differ by a few errors in thousands, and chance would choose between them.
        settings += _combinations(fixed, seed_vote_weight=(0.75, 1.5, 3.0, 6.5, 13.0, expected))
    return list(dict.fromkeys(map(method_options, reversed(settings))))[::-1]

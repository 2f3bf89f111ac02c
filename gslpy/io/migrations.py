"""The settings of models in earlier formats, as today's format has them. `tests/stored/` holds one of each."""

from collections.abc import Mapping
from typing import Any

from gslpy.arrays import Array


def _smoothing_from_1(settings: dict[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    """Format 1 never sharpened, had the subsampling factor in place of units, and counted no bigram for tied states."""
    step = settings["step"]
    options = settings["options"] | {"sharpness": 1.0}
    if step > 1 and options["context"] is None:
        options = options | {"context": 1}
    units = {
        "kind": "states" if arrays and not arrays["bigrams"].size else None,
        "names": settings["phones"],
        "blank": None,
        "frame_shift": round(0.01 * step, 6),
    }
    kept = {name: settings[name] for name in ("decoding", "by_speaker", "dev")}
    return kept | {"options": options, "units": units, "subsampling": step}


def _smoothing_from_2(settings: dict[str, Any], _: Mapping[str, Array]) -> dict[str, Any]:
    """Format 2 had no poll, and its other weights were tuned without one."""
    return settings | {"options": settings["options"] | {"vote_weight": 0.0, "bias_weight": 0.0}, "objective": None}


def _smoothing_from_3(settings: dict[str, Any], _: Mapping[str, Array]) -> dict[str, Any]:
    """Format 3 polled CTC tokens as it did any frames, and only where tuning had chosen to."""
    return settings | {"options": settings["options"] | {"poll": "frames"}, "seconds": None, "pretrained": None}


def _system_from_2(settings: dict[str, Any], _: Mapping[str, Array]) -> dict[str, Any]:
    return settings | {"polled": False}


def _gmm_hmm_from_1(settings: dict[str, Any], _: Mapping[str, Array]) -> dict[str, Any]:
    """Format 1 took any 26 columns for MFCCs."""
    return settings | {"heard": {"feature_kind": "mfcc" if settings["inputs"] == 26 else "other"}}


_UPGRADES = {
    (1, "smoothing"): _smoothing_from_1,
    (2, "smoothing"): _smoothing_from_2,
    (3, "smoothing"): _smoothing_from_3,
    (2, "system"): _system_from_2,
    (1, "gmm-hmm"): _gmm_hmm_from_1,
}


def upgraded(version: int, kind: str, settings: dict[str, Any], arrays: Mapping[str, Array]) -> dict[str, Any]:
    for (written, changed), upgrade in _UPGRADES.items():
        if changed == kind and version <= written:
            settings = upgrade(settings, arrays)
    return settings

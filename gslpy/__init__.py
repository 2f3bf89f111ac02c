"""Graph-based smoothing of speech frame posteriors.

Public names load on first use, so that importing the package costs nothing.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "InputError": "errors",
    "nearest_neighbors": "graph.divergence_search",
    "radius_neighbors": "graph.divergence_search",
    "label_propagation": "propagation.random_walks",
    "adsorption": "propagation.random_walks",
    "modified_adsorption": "propagation.random_walks",
    "anchored_propagation": "propagation.anchored",
    "measure_propagation": "propagation.anchored",
    "smooth_posteriors": "smoothing.api",
    "tune_smoothing": "experiment.api",
    "score_posteriors": "experiment.api",
    "SmoothingModel": "smoothing.model",
    "read_archive": "io.archive",
    "write_archive": "io.writer",
    "attach_posteriors": "io.cuts",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gslpy' has no attribute {name!r}")
    return getattr(import_module(f"gslpy.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

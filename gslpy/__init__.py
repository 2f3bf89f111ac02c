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
    "SmoothingModel": "smoothing.model",
    "tune_smoothing": "tuning.api",
    **dict.fromkeys(("score_posteriors", "score_phones", "score_words", "score_tracks"), "evaluation.api"),
    **dict.fromkeys(("compute_features", "train_first_pass", "run_first_pass"), "acoustic.api"),
    **dict.fromkeys(("decode_phones", "train_gmm", "decode_gmm", "align_phones"), "recognition.api"),
    **dict.fromkeys(("train_landmarks", "detect_landmarks"), "recognition.api"),
    **dict.fromkeys(("adapt", "transcribe"), "pretrained.api"),
    "decode_words": "recognition.words",
    "apply_experiment": "recognition.system",
    **dict.fromkeys(("train_tracker", "run_tracker", "accent_labels", "accent_rule"), "tracking.api"),
    "find_sample": "corpora.sample_download",
    **dict.fromkeys(("prepare_corpus", "make_data_dirs"), "corpora.prepare"),
    "prepare_lang": "corpora.lang",
    "split_corpus": "corpora.published",
    "convert_to_wav": "io.audio",
    "read_archive": "io.archive",
    "write_archive": "io.writer",
    "attach_posteriors": "io.cuts",
    "frame_labels": "io.label_reader",
    **dict.fromkeys(("subset_table", "combine_tables"), "io.tables"),
    "validate": "io.validation",
    "run_program": "jobs.programs",
    "write_working_copy": "jobs.working_copy",
    "write_report": "report.api",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gslpy' has no attribute {name!r}")
    return getattr(import_module(f"gslpy.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

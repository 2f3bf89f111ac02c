"""A finished experiment's best system, in one file, and applying it to new audio."""

import logging
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gslpy.acoustic.api import run_first_pass
from gslpy.acoustic.options import FeatureOptions
from gslpy.errors import InputError
from gslpy.io.archive import Archive
from gslpy.io.folders import OutputFolder, in_experiment
from gslpy.io.label_files import is_format1_output, textgrid_folder, textgrid_name
from gslpy.io.model_file import read_model, write_model
from gslpy.io.outputs import deliver_best
from gslpy.io.phones import PhoneSet
from gslpy.io.protection import keeps_inputs
from gslpy.io.sources import read_utterances
from gslpy.io.units import Units
from gslpy.io.writer import write_archive
from gslpy.smoothing.api import smooth_posteriors
from gslpy.smoothing.model import SmoothingModel
from gslpy.smoothing.options import AcousticOptions

_KIND = "system"
FINAL = "final.npz"
_WRITTEN = ("posteriors.scp", "phones.txt", "phones.ctm")

log = logging.getLogger(__name__)


class System(NamedTuple):
    system: str
    corpus: str
    phones: tuple[str, ...]
    features: Mapping[str, Any]  # the options that its features were made with
    from_audio: bool
    polled: bool = True  # whether the untuned smoothing that it was scored with had a poll

    def save(self, path: Path, models: Mapping[str, Path]) -> None:
        """With the files of its `first_pass` and `smoothing`, so that it is never half from another run."""
        write_model(path, _KIND, self._asdict(), {role: np.fromfile(file, np.uint8) for role, file in models.items()})

    @classmethod
    def unpack(cls, path: Path, folder: Path) -> System:
        """Its models' files appear in `folder`."""
        with read_model(path, _KIND) as (settings, files):
            for role in files.keys() & {"first_pass", "smoothing"}:
                files[role].tofile(folder / role)
            return cls(**settings)


def _output_folder(out: Path, keys: list[str]) -> OutputFolder:
    """Checked before any work. Labels that are there must be gslpy's, or the new ones would be taken for them."""
    folder = OutputFolder(
        out, lambda path: (out / "posteriors.scp").is_file() and is_format1_output(out / "phones.ctm")
    )
    folder.check([*_WRITTEN, "ali.ark", "phones.text"])
    textgrid_folder(out / "textgrids").check([textgrid_name(key) for key in keys])
    return folder


@keeps_inputs
def apply_experiment(
    exp: str | Path,
    audio: str | Path,
    out: str | Path,
    *,
    channel: int | None = None,
    check_band: bool = True,
    device: str = "cpu",
) -> None:
    """Write `posteriors.ark` and `.scp`, `phones.txt`, `phones.ctm` and `textgrids/` for `audio` in `out`."""
    from gslpy.acoustic.features import extract_features

    final = Path(exp, FINAL) if Path(exp).is_dir() else Path(exp)
    out = Path(out)
    if not final.is_file():
        raise InputError(f"{final}: no such file; run the recipe's frames task to its last stage first")
    if out.resolve() == Path(audio).resolve() or in_experiment(out):
        raise InputError(f"{out}: the output would overwrite the input's labels; choose another folder")
    utterances = read_utterances(Path(audio))
    utt2spk = {u.id: u.speaker for u in utterances}
    folder = _output_folder(out, list(utt2spk))
    with tempfile.TemporaryDirectory(prefix="gslpy-") as name:
        scratch = Path(name)
        system = System.unpack(final, scratch)
        if system.from_audio != bool(utterances[0].audio):
            needed = "audio" if system.from_audio else "a data directory with the same kind of feats.scp and no wav.scp"
            raise InputError(f"{audio}: to match its training, this experiment needs {needed}")
        log.info("applying %s, trained on %s", system.system, system.corpus)
        options = replace(FeatureOptions(**system.features), channel=channel)
        phones = PhoneSet(system.phones)
        phones.write(scratch / "phones.txt")
        features, posteriors = scratch / "features", scratch / "posteriors"
        write_archive(features, extract_features(utterances, options, device))
        run_first_pass(scratch / "first_pass", features, utt2spk, check_band=check_band, out=posteriors, device=device)
        untuned = SmoothingModel(AcousticOptions(vote_weight=None if system.polled else 0.0))
        smoothing = scratch / "smoothing" if (scratch / "smoothing").exists() else untuned
        with folder.writing(_WRITTEN):
            script = out / "posteriors.scp"
            smooth_posteriors(
                posteriors, features, utt2spk, model=smoothing, phones=scratch / "phones.txt", out=script, device=device
            )
            phones.write(out / "phones.txt")
            smoothed = Archive(script)
            units = Units(columns=len(phones), names=phones.names)
            for form, name in (("ctm", "phones.ctm"), ("textgrid", "textgrids")):
                deliver_best(out / name, smoothed.items(), list(smoothed), form, units)

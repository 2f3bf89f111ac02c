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
from gslpy.io.model_file import read_model, write_model
from gslpy.io.outputs import deliver_best
from gslpy.io.phones import PhoneSet
from gslpy.io.sources import read_utterances
from gslpy.io.units import Units
from gslpy.io.writer import write_archive
from gslpy.smoothing.api import smooth_posteriors

_KIND = "system"
FINAL = "final.npz"

log = logging.getLogger(__name__)


class System(NamedTuple):
    system: str
    corpus: str
    phones: tuple[str, ...]
    features: Mapping[str, Any]  # the options that its features were made with
    from_audio: bool

    def save(self, path: Path, models: Mapping[str, Path]) -> None:
        """With the files of its `first_pass` and `smoothing`, so that it is never half from another run."""
        write_model(path, _KIND, self._asdict(), {role: np.fromfile(file, np.uint8) for role, file in models.items()})

    @classmethod
    def unpack(cls, path: Path, folder: Path) -> "System":
        """Its models' files appear in `folder`."""
        with read_model(path, _KIND) as (settings, files):
            for role in files.keys() & {"first_pass", "smoothing"}:
                files[role].tofile(folder / role)
            return cls(**settings)


def apply_experiment(
    exp: str | Path, audio: str | Path, out: str | Path, *, channel: int | None = None, device: str = "cpu"
) -> None:
    """Write `posteriors.ark` and `.scp`, `phones.txt`, `phones.ctm` and `textgrids/` for `audio` in `out`."""
    from gslpy.acoustic.features import extract_features

    final = Path(exp, FINAL) if Path(exp).is_dir() else Path(exp)
    out = Path(out)
    if not final.is_file():
        raise InputError(f"{final}: no such file; run the recipe's frames task to its last stage first")
    if out.resolve() == Path(audio).resolve():
        raise InputError(f"{out}: the output would overwrite the input's labels; choose another folder")
    utterances = read_utterances(Path(audio))
    utt2spk = {u.id: u.speaker for u in utterances}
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
        write_archive(scratch / "features", extract_features(utterances, options, device))
        run_first_pass(scratch / "first_pass", scratch / "features", utt2spk, out=scratch / "posteriors", device=device)
        smooth_posteriors(
            scratch / "posteriors",
            scratch / "features",
            utt2spk,
            model=scratch / "smoothing" if (scratch / "smoothing").exists() else None,
            phones=scratch / "phones.txt",
            out=out / "posteriors.scp",
            device=device,
        )
    phones.write(out / "phones.txt")
    smoothed = Archive(out / "posteriors.scp")
    for form, name in (("ctm", "phones.ctm"), ("textgrid", "textgrids")):
        deliver_best(out / name, smoothed.items(), list(smoothed), form, Units(columns=len(phones), names=phones.names))

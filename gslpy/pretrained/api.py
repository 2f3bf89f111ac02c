"""Adapting and transcribing, for Python and for `gslpy adapt` and `gslpy transcribe`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

from gslpy.errors import InputError, Problems
from gslpy.io.corpus import Entry, measure
from gslpy.io.datadir import Utterance, by_bytes, write_table
from gslpy.io.folders import OutputFolder, in_experiment
from gslpy.io.label_files import textgrid_folder, textgrid_name, write_ctm
from gslpy.io.protection import keeps_inputs
from gslpy.io.sources import read_transcribed, read_utterances
from gslpy.io.streams import check_output
from gslpy.io.tables import Keys, Out, chosen_keys
from gslpy.limits import check_transcribed
from gslpy.options import given_for, refuse_unknown, updated
from gslpy.pretrained.groups import polled_words
from gslpy.pretrained.options import POLL_OPTIONS, HearingOptions
from gslpy.pretrained.windows import hear, windows_of
from gslpy.recognition.tokens import text_of, write_word_grids
from gslpy.smoothing.model import Pretrained, SmoothingModel
from gslpy.smoothing.options import AcousticOptions, method_options

_WRITTEN = "text", "words.ctm"
_MEASURED_AT_ONCE = 2000  # utterances, so that far too much speech is refused without decoding it all


def _split(options: Mapping[str, Any]) -> tuple[HearingOptions, dict[str, Any]]:
    """Both parts are checked."""
    refuse_unknown({name: value for name, value in options.items() if name not in POLL_OPTIONS}, HearingOptions)
    method_options(options)
    return updated(HearingOptions(), options), given_for(options, AcousticOptions)


def _measured(utterances: Sequence[Utterance], source: str | Path, for_seeds: bool = False) -> list[Entry]:
    """A speaker's utterances come together. All the audio is checked before the network is run on any."""
    if not utterances[0].audio:
        raise InputError(f"{source}: a pretrained model needs audio, but there is no wav.scp")
    problems = Problems()
    in_order = sorted(utterances, key=lambda u: (by_bytes(u.speaker), by_bytes(u.recording), by_bytes(u.id)))
    entries = []
    for start in range(0, len(in_order), _MEASURED_AT_ONCE):
        entries += measure(in_order[start : start + _MEASURED_AT_ONCE], problems)
        if for_seeds:
            check_transcribed(sum(entry.duration for entry in entries))
    problems.raise_first()
    return entries


@keeps_inputs
def adapt(
    pretrained: str | Path,
    data: str | Path,
    out: Out = None,
    *,
    utterances: Keys = None,
    device: str = "cpu",
    **options: Any,
) -> SmoothingModel:
    """A model for `transcribe`, from a Hugging Face CTC model and some transcribed speech of the new domain.

    Its `dev` has the word error rates to expect there, by cross-validation: "before", "untuned" and "after".
    """
    hearing, fixed = _split(options)
    found = {utterance.id: utterance for utterance in read_transcribed(Path(data))}
    chosen = [found[key] for key in chosen_keys(found, utterances, str(data))]
    if not chosen:
        raise InputError("--utterances names none")
    entries = _measured(chosen, data, for_seeds=True)
    if out is not None:
        check_output(out)
    from gslpy.pretrained.network import Network
    from gslpy.tuning.tokens import tune_tokens
    from gslpy.tuning.transcribed import Transcribed

    name = os.path.abspath(pretrained) if os.path.isdir(pretrained) else str(pretrained)
    network = Network(name, device, hearing.precision, identified=True)
    heard = hear(network, windows_of(entries, network.units.frame_shift), hearing.channel, True, "listening")
    with closing(Transcribed(network.units)) as speech:
        for utterance, own in groupby(heard, lambda part: part.utterance):
            parts = ((part.posteriors, part.features) for part in own)
            speech.add(utterance.id, utterance.speaker, utterance.text or "", parts)
        model = replace(tune_tokens(speech, fixed, device), pretrained=Pretrained(name, network.digest))
    if out is not None:
        model.save(out)
    return model


def _opened(model: SmoothingModel | str | Path, pretrained: str | Path | None) -> tuple[SmoothingModel, str]:
    """The settings, and the name of the network."""
    if not isinstance(model, SmoothingModel) and not os.path.isfile(model):
        if str(model).endswith(".npz"):
            raise InputError(f"{model}: no such file")
        if pretrained:
            raise InputError("--pretrained would do nothing here: it is for a model from `gslpy adapt`")
        return SmoothingModel(), str(model)
    adapted = model if isinstance(model, SmoothingModel) else SmoothingModel.load(model)
    if adapted.pretrained is None:
        raise InputError(
            "this model is from `gslpy tune`, for `smooth` and `decode`; `gslpy adapt` makes one for audio"
        )
    return adapted, str(pretrained or adapted.pretrained.name)


def _output_folder(out: Path, audio: Path, keys: Sequence[str]) -> OutputFolder:
    if out.resolve() == audio.resolve() or in_experiment(out):
        raise InputError(f"{out}: the output would be taken for the input's transcripts; choose another folder")
    folder = OutputFolder(out)
    folder.check(_WRITTEN)
    textgrid_folder(out / "textgrids").check([textgrid_name(key) for key in keys])
    return folder


@keeps_inputs
def transcribe(
    model: SmoothingModel | str | Path,
    audio: str | Path,
    out: Out = None,
    *,
    pretrained: str | Path | None = None,
    times: bool = False,
    device: str = "cpu",
    **options: Any,
) -> dict[str, Any]:
    """Each utterance's text, or with `times` its words as (start, end, word), in seconds from its start.

    `model` is from `adapt`, or a Hugging Face name or folder. The folder `out` gets `text`, `words.ctm` and
    `textgrids/`. `pretrained` says where an adapted model's network is, if that has moved.
    """
    hearing, fixed = _split(options)
    adapted, name = _opened(model, pretrained)
    adapted = adapted.under(fixed)
    utterances = read_utterances(Path(audio))
    folder = None if out is None else _output_folder(Path(out), Path(audio), [u.id for u in utterances])
    entries = _measured(utterances, audio)
    from gslpy.pretrained.network import Network

    network = Network(name, device, hearing.precision, identified=adapted.pretrained is not None)
    units = network.units
    expected = adapted.pretrained and (adapted.pretrained.digest, adapted.units.tokens.written)
    if expected and expected != (network.digest, units.tokens.written):
        raise InputError(f"{name} has other weights or tokens than those that the model was adapted with; adapt again")
    windows = windows_of(entries, units.frame_shift)
    with closing(hear(network, windows, hearing.channel, adapted.smooths, "transcribing")) as heard:
        words = polled_words(heard, windows, adapted, units, device)
    texts = {key: text_of(own, units) for key, own in words.items()}
    if folder:
        with folder.writing(_WRITTEN):
            write_word_grids(folder.path / "textgrids", words, {e.utterance.id: e.duration for e in entries})
            write_ctm(folder.path / "words.ctm", words.items())
            write_table(folder.path / "text", texts)
    return words if times else texts

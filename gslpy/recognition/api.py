"""Recognisers, alignment and landmark detectors, for Python and for their commands."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gslpy.acoustic.examples import read_examples
from gslpy.acoustic.frames import Frames
from gslpy.acoustic.options import ExampleOptions
from gslpy.arrays import TableSource
from gslpy.compute.threads import serial_blas
from gslpy.errors import InputError
from gslpy.io.labels import read_transcripts
from gslpy.io.options import LABEL_FORMS, TIMED_FORMS, FoldingOptions, FramingOptions, ReadingOptions
from gslpy.io.outputs import deliver, deliver_segments
from gslpy.io.phones import PhoneSet
from gslpy.io.protection import keeps_inputs
from gslpy.io.tables import Keys, Out, Speakers, chosen_keys, open_speakers
from gslpy.io.units import Units, with_frame_shift
from gslpy.options import check_choice, names_of, refuse_idle, refuse_unknown, updated
from gslpy.recognition.gmm_hmm import Recognizer, align_from_scratch
from gslpy.recognition.hybrid import decode_table
from gslpy.recognition.landmarks import Detectors
from gslpy.recognition.options import DECODED_FORMS, DECODED_OR_TEXT, GmmOptions, LandmarkOptions
from gslpy.recognition.selection import train_recognizer
from gslpy.recognition.tokens import decode_tokens
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.model import SmoothingModel, open_model
from gslpy.smoothing.options import DecodingOptions

PhoneTranscripts = Mapping[str, str] | str | Path  # each utterance's phones, or a file of such lines


def _named_units(phones: str | Path | None) -> Units:
    if not phones:
        raise InputError("this command needs --phones")
    return Units.named(phones)


def _timed(units: Units, features: TableSource, frame_shift: float | None) -> Units:
    return replace(units, frame_shift=with_frame_shift(FramingOptions(frame_shift=frame_shift), features).shift)


@keeps_inputs
def decode_phones(
    posteriors: TableSource,
    features: TableSource | None = None,
    utt2spk: Speakers = None,
    *,
    model: SmoothingModel | str | Path | None = None,
    transcripts: PhoneTranscripts | None = None,
    priors: Any = None,
    output_type: str | None = None,
    out: Out = None,
    shard: str | None = None,
    device: str = "cpu",
    **options: Any,
) -> dict[str, Any]:
    """Smooth as `model` says, then find the best phone sequence, or with `transcripts` their best timing.

    CTC tokens need no model. Where `tokens` or the model name them, the result is each utterance's text.
    """
    refuse_unknown(options, ReadingOptions, DecodingOptions)
    check_choice("output_type", output_type or "phones", DECODED_OR_TEXT)
    opened = open_model(model)
    model = opened.under(options, for_decoder=True)
    reading = updated(ReadingOptions(), options)
    inputs = Inputs.open(posteriors, features, utt2spk, reading, priors, model, shard)
    if output_type in TIMED_FORMS:
        inputs.check_times(reading)
    if inputs.units.kind == "ctc":
        refuse_idle(dict.fromkeys(names_of(DecodingOptions), "phones"), options, DecodingOptions)
        if transcripts is not None:
            raise InputError("--transcripts would do nothing here: it is for phones")
        form = output_type or ("text" if inputs.units.names else "phones")
        return decode_tokens(inputs, opened, form, out, shard is None, device)
    if output_type == "text":
        raise InputError("--output-type text is for CTC tokens, which --tokens names")
    keys = inputs.keys(model.options)
    said = None
    if transcripts is not None:
        said = read_transcripts(transcripts, keys, PhoneSet(inputs.units.names or inputs.units.by_phone().names))
    return deliver_segments(
        out, decode_table(inputs, model, said, device), keys, output_type or "phones", inputs.units, shard is None
    )


@keeps_inputs
def train_gmm(
    features: TableSource,
    labels: TableSource,
    utt2spk: Speakers = None,
    *,
    dev: tuple[TableSource, TableSource] | None = None,
    dev_utt2spk: Speakers = None,
    utterances: Keys = None,
    out: Out = None,
    **options: Any,
) -> Recognizer:
    """A GMM-HMM phone recogniser, grown by mixture splitting. It needs `phones` and `dev`."""
    refuse_unknown(options, GmmOptions, ExampleOptions, FoldingOptions)
    reading = updated(ExampleOptions(), options)
    units = _named_units(reading.phones)
    if not dev:
        raise InputError("train-gmm needs --dev, to choose the acoustic scale and the insertion penalty")
    speakers = open_speakers(utt2spk)
    train, known = read_examples(features, labels, speakers, reading, units, utterances)
    reading = replace(reading, feature_kind=train.frames.kind)
    held_out, dev_known = read_examples(*dev, dev_utt2spk or speakers, reading, units)
    folding = units.folding(updated(FoldingOptions(), options))
    model = train_recognizer(train.frames, known, held_out.frames, dev_known, folding, updated(GmmOptions(), options))
    if out is not None:
        model.save(out)
    return model


@keeps_inputs
def decode_gmm(
    model: Recognizer | str | Path,
    features: TableSource,
    utt2spk: Speakers = None,
    *,
    adapt: bool | None = None,
    check_band: bool = True,
    phones: str | Path | None = None,
    frame_shift: float | None = None,
    output_type: str = "phones",
    out: Out = None,
    shard: str | None = None,
) -> dict[str, Any]:
    """Recognise phones with a GMM-HMM. By default, one trained by MAP adapts its means to each speaker."""
    check_choice("output_type", output_type, DECODED_FORMS)
    recognizer = model if isinstance(model, Recognizer) else Recognizer.load(model)
    if adapt is not None:
        recognizer = replace(recognizer, adapt=adapt)
    count = len(recognizer.model.stay)
    units = Units.named(phones) if phones else Units(columns=count)
    if units.columns != count:
        raise InputError(f"--phones has {units.columns} phones, but the model is for {count}")
    frames = recognizer.heard.frames(features, utt2spk, shard, check_band)
    units = _timed(units, features, frame_shift)
    return deliver_segments(out, recognizer.recognize(frames), list(frames), output_type, units, shard is None)


@keeps_inputs
def align_phones(
    features: TableSource,
    transcripts: PhoneTranscripts,
    utt2spk: Speakers = None,
    *,
    phones: str | Path | None = None,
    utterances: Keys = None,
    frame_shift: float | None = None,
    feature_kind: str | None = None,
    output_type: str = "ctm",
    out: Out = None,
) -> dict[str, Any]:
    """Times for phone transcripts, from a GMM-HMM that is trained on `utterances` from a flat start."""
    check_choice("output_type", output_type, LABEL_FORMS)
    units = _timed(_named_units(phones), features, frame_shift)
    symbols = PhoneSet(units.names)
    frames = Frames.open(features, utt2spk, kind=feature_kind)
    said = read_transcripts(transcripts, list(frames), symbols)
    train = sorted(chosen_keys(frames, utterances, frames.name))
    aligned = align_from_scratch(frames, said, train, len(symbols), symbols.silence)
    return deliver_segments(out, aligned.items(), list(frames), output_type, units)


@keeps_inputs
def train_landmarks(
    features: TableSource,
    labels: TableSource,
    utt2spk: Speakers = None,
    *,
    dev: tuple[TableSource, TableSource] | None = None,
    dev_utt2spk: Speakers = None,
    utterances: Keys = None,
    out: Out = None,
    **options: Any,
) -> Detectors:
    """SVM detectors of landmarks or of manner onsets. It needs `phones`."""
    refuse_unknown(options, LandmarkOptions, ExampleOptions)
    reading = updated(ExampleOptions(), options)
    units = _named_units(reading.phones)
    speakers = open_speakers(utt2spk)
    train, _ = read_examples(features, labels, speakers, reading, units, utterances)
    reading = replace(reading, feature_kind=train.frames.kind)
    held_out = read_examples(*dev, dev_utt2spk or speakers, reading, units)[0] if dev else None
    with serial_blas():
        model = Detectors.train(train, held_out, units.names, updated(LandmarkOptions(), options))
    if out is not None:
        model.save(out)
    return model


@keeps_inputs
def detect_landmarks(
    model: Detectors | str | Path,
    features: TableSource,
    utt2spk: Speakers = None,
    *,
    check_band: bool = True,
    out: Out = None,
    shard: str | None = None,
) -> dict[str, Any]:
    """Each detector's real output at each frame."""
    detectors = model if isinstance(model, Detectors) else Detectors.load(model)
    frames = detectors.heard.frames(features, utt2spk, shard, check_band)
    return deliver(out, detectors.forward(frames), list(frames))

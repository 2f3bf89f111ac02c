"""Words from a hybrid's posteriors, for Python and for `gslpy decode-words`."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gslpy.arrays import Array, TableSource
from gslpy.errors import InputError, first_few, require_keys
from gslpy.io.label_reader import LabelReader
from gslpy.io.lattices import LatticeFolder, is_by_job
from gslpy.io.options import LabelOptions, ReadingOptions
from gslpy.io.posteriors import Posteriors
from gslpy.io.protection import keeps_inputs
from gslpy.io.streams import spool
from gslpy.io.tables import Out, Speakers, job_of
from gslpy.options import refuse_idle, refuse_unknown, updated
from gslpy.recognition.kaldi_decoder import Decoder
from gslpy.recognition.options import LatticeOptions
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.model import SmoothingModel, open_model
from gslpy.smoothing.options import AcousticOptions, SmoothingOptions
from gslpy.smoothing.pipeline import smooth_table

log = logging.getLogger(__name__)


def _hears_votes(options: SmoothingOptions, inputs: Inputs) -> bool:
    if not isinstance(options, AcousticOptions) or not options.strength or inputs.features is None:
        return False
    return options.graph_weight != 0 if options.vote_weight is None else options.vote_weight > 0


def _check_columns(posteriors: Posteriors, decoder: Decoder) -> None:
    if posteriors.columns not in (0, decoder.pdfs):
        found = f"{posteriors.name}: {posteriors.columns} columns"
        raise InputError(f"{found}, but {decoder.model} has {decoder.pdfs} pdfs")
    if posteriors.columns and posteriors.log_priors is None:
        raise InputError("decoding needs --priors (Kaldi's pdf counts; `uniform` for a chain model) or a tuned --model")


@keeps_inputs
def decode_words(
    graph: str | Path,
    posteriors: TableSource,
    features: TableSource | None = None,
    utt2spk: Speakers = None,
    *,
    model: SmoothingModel | str | Path | None = None,
    priors: Any = None,
    out: Out = None,
    shard: str | None = None,
    device: str = "cpu",
    **options: Any,
) -> dict[str, str]:
    """Smooth, then decode with Kaldi's `latgen-faster-mapped` in the folder `graph`. Returns each utterance's words.

    `options` are those of `gslpy decode-words`. The folder `out` gets the lattices, and the words as `text`.
    """
    refuse_unknown(options, LatticeOptions, ReadingOptions, AcousticOptions)
    settings = updated(LatticeOptions(), options)
    folder = None if out is None else LatticeFolder(Path(out))
    if folder:
        folder.check()
    decoder = Decoder.open(Path(graph), settings)
    model = open_model(model).under({name: options[name] for name in options.keys() - {"acoustic_scale"}}, True)
    reading = updated(ReadingOptions(units=None if model.units.kind else "states"), options)
    with ExitStack() as stack:
        streams = stack if settings.passes == 1 else None
        by_job = is_by_job(posteriors)
        own = str(posteriors).replace("JOB", str(job_of(shard)[0])) if by_job else posteriors
        inputs = Inputs.open(own, features, utt2spk, reading, priors, model, None if by_job else shard, streams)
        wanted = inputs.utt2spk or () if by_job and not shard else ()  # several jobs are checked together
        require_keys(() if inputs.posteriors.arriving else wanted, inputs.posteriors, inputs.posteriors.name)
        _check_columns(inputs.posteriors, decoder)
        idle = model.options.idle_given(features is not None, True, model.counts is not None)
        refuse_idle(idle, options, type(model.options))

        def loglikes() -> Iterator[tuple[str, Array]]:
            return ((key, rows) for key, rows in smooth_table(inputs, model, "loglikes", device) if len(rows))

        if settings.passes == 2 and _hears_votes(model.options, inputs):
            log.info("decoding for votes")
            if votes := stack.enter_context(decoder.votes(loglikes())):
                inputs.read_votes(votes, LabelReader(LabelOptions(), inputs.units), model.options)
        elif settings.passes == 2:
            log.info("decoding once, since there is no poll to hear a first decoding's votes")
        stream, paths = stack.enter_context(folder.writing(shard)) if folder else (stack.enter_context(spool()), {})
        found_paths = decoder.decode(loglikes(), stream)
        require_keys(wanted, inputs.posteriors, inputs.posteriors.name)
        keys = inputs.keys(model.options)
        if failed := [key for key in keys if key not in found_paths and inputs.posteriors.rows[key]]:
            complaint = f"the decoder found no path for {len(failed)} utterance(s): {first_few(failed)}"
            if not found_paths:
                raise InputError(complaint)
            log.warning("%s; they have no lattice, and no words", complaint)
        paths |= {key: found_paths.get(key, "") for key in keys}
    return paths

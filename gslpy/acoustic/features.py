"""Features for the utterances of a data directory."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from gslpy.acoustic.mfcc import high_band, mfcc
from gslpy.acoustic.options import FeatureOptions
from gslpy.arrays import Array
from gslpy.compute.threads import parallel_map, serial_blas
from gslpy.errors import InputError, first_few, located
from gslpy.io.archive import read_entries
from gslpy.io.audio import Sounds
from gslpy.io.datadir import Utterance
from gslpy.io.framing import count_frames
from gslpy.limits import check_shape
from gslpy.progress import progress

log = logging.getLogger(__name__)


def _extractor(options: FeatureOptions, device: str) -> Callable[[Array], Array]:
    if options.kind == "wav2vec2":
        from gslpy.acoustic.wav2vec2 import Wav2Vec2

        return Wav2Vec2(options.pretrained, options.layer, device)
    if options.kind == "pitch":
        from gslpy.acoustic.pitch import pitch

        return pitch
    return high_band if options.kind == "high-band" else partial(mfcc, telephone=options.kind == "telephone")


def extract_features(
    utterances: Sequence[Utterance], options: FeatureOptions, device: str = "cpu"
) -> Iterator[tuple[str, Array]]:
    """One row every 10 ms. Utterances that come with features and no audio keep those."""
    if stored := {u.id: u.features for u in utterances if u.features}:
        if options.kind != "mfcc":
            raise InputError(f"{options.kind} features need audio, but the data directory has no wav.scp")
        yield from read_entries(stored, "feats.scp").items()
        return
    extract = _extractor(options, device)
    sounds = Sounds()

    def compute(utterance: Utterance) -> tuple[str, Array]:
        with located(f"utterance {utterance.id}"):
            sound = sounds.open(str(utterance.audio))
            check_shape(count_frames(utterance.duration_within(sound.duration)), 1)
            channel = options.channel if utterance.channel is None else utterance.channel
            return utterance.id, np.asarray(extract(sound.read(utterance.start, utterance.end, channel)), np.float32)

    log.info("%s features of %d utterance(s)", options.kind, len(utterances))
    audio = {u.id: f"{u.id} ({u.audio})" for u in utterances}
    empty: list[str] = []
    with serial_blas():
        ahead = 1 if options.kind in ("wav2vec2", "pitch") else None  # these have threads of their own
        for key, matrix in progress(parallel_map(compute, utterances, ahead), len(utterances), "features"):
            empty += [] if len(matrix) else [audio[key]]
            yield key, matrix
    if empty:
        log.warning("%d utterance(s) are shorter than a frame, and get no rows: %s", len(empty), first_few(empty))

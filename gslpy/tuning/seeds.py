"""Choosing the labelled frames that a model may keep."""

from collections.abc import Iterator, Mapping
from itertools import chain, islice, zip_longest

import numpy as np

from gslpy.arrays import Moments, Table, matrix_of, name_of, offsets_of
from gslpy.errors import located, require_keys
from gslpy.io.datadir import group_by_speaker
from gslpy.io.framing import Repairs, match_rows
from gslpy.io.labels import Labels
from gslpy.smoothing.embed import poll_taps
from gslpy.smoothing.inputs import Inputs
from gslpy.smoothing.seeds import Labelled, Seeds
from gslpy.smoothing.spans import SPAN_FRAMES, SPAN_VALUES


def _labelled(features: Table, labels: Labels, utt2spk: Mapping[str, str], inputs: Inputs) -> Iterator[Labelled]:
    """Every speaker gives an utterance in turn, until there are as many frames as one graph holds."""
    speakers = group_by_speaker((key for key in sorted(labels) if (labels[key] >= 0).any()), utt2spk)
    in_turn = [key for key in chain.from_iterable(zip_longest(*speakers.values())) if key is not None]
    room = min(SPAN_FRAMES, SPAN_VALUES // matrix_of(features, in_turn[0], "features").shape[1])
    ends = offsets_of([len(labels[key]) for key in in_turn])[1:]
    chosen = set(islice(in_turn, 1 + int(np.searchsorted(ends, room))))
    for keys in (keys for keys in speakers.values() if not chosen.isdisjoint(keys)):
        moments = Moments()
        for key in keys:
            moments.add(matrix_of(features, key, "features"))
        for key in filter(chosen.__contains__, keys):
            stored = matrix_of(features, key, "features")
            with located(name_of(features, "features"), key):
                rows = match_rows(len(stored), len(labels[key]), inputs.framing, Repairs())
            yield Labelled(key, moments.normalize(stored.take(rows, axis=0, mode="clip")), labels[key])


def seeds_from(features: Table, labels: Labels, utt2spk: Mapping[str, str] | None, inputs: Inputs) -> Seeds:
    """Without speakers, each utterance is normalised by itself."""
    speakers = utt2spk or {key: key for key in labels}
    require_keys(labels, features, name_of(features, "features"))
    require_keys(labels, speakers, name_of(speakers, "utt2spk"))
    utterances = list(_labelled(features, labels, speakers, inputs))
    taps = poll_taps(np.concatenate([utterance.features for utterance in utterances]), inputs.units)
    return Seeds.fit(utterances, taps, inputs.units.columns)

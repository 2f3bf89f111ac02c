"""Features with their labels, as everything that trains on phones reads them."""

from gslpy.acoustic.frames import Examples, Frames
from gslpy.acoustic.options import ExampleOptions
from gslpy.arrays import TableSource
from gslpy.io.label_reader import LabelReader
from gslpy.io.labels import Labels
from gslpy.io.options import FramingOptions
from gslpy.io.tables import Keys, Speakers, chosen_rows
from gslpy.io.units import Units, with_frame_shift


def read_examples(
    features: TableSource,
    labels: TableSource,
    utt2spk: Speakers,
    options: ExampleOptions,
    units: Units,
    utterances: Keys = None,
) -> tuple[Examples, Labels]:
    """All of `features` count for the speakers' means and variances. Only `utterances` need labels."""
    frames = Frames.open(features, utt2spk, kind=options.feature_kind)
    framing = with_frame_shift(FramingOptions(frame_shift=options.frame_shift), features)
    known = LabelReader(options, units, framing, [features, utt2spk]).read(
        labels, chosen_rows(frames.rows, utterances, frames.name)
    )
    return Examples(frames, known), known

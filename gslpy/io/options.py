"""Options that say how to read posteriors and labels. Importing this module loads no heavy library."""

from dataclasses import dataclass

from gslpy.options import Options, option

SAMPLE_RATE = 16_000
FRAME_SHIFT = 0.01  # seconds, of gslpy's own features and of any that do not say
FRAME_LENGTH = 0.025
SHORTEST_PHONE = 0.03
INPUT_TYPES = ("probs", "logprobs", "logits", "loglikes")
TIMED_FORMS = ("ctm", "textgrid")
LABEL_FORMS = ("ali", "ids", *TIMED_FORMS)
VECTOR_FORMS = ("frames", "segments")
SCORING_MODES = ("strict", "all", "present")
UNIT_KINDS = ("phones", "states", "ctc", "classes")
SETTING_FILES = ("frame_shift", "units")  # in which a data directory says what its rows are
_INPUT = "What the input is"


@dataclass(frozen=True)
class FramingOptions(Options):
    heading = _INPUT

    frame_subsampling_factor: int = option(
        1, "Feature or label frames to one posterior row; 3 for chain models.", low=1, high=16
    )
    length_tolerance: int = option(2, "Frames by which two lengths of one utterance may differ.", low=0)
    frame_shift: float | None = option(
        None,
        "Seconds from one row to the next: the data directory's frame_shift, or 0.01, times the subsampling factor.",
        low=0.001,
        high=1,
    )

    @property
    def shift(self) -> float:
        return self.frame_shift or round(FRAME_SHIFT * self.frame_subsampling_factor, 6)


@dataclass(frozen=True)
class LabelOptions(Options):
    heading = _INPUT

    phones: str | None = option(
        None, "Kaldi's phones.txt. Labels are then phone ids, a CTM or a folder of label files.", file=True
    )
    tier: str | None = option(None, "The TextGrid tier that holds the labels.")


@dataclass(frozen=True)
class UnitOptions(Options):
    heading = _INPUT

    units: str | None = option(
        None,
        "What the columns are: phones, tied HMM states, CTC tokens, or other classes. By default it comes from the "
        "model, the tables or the data directory, or else is decided from the posteriors and logged.",
        choices=UNIT_KINDS,
    )
    pdf_map: str | None = option(None, "Lines of 'pdf phone', for columns that are tied states.", file=True)
    tokens: str | None = option(None, "A CTC model's symbol table: tokens.txt or vocab.json.", file=True)


@dataclass(frozen=True)
class InputOptions(Options):
    heading = _INPUT

    input_type: str | None = option(
        None, "What the rows hold. Probabilities and their logarithms are recognised.", choices=INPUT_TYPES
    )
    columns: int | None = option(None, "The width of a sparse Posterior archive.", low=1)
    first_index: int | None = option(
        None,
        "A Posterior archive's index for the first column: 1 for post-to-phone-post's phone ids. By default 0, "
        "or 1 if the phones are named and 0 is never used.",
        low=0,
        high=1,
    )


@dataclass(frozen=True)
class ReadingOptions(FramingOptions, LabelOptions, InputOptions, UnitOptions):
    """All that a command on posteriors may be told about them."""


@dataclass(frozen=True)
class FoldingOptions(Options):
    heading = "What is scored"

    phone_map: str | None = option(
        None, "Lines of 'phone class' to score by. Without it, TIMIT's phones are merged into 39.", file=True
    )
    fold: str = option(
        "sum", "Where phones are merged: sum each class's columns, or map the best column.", choices=("sum", "best")
    )

"""Options of corpus preparation. Importing this module loads no heavy library."""

from dataclasses import dataclass

from gslpy.options import Options, option


@dataclass(frozen=True)
class CorpusOptions(Options):
    layout: str = option(
        "kaldi-data",
        "What kind of corpus this is.",
        choices=("timit-sample", "timit", "kaldi-data", "synthetic", "tones", "synthetic-tones"),
    )
    corpus: str | None = option(None, "The corpus's folder. It is only read.")
    split: str = option("paper", "The split of the full TIMIT.", choices=("paper", "kaldi"))
    tier: str | None = option(None, "The TextGrid tier that holds the labels.")

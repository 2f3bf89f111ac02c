"""Options of corpus preparation. Importing this module loads no heavy library."""

from dataclasses import dataclass

from gslpy.io.options import LabelOptions
from gslpy.options import Options, option, same_as

PUBLISHED = "an4", "speechocean"


@dataclass(frozen=True)
class CorpusOptions(Options):
    layout: str = option(
        "kaldi-data",
        "What kind of corpus this is.",
        choices=("timit-sample", "timit", "kaldi-data", "synthetic", "tones", "synthetic-tones"),
    )
    corpus: str | None = option(None, "The corpus's folder. It is only read.", file=True)
    split: str = option("paper", "The split of the full TIMIT.", choices=("paper", "kaldi"))
    tier: str | None = same_as(LabelOptions, "tier")

    def idle(self) -> dict[str, str]:
        return {} if self.layout == "timit" else {"split": "the full TIMIT"}

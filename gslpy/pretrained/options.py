"""Options of `adapt` and `transcribe`. Importing this module loads no heavy library."""

from dataclasses import dataclass

from gslpy.acoustic.options import FeatureOptions
from gslpy.options import Options, option, same_as

POLL_OPTIONS = "strength", "neighbors", "vote_weight", "seed_vote_weight"  # those of smoothing that they take


@dataclass(frozen=True)
class HearingOptions(Options):
    channel: int | None = same_as(FeatureOptions, "channel")
    precision: str | None = option(
        None,
        "Of the network's products. By default bfloat16 on a processor that has instructions for it, else float32.",
        choices=("float32", "bfloat16"),
    )

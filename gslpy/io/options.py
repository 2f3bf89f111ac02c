"""Options of frame matching. Importing this module loads no heavy library."""

from dataclasses import dataclass

from gslpy.options import Options, option


@dataclass(frozen=True)
class FramingOptions(Options):
    frame_subsampling_factor: int = option(
        1, "Feature or label frames to one posterior row; 3 for chain models.", low=1, high=16
    )
    length_tolerance: int = option(2, "Frames by which two lengths of one utterance may differ.", low=0)

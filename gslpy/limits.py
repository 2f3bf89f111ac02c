"""The largest inputs accepted. Each is checked before the memory is claimed."""

from gslpy.errors import InputError

MAX_COLUMNS = 65_536
MAX_FRAMES = 2_000_000  # in one utterance: five and a half hours
MAX_VALUES = 2**29  # in one utterance: 2 GiB of float32
MAX_EDGES = 100_000_000  # in one graph
MAX_LOOP = 1024  # columns of a phone HMM, whose cost a frame is their square
MAX_TRELLIS = 2**29  # frames times HMM states, in one utterance
MAX_TRANSCRIBED = 20  # hours of speech that give seeds

_SPLIT = "cut the recording into shorter utterances with a `segments` file"


def check_shape(frames: int, columns: int) -> None:
    if frames < 0 or columns < 0:
        raise InputError(f"the header claims a size of {frames} x {columns}: the file is damaged")
    if columns > MAX_COLUMNS:
        raise InputError(
            f"{columns:,} columns exceed the limit of {MAX_COLUMNS:,}; "
            "unless the file is damaged or transposed, map the columns to fewer classes"
        )
    if frames > MAX_FRAMES or frames * columns > MAX_VALUES:
        raise InputError(
            f"{frames:,} x {columns:,} values exceed the limit of {MAX_FRAMES:,} frames and "
            f"{MAX_VALUES:,} values an utterance; unless the file is damaged, {_SPLIT}"
        )


def check_edges(edges: int) -> None:
    if edges > MAX_EDGES:
        raise InputError(
            f"the graph would exceed the limit of {MAX_EDGES:,} edges; lower --radius, or give a small --neighbors"
        )


def check_loop(columns: int) -> None:
    if columns > MAX_LOOP:
        raise InputError(
            f"{columns:,} columns exceed a phone HMM's limit of {MAX_LOOP:,}; "
            "if they are tied states, give --units states and leave time to your decoder"
        )


def check_trellis(frames: int, states: int) -> None:
    if frames * states > MAX_TRELLIS:
        raise InputError(f"{frames:,} frames by {states:,} HMM states exceed the limit of {MAX_TRELLIS:,}; {_SPLIT}")


def check_transcribed(seconds: float) -> None:
    if seconds > 3600 * MAX_TRANSCRIBED:
        raise InputError(
            f"the transcribed speech exceeds the limit of {MAX_TRANSCRIBED:g} hours; "
            "give a part of it, with as many speakers as you can"
        )

"""Writing timed labels, as a CTM or as TextGrids."""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from gslpy.io.folders import OutputFolder
from gslpy.io.intervals import Interval, read_ctm, read_tiers
from gslpy.io.phones import SILENCE
from gslpy.io.streams import open_output, write_text

Timed = Iterable[tuple[str, Sequence[Interval]]]


def ctm_lines(items: Timed) -> Iterator[bytes]:
    for key, intervals in items:
        for start, end, label in intervals:
            line = f"{key} 1 {start:.4f} {round(end, 4) - round(start, 4):.4f} {'_'.join(label.split()) or SILENCE}\n"
            yield line.encode(errors="surrogateescape")


def write_ctm(name: str | Path, items: Timed) -> None:
    with open_output(name) as stream:
        stream.writelines(ctm_lines(items))


def _between_centres(ends: Sequence[float]) -> bool:
    """Format 1 put boundaries midway between the frames' centres, and ended where the last window does."""
    tenths = [round(end * 10_000, 3) for end in ends]  # of a millisecond
    return tenths == [100] or (tenths[-1] % 100 == 50 and all(time % 50 == 25 for time in tenths[:-1]))


def is_format1_output(path: Path) -> bool:
    """Whether a CTM or a TextGrid is one that the first release decoded or smoothed."""
    if path.suffix == ".ctm":
        timed = [intervals for channels in read_ctm(path).values() for intervals in channels.values()]
        return bool(timed) and all(_between_centres([i.end for i in intervals]) for intervals in timed)
    tiers = read_tiers(path)
    if [tier[:2] for tier in tiers] != [("IntervalTier", "phones")] or not tiers[0].entries:
        return False
    return _between_centres([end for _, end, _ in tiers[0].entries])


def is_written_ctm(path: Path) -> bool:
    """Whether a CTM is laid out just as `ctm_lines` has it, with four decimals, which no aligner writes."""
    return bool(re.fullmatch(rb"(\S+ 1 \d+\.\d{4} \d+\.\d{4} \S*\n)+", path.read_bytes()))


def textgrid_name(key: str) -> str:
    return key.replace("%", "%25").replace("/", "%2F") + ".TextGrid"


def textgrid_folder(path: Path) -> OutputFolder:
    return OutputFolder(path, is_format1_output)


def write_textgrids(path: Path, items: Timed, whole: bool = True, tier: str = "phones") -> None:
    """One TextGrid an utterance, with one tier. None appears until all are made.

    If they are the `whole` result, and not one job's share, an earlier run's others are removed.
    """
    from praatio import textgrid

    names = []
    with tempfile.TemporaryDirectory(prefix="gslpy-") as scratch:
        for number, (key, intervals) in enumerate(items):
            intervals = intervals or [Interval(0, 0.01, "")]  # Praat cannot open a grid of no length
            grid = textgrid.Textgrid()
            grid.addTier(textgrid.IntervalTier(tier, intervals, 0, intervals[-1].end))
            grid.save(f"{scratch}/{number}", format="long_textgrid", includeBlankSpaces=True)
            names.append(textgrid_name(key))
        earlier = [file.name for file in path.glob("*.TextGrid")] if whole else []
        with textgrid_folder(path).writing(dict.fromkeys(names), earlier):
            for number, name in enumerate(names):
                write_text(path / name, Path(scratch, str(number)).read_text("utf-8"))

"""A job: one call, with the files that it reads and writes."""

import json
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gslpy.io.options import SETTING_FILES
from gslpy.io.specifiers import Source, parse_specifier
from gslpy.io.streams import is_pipe
from gslpy.jobs.calls import Call, finished_marker

if TYPE_CHECKING:
    from gslpy.jobs.data_dirs import DataDirOutput


def _inputs_in(value: Any) -> Iterator[Path | Source]:
    if isinstance(value, Path | Source):
        yield value
    elif isinstance(value, list | tuple):
        yield from (found for item in value for found in _inputs_in(item))


def _behind(source: Path | Source) -> str:
    """The file or pipe that a specifier names."""
    specifier = parse_specifier(source)
    return str(specifier.scp or specifier.ark)


def _plain(value: Any) -> Any:
    """With absolute paths, so that a job is the same from any working directory."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, Path) or (isinstance(value, Source) and os.path.exists(value)):
        return str(Path(value).absolute())
    return str(value) if isinstance(value, Source) else value


@dataclass(frozen=True)
class Job:
    function: str  # one of `calls.VERSIONS`
    arguments: dict[str, Any]  # each Path and each Source among them is an input
    output: Path  # the file or folder whose name its log has
    speakers: Path | None = None  # an utt2spk, if the job can be split by speaker
    reads: tuple[Path, ...] = ()  # the inputs, where an argument is a folder of which only some files count
    writes: tuple[Path, ...] = ()  # the outputs, where `output` is such a folder
    data_dir: DataDirOutput | None = None  # what `output` becomes the feats.scp of
    threads: int = 1  # the least that it needs to run at full speed
    light: bool = False  # too quick to be worth another process
    implied: bool = False  # whether the user named only the folder that `output` is in
    step: str = ""  # a short name
    words: tuple[str, ...] = ()  # what followed `gslpy step`

    @property
    def call(self) -> Call:
        given = {name: value for name, value in sorted(self.arguments.items()) if value is not None}
        return Call(self.function, {name: _plain(value) for name, value in (given | {"out": self.out}).items()})

    @property
    def out(self) -> Path:
        """What the function is told to write."""
        return self.output

    @property
    def has_pipe(self) -> bool:
        """Nobody can tell what a pipe will give, so such a job is always done again."""
        return any(is_pipe(name) or name == "-" for name in map(_behind, _inputs_in(list(self.arguments.values()))))

    @property
    def inputs(self) -> list[Path]:
        named = [Path(_behind(source)) for source in _inputs_in(list(self.arguments.values()))]
        # A value that is no file, and is not named like one, is a pipe, a model hub's name or `uniform`.
        paths = [path for path in named if os.path.exists(path) or path.suffix in (".scp", ".ark", ".npz", ".ctm")]
        paths = [path for path in paths if not (self.reads and os.path.isdir(path))] + list(self.reads)
        tables = [path for path in paths if path.name in ("feats.scp", "utt2spk")]
        paths += filter(os.path.exists, (table.with_name(name) for table in tables for name in SETTING_FILES))
        return list(dict.fromkeys(path.absolute() for path in paths))

    @property
    def outputs(self) -> list[Path]:
        return [path.absolute() for path in self.writes or (self.output,)]

    def beside_log(self, suffix: str) -> Path:
        """Its log is `log/OUTPUT.log`, and its other files differ in their suffix."""
        return self.output.absolute().parent / "log" / f"{self.output.absolute().name}{suffix}"

    @property
    def log(self) -> Path:
        return self.beside_log(".log")

    @property
    def header(self) -> str:
        """The first lines of its log: the job as a command, and as Python."""
        return f"# gslpy step {shlex.join(self.words)}\n# {self.call}\n"

    def has_finished(self) -> bool:
        """A launcher's own status cannot be trusted."""
        return finished_marker(self.log).exists() and self.output.exists()

    def described_by(self, digest: Callable[[Path], str]) -> list[Any]:
        """Its arguments, with a digest of each input in place of its name."""

        def described(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [described(item) for item in value]
            named = isinstance(value, Path | Source) and os.path.exists(_behind(value))
            return digest(Path(_behind(value))) if named else value

        settings = [digest(path) for path in self.inputs if path.name in SETTING_FILES]
        return [
            settings,
            *((name, described(value)) for name, value in sorted(self.arguments.items()) if value is not None),
        ]

    def write_call(self) -> Path:
        path = self.beside_log(".json")
        path.write_text(json.dumps(self.call._asdict(), indent=1) + "\n")
        return path

    def shard(self, number: int, count: int) -> Job:
        return replace(
            self,
            arguments=self.arguments | {"shard": f"{number}/{count}"},
            output=self.output.with_name(f"{self.output.stem}.{number}{self.output.suffix}"),
            speakers=None,
            data_dir=None,
        )

    def gather(self, shards: Sequence[Job]) -> None:
        from gslpy.io.tables import combine_tables

        combine_tables([shard.output for shard in shards], out=self.output)

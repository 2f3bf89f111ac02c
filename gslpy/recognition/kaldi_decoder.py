"""Words from Kaldi's own decoder, which reads smoothed log likelihoods through a pipe."""

import logging
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from gslpy.arrays import Array
from gslpy.errors import InputError, first_few
from gslpy.io.archive import Archive
from gslpy.io.streams import spool, widen
from gslpy.io.text import read_text
from gslpy.io.writer import write_records
from gslpy.options import flag
from gslpy.recognition.options import LatticeOptions

_NO_KALDI = "Kaldi's programs are not on PATH; get them with: micromamba create -p .kaldi -c conda-forge 'kaldi=*=cpu*'"
# Of the decoder's acoustic scale: votes should keep the rivals that the best path drops.
_VOTING_SCALE = 0.55

log = logging.getLogger(__name__)


def _complaint(messages: IO[bytes]) -> str:
    messages.seek(0)
    text = messages.read().decode(errors="replace")
    return " ".join((re.findall(r"(?m)^ERROR[^ ]* (?:\(\S*\) )?(.*)", text) or text.splitlines()[-1:])[:1])


@contextmanager
def _pipeline(commands: Sequence[Sequence[object]], output: IO[bytes]) -> Iterator[IO[bytes]]:
    """Run programs that are joined by pipes, with no shell. The block writes to the first, and the last to `output`."""
    if not all(shutil.which(str(command[0])) for command in commands):
        raise InputError(_NO_KALDI)
    with ExitStack() as stack:
        running: list[tuple[subprocess.Popen[bytes], IO[bytes]]] = []
        for command in commands:
            source = running[-1][0].stdout if running else None
            target = output if command is commands[-1] else subprocess.PIPE
            messages = stack.enter_context(spool())
            words = list(map(str, command))
            process = subprocess.Popen(words, stdin=source or subprocess.PIPE, stdout=target, stderr=messages)
            stack.callback(process.wait)
            stack.callback(process.kill)  # if the block fails, nothing may take what it wrote for the whole
            running.append((process, messages))
            if source:
                source.close()
        first = running[0][0].stdin
        assert first is not None
        widen(first)
        try:
            with suppress(BrokenPipeError):  # the program's own message says more
                yield first
        finally:
            with suppress(BrokenPipeError):
                first.close()
        failed = [(command[0], *run) for command, run in zip(commands, running) if run[0].wait()]
        for name, process, messages in sorted(failed, key=lambda failure: failure[1].returncode == -13)[:1]:
            raise InputError(f"{name} failed with status {process.returncode}: {_complaint(messages)}")


def _output_of(*commands: Sequence[object]) -> IO[bytes]:
    """A temporary file."""
    output = spool()
    with _pipeline(commands, output):
        pass
    return output


class Decoder(NamedTuple):
    graph: Path
    words: dict[int, str]
    model: Path
    pdfs: int
    options: LatticeOptions

    @staticmethod
    def files_of(folder: Path) -> tuple[Path, Path, Path]:
        """The graph, its words and its transition model, which may be in the parent, as in Kaldi."""
        models = folder / "final.mdl", folder.absolute().parent / "final.mdl", folder.resolve().parent / "final.mdl"
        return folder / "HCLG.fst", folder / "words.txt", next(filter(Path.is_file, models), models[0])

    @classmethod
    def open(cls, folder: Path, options: LatticeOptions) -> Decoder:
        graph, symbols, model = files = [path.absolute() for path in cls.files_of(folder)]
        if missing := [path.name for path in files if not path.is_file()]:
            raise InputError(f"{folder}: a graph's folder needs {first_few(missing)} (final.mdl may be in its parent)")
        with _output_of(["hmm-info", model]) as described:
            pdfs = int(re.findall(r"number of pdfs (\d+)", read_text(described.name))[0])
        # Not `read_lines`, since a word may be any sign at all.
        entries = [line.split() for line in read_text(symbols).split("\n") if line.strip()]
        if odd := [entry for entry in entries if len(entry) != 2 or not entry[1].isdecimal()]:
            raise InputError(f"{symbols}: expected 'word id', found {' '.join(odd[0])[:80]!r}")
        return cls(graph, {int(number): word for word, number in entries}, model, pdfs, options)

    def decode(self, loglikes: Iterable[tuple[str, Array]], lattices: IO[bytes]) -> dict[str, str]:
        """Write lattices, and return each best path. An utterance through which there is no path has neither."""
        names = "acoustic_scale", "beam", "lattice_beam", "max_active", "min_active"
        flags = [f"{flag(name)}={getattr(self.options, name)}" for name in names]
        with spool() as paths:
            files = self.model, self.graph, "ark:-", "ark:-", f"ark,t:{paths.name}"
            commands: list[list[object]] = [["latgen-faster-mapped", *flags, "--allow-partial=true", *files]]
            if self.options.post_decode_acwt != 1:
                commands.append(
                    ["lattice-scale", f"--acoustic-scale={self.options.post_decode_acwt}", "ark:-", "ark:-"]
                )
            with _pipeline(commands, lattices) as stream:
                write_records(stream, loglikes)
            found = [line.split() for line in paths.read().decode(errors="surrogateescape").splitlines()]
        if unknown := {int(number) for _, *numbers in found for number in numbers} - self.words.keys():
            raise InputError(f"{self.graph}: word {min(unknown)} is not in the words.txt beside it")
        return {key: " ".join(self.words[int(number)] for number in numbers) for key, *numbers in found}

    @contextmanager
    def votes(self, loglikes: Iterable[tuple[str, Array]]) -> Iterator[Archive | None]:
        """Decode, for each frame's posterior over pdfs in the lattices. None if there are no lattices."""
        scale = _VOTING_SCALE * self.options.acoustic_scale / self.options.post_decode_acwt
        with spool() as lattices:
            self.decode(loglikes, lattices)
            to_post = "lattice-to-post", f"--acoustic-scale={scale}", f"ark:{lattices.name}", "ark:-"
            posteriors = _output_of(to_post, ["post-to-pdf-post", self.model, "ark:-", "ark:-"])
        with posteriors:
            yield Archive(posteriors.name) if Path(posteriors.name).stat().st_size else None

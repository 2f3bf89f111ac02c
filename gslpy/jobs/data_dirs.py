"""A step's OUT as a data directory: DATA's tables, with the step's results as its feats.scp."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from gslpy.errors import InputError, first_few
from gslpy.io.datadir import LABEL_SOURCES, read_data_dir, spk2utt_of, table_file, tables_of
from gslpy.io.streams import open_output
from gslpy.io.text import read_table, read_utt2spk

# The steps that can write one. Each keeps its results as NAME.ark and NAME.scp.
TABLE_STEPS = ("features", "subset", "forward", "smooth", "landmarks", "track", "accent-rule")
_TABLES = ("utt2spk", "wav.scp", "segments", "text", "reco2file_and_channel", "utt2channel", "spk2gender", "stm", "glm")
_COPIED = (*_TABLES, *LABEL_SOURCES, "frame_shift")


def _content(path: Path) -> bytes | None:
    return path.read_bytes() if path.is_file() else None


class DataDirOutput(NamedTuple):
    folder: Path
    data: Path
    settings: Mapping[str, object]  # one-word files, such as frame_shift
    tidy: bool = False  # whether to sort the tables, and make their paths work from anywhere

    @property
    def script(self) -> Path:
        return self.folder / "feats.scp"

    def check(self, inputs: Iterable[Path]) -> None:
        """It replaces the folder's tables, so they must be a step's own, and none of this step's inputs."""
        read = {self.data.resolve(), *(path.parent.resolve() for path in inputs if path.name == "feats.scp")}
        if self.folder.resolve() in read:
            raise InputError(f"{self.folder}: the output would replace the input's feats.scp; choose another directory")
        if any(any(self.folder.glob(f"log/{name}.*scp.log")) for name in TABLE_STEPS):
            return
        taken = [name for name in _COPIED if _content(self.folder / name) not in (None, _content(self.data / name))]
        if taken := taken + ["feats.scp"] * self.script.exists():
            raise InputError(f"{self.folder}: a step did not make its {first_few(taken)}; choose another directory")

    def write(self, results: Path) -> None:
        """Only what differs is written, and feats.scp last."""
        tables: dict[str, Mapping[str, object]] = {"spk2utt": spk2utt_of(read_utt2spk(self.data / "utt2spk"))}
        files = {name: _content(self.data / name) for name in _COPIED}
        files["units"] = None
        if self.tidy:
            tables |= tables_of(read_data_dir(self.data))
        files |= {name: f"{value}\n".encode() for name, value in self.settings.items() if value}
        tables["feats.scp"] = read_table(results)
        files |= {name: table_file(table) for name, table in tables.items()}
        for name, content in files.items():
            path = self.folder / name
            if (self.data / name).is_dir():
                if not os.path.lexists(path):
                    path.symlink_to((self.data / name).absolute())
            elif content != _content(path):
                path.unlink(missing_ok=True)  # it may be a link to the input's own file
                if content is not None:
                    with open_output(path) as stream:
                        stream.write(content)

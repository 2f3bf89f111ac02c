"""Writing into a folder. gslpy replaces only the files that it made there and that nobody has edited since.

A hidden file lists them. Format 1 kept no list, so its files are known by their look.
"""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from gslpy.errors import InputError, first_few
from gslpy.io.protection import refuse_input, unnoted
from gslpy.io.streams import open_output, write_text

LOCK = ".gslpy.lock"  # marks an experiment folder, and keeps two runs out of it
EXPERIMENT_FOLDERS = ("data", "features", "manifests", "align")
_LIST = ".gslpy-files.json"
_BEING_WRITTEN = ""

Look = Callable[[Path], bool]  # whether a file that is not listed may be replaced all the same


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def in_experiment(path: Path) -> bool:
    """The recipe has checked that these folders are its own."""
    path = path.absolute()
    return any(part.name in EXPERIMENT_FOLDERS and (part.parent / LOCK).exists() for part in (path, *path.parents))


class OutputFolder:
    def __init__(self, path: Path, look: Look = lambda path: False):
        if os.path.lexists(path) and not path.is_dir():
            raise InputError(f"{path}: is a file; name a folder to write")
        self.path = path
        self._look = unnoted(look)
        self._all_own = in_experiment(path)
        self._listed = self._read_list()

    def _read_list(self) -> dict[str, str]:
        with suppress(OSError, ValueError, TypeError):
            return dict(json.loads((self.path / _LIST).read_bytes()))
        return {}

    def owns(self, name: str) -> bool:
        file = self.path / name
        if not file.is_file():
            return False
        if name in self._listed:
            return self._all_own or self._listed[name] in (_BEING_WRITTEN, _digest(file))
        with suppress(InputError):
            return self._all_own or self._look(file)
        return False

    def check(self, names: Collection[str]) -> None:
        if taken := [name for name in names if os.path.lexists(self.path / name) and not self.owns(name)]:
            raise InputError(
                f"{self.path}: {len(taken)} file(s) would be replaced that gslpy did not make, or that were edited "
                f"since: {first_few(taken)}; choose another folder"
            )
        for name in names:
            refuse_input(self.path / name)

    def _record(self, digests: Mapping[str, str]) -> None:
        self._listed = {
            name: d for name, d in (self._read_list() | dict(digests)).items() if not d or (self.path / name).exists()
        }
        if self._listed:
            write_text(self.path / _LIST, json.dumps(self._listed, indent=1) + "\n")
        else:
            (self.path / _LIST).unlink(missing_ok=True)

    @contextmanager
    def writing(self, names: Collection[str], stale: Collection[str] = ()) -> Iterator[None]:
        """The block writes `names`. Those of `stale` that are an earlier run's are then removed."""
        self.check(names)
        lingering = [name for name in stale if name not in names and self.owns(name)]
        self._record(dict.fromkeys(names, _BEING_WRITTEN))
        try:
            yield
            for name in lingering:
                (self.path / name).unlink()
        finally:
            self._record({name: _digest(self.path / name) if (self.path / name).is_file() else "-" for name in names})


def write_files(folder: Path, files: Mapping[str, bytes | None], look: Look, stale: Collection[str] = ()) -> None:
    """A file without content must not be there. One that holds the same already is left alone."""

    def differs(name: str) -> bool:
        return files[name] != ((folder / name).read_bytes() if (folder / name).is_file() else None)

    changed = [name for name in files if differs(name)]
    with OutputFolder(folder, look).writing(changed, [name for name in stale if name not in files]):
        for name in changed:
            if (content := files[name]) is None:
                (folder / name).unlink()
            else:
                with open_output(folder / name) as stream:
                    stream.write(content)

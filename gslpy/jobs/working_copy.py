"""A copy of the recipe's scripts, from the wheel or from a checkout."""

import shlex
import sysconfig
from pathlib import Path

from gslpy.errors import InputError, first_few
from gslpy.io.datadir import visible_files
from gslpy.io.streams import write_text

_PARTS = ("run.sh", "path.sh", "cmd.sh", "recipes", "local", "steps")


def write_working_copy(directory: str | Path) -> None:
    """A file that is there already, with other content, stops it: that may be somebody's own recipe."""
    directory = Path(directory)
    package = Path(__file__).parents[1]
    source = package / "recipe" if (package / "recipe").is_dir() else package.parent
    files = [file for part in _PARTS for file in visible_files(source / part) or [source / part]]
    texts = {directory / file.relative_to(source): file.read_text("utf-8") for file in files if file.suffix != ".pyc"}
    # The copy finds this installation even when its environment is not activated.
    scripts = shlex.quote(sysconfig.get_path("scripts"))
    texts[directory / "path.sh"] += f'command -v gslpy >/dev/null || export PATH="$PATH":{scripts}\n'
    if taken := [path for path, text in texts.items() if path.exists() and path.read_bytes() != text.encode()]:
        raise InputError(f"{len(taken)} file(s) would be overwritten: {first_few(taken)}; choose an empty folder")
    for path, text in texts.items():
        write_text(path, text)
        if text.startswith("#!"):
            path.chmod(path.stat().st_mode | 0o111)

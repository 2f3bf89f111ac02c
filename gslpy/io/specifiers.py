"""Kaldi's table specifiers, such as `scp:feats.scp` and `ark,scp:a.ark,a.scp`."""

import re
from pathlib import Path
from typing import NamedTuple

from gslpy.errors import InputError

_FLAGS = {"ark", "scp", "t", "b", "s", "ns", "cs", "ncs", "o", "no", "p", "np", "f", "nf", "bg"}


class Source(str):
    """An argument that names an input: a path, a specifier or a pipe. A step watches the file behind it."""


class Specifier(NamedTuple):
    ark: str | None
    scp: str | None
    text: bool = False
    permissive: bool = False
    implied: bool = False  # whether only the script file was named, and not the archive beside it
    sorted: bool = False


def parse_specifier(specifier: str | Path, writing: bool = False) -> Specifier:
    """A bare path is an archive, or a script file if it ends in `.scp` (written with its `.ark` beside it)."""
    name = str(specifier)
    match = None if isinstance(specifier, Path) else re.fullmatch(r"([a-z, ]+):(.*)", name, re.DOTALL)
    flags = {flag.strip() for flag in match[1].split(",")} if match else set()
    if match is None or not flags & {"ark", "scp"}:
        if not name.endswith(".scp") or name.startswith("|"):
            return Specifier(name, None)
        return Specifier(name[:-3] + "ark" if writing else None, name, implied=writing)
    target = match[2].strip()
    text = "t" in flags
    if flags - _FLAGS or not target:
        raise InputError(f"{name}: not a Kaldi specifier; write for example ark:FILE or scp:FILE")
    if not flags >= {"ark", "scp"}:
        files = (target if "ark" in flags else None), (target if "scp" in flags else None)
        return Specifier(*files, text, "p" in flags, sorted="s" in flags)
    ark, _, scp = target.partition(",")
    if not writing or not scp or ark == scp:
        raise InputError(f"{name}: ark,scp is for output and needs two files, as in ark,scp:a.ark,a.scp")
    return Specifier(ark, scp, text)

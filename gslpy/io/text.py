"""The one reader of text that people edit: Kaldi's tables, label files and option files."""

import contextlib
import csv
import logging
import math
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gslpy.errors import InputError, Problems
from gslpy.io.specifiers import parse_specifier
from gslpy.io.streams import open_input


def decode(data: bytes) -> str:
    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").disabled = True  # bytes that are no text are reported by whoever reads them
    return UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def read_text(source: str | Path) -> str:
    with open_input(source) as stream:
        text = decode(stream.read())
    if "\0" in text:
        raise InputError(f"{source}: expected text, but the file is binary")
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "")


class Line(NamedTuple):
    place: str  # "file:line", for messages
    text: str

    def fields(self, layout: str, low: int, high: int | None = None) -> list[str]:
        fields = self.text.split()
        if not low <= len(fields) <= (high or low):
            raise InputError(f"{self.place}: expected '{layout}', found {self.text[:80]!r}")
        return fields

    def number(self, field: str) -> float:
        """A finite number. Fields never hold thousands, so a comma is a decimal mark."""
        try:
            value = float(field.replace(",", "."))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{self.place}: {field[:40]!r} is not a number")
        return value

    def integer(self, field: str) -> int:
        value = self.number(field)
        if not value.is_integer() or "," in field:
            raise InputError(f"{self.place}: {field!r} is not a whole number")
        return int(value)

    def index_in(self, field: str) -> int:
        if (value := self.integer(field)) < 0:
            raise InputError(f"{self.place}: {field!r} cannot be negative")
        return value


def _separates(mark: str, lines: list[str]) -> bool:
    """Whether `mark` parts the cells. Keys may hold a comma too, but then white space follows them."""
    firsts = [line.split(None, 1)[0] for line in lines]
    alone = (first == line or first.endswith(mark) for first, line in zip(firsts, lines))
    return all(mark in first for first in firsts) and any(alone)


def read_lines(source: str | Path, data: str | None = None) -> Iterator[Line]:
    """The lines that hold something, with a spreadsheet's cells joined by spaces.

    Comments are left out, but for those that match `data`: a phone may be called `#`.
    """
    lines = [(n, line.strip()) for n, line in enumerate(read_text(source).split("\n"), 1)]
    lines = [(n, line) for n, line in lines if line.strip(',;"\t ')]
    lines = [(n, line) for n, line in lines if not line.startswith(("# ", ";;")) or (data and re.fullmatch(data, line))]
    delimiter = next((mark for mark in ";," if _separates(mark, [line for _, line in lines])), "\t")
    for number, line in lines:
        if delimiter in line or line.startswith('"'):
            with contextlib.suppress(csv.Error):  # then the quotes are a shell command's, not a spreadsheet's
                line = " ".join(cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, strict=True)))
        if line := line.strip():
            yield Line(f"{source}:{number}", line)


class KeyTable(dict[str, str]):
    """A Kaldi table: the rest of each line, by its first word."""

    name: str


def read_table(
    source: str | Path, words: int | None = None, problems: Problems | None = None, empty: bool = False
) -> KeyTable:
    """Read `key value` lines. With `words`, each value must have exactly that many. With `empty`, it may have none."""
    found = Problems() if problems is None else problems
    table = KeyTable()
    table.name = str(source)
    for line in read_lines(source):
        key, *rest = line.text.split(None, 1)
        if not (rest or empty) or (words and len(rest[0].split()) != words):
            found.append(f"{line.place}: expected a key and {words or 'its'} value(s), found {line.text!r}")
        elif key in table:
            found.append(f"{line.place}: duplicate key {key}")
        else:
            table[key] = "".join(rest)
    if problems is None:
        found.raise_first()
    return table


def read_utt2spk(source: str | Path) -> KeyTable:
    """Kaldi's tools take this file as `ark:utt2spk` or `ark,s,cs:utt2spk`, so such spellings work too."""
    specifier = parse_specifier(source)
    return read_table(str(specifier.scp or specifier.ark), 1)


def read_config(source: str | Path) -> dict[str, str]:
    """Options as `--name=value`, `--name value` or `name=value` lines. Nothing is evaluated."""
    values = {}
    for line in read_lines(source):
        if line.text.startswith("#"):
            continue
        match = re.fullmatch(r"(?:--)?([\w-]+)(?:\s*=\s*|\s+)(.*)", line.text)
        try:
            words = shlex.split(re.sub(r"(^|\s)#.*", "", match[2]).replace("\\", "\\\\")) if match else None
        except ValueError:
            words = None
        if match is None or words is None:
            raise InputError(f"{line.place}: expected 'name=value', found {line.text!r}")
        values[match[1].replace("-", "_")] = " ".join(words)
    return values

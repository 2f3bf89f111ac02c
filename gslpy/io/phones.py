"""Phone sets: symbol tables, the spellings that mean the same phone, and TIMIT's folding."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gslpy.arrays import Array
from gslpy.errors import InputError, first_few, located
from gslpy.io.streams import write_text
from gslpy.io.text import read_lines

UNSCORED = -1
UNSCORED_NAME = "<unscored>"
SILENCE = "sil"
_SILENCES = (SILENCE, "h#", "sp", "pau", "<sil>", "")
_UNKNOWN_SPEECH = "spn"
_BLANKS = ("<blk>", "<blank>", "<pad>", "<b>", "<ctc_blank>")

TIMIT_48 = tuple(
    "aa ae ah ao aw ax ay b ch cl d dh dx eh el en epi er ey f g hh ih ix iy jh k l m n ng ow oy p r s sh "  # noqa: SIM905
    "sil t th uh uw v vcl w y z zh".split()
)
_TO_48 = {
    "ax-h": "ax",
    "axr": "er",
    "em": "m",
    "eng": "ng",
    "hv": "hh",
    "nx": "n",
    "ux": "uw",
    **dict.fromkeys(("bcl", "dcl", "gcl"), "vcl"),
    **dict.fromkeys(("pcl", "tcl", "kcl"), "cl"),
    **dict.fromkeys(("h#", "pau"), SILENCE),
}
_TO_39 = {
    "ao": "aa",
    "ax": "ah",
    "ix": "ih",
    "el": "l",
    "en": "n",
    "zh": "sh",
    **dict.fromkeys(("cl", "vcl", "epi"), SILENCE),
}
_ARPABET = {*TIMIT_48, *_TO_48, "q"}


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _without_position(name: str) -> str:
    return re.sub(r"(?<=.)_[BEISbeis]$", "", name)


def plain_name(name: str) -> str:
    """Lower case, without Kaldi's position suffix or a stress digit. Any pause is `sil`."""
    name = re.sub(r"(?<=[a-z])[012]$", "", _without_position(name).lower())
    return SILENCE if name in _SILENCES else name


class PhoneSet:
    """The names of the posteriors' columns."""

    def __init__(self, names: Sequence[str]):
        self.names = tuple(map(_composed, names))
        self.first_id = 0 if self.names and self.names[0].lower() in _BLANKS else 1  # as the first column has
        self._columns = {name: column for column, name in reversed(list(enumerate(self.names)))}
        lower = {name.lower(): column for name, column in self._columns.items()}
        self.silence = next((lower[name] for name in _SILENCES if name in lower), UNSCORED)
        self._by_id = {} if any(map(str.isdigit, lower)) else {str(n + self.first_id): n for n in range(len(names))}
        # In an alphabet of both cases, such as SAMPA, `S` is not `s`.
        speech = "".join(
            _without_position(name) for name in self.names if plain_name(name) not in (SILENCE, _UNKNOWN_SPEECH)
        )
        self._caseless = lower if speech in (speech.lower(), speech.upper()) else {}
        closures = {"cl", "vcl", "tcl", "dcl", "kcl"}
        self.is_timit = (
            lower.keys() <= _ARPABET | {_UNKNOWN_SPEECH} and "ix" in lower and not closures.isdisjoint(lower)
        )

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def from_labels(cls, labels: Iterable[str]) -> PhoneSet:
        """The sorted classes of some training labels. Only ARPAbet loses its case and stress."""
        names = {_without_position(_composed(name)) for name in labels}
        names = {name for name in names if name != UNSCORED_NAME and name.lower() != _UNKNOWN_SPEECH}
        if all(name.isdigit() for name in names):
            return cls(sorted(names, key=int))
        plain = {plain_name(name) for name in names}
        if plain <= _ARPABET and len({name.lower() for name in names}) == len(names):
            return cls(sorted(plain - {"q"} if cls(sorted(plain)).is_timit else plain))
        return cls(sorted({SILENCE if name.lower() in _SILENCES else name for name in names}))

    @classmethod
    def read(cls, path: str | Path) -> PhoneSet:
        """Kaldi's `phones.txt`: column j is phone j + 1. `<eps>` and `#0`, `#1`... are not phones.

        In a CTC model's table, which starts with its blank, column j is symbol j.
        """
        ids: dict[str, int] = {}
        for line in read_lines(path, r"# +\d+"):
            name, number = line.fields("phone id", 2)
            if _composed(name) in ids:
                raise InputError(f"{line.place}: duplicate key {name}")
            if name != "<eps>" and not re.fullmatch(r"#\d+", name):
                ids[_composed(name)] = line.integer(number)
        phones = cls(sorted(ids, key=ids.__getitem__))
        if not ids or sorted(ids.values()) != list(range(phones.first_id, len(ids) + phones.first_id)):
            raise InputError(f"{path}: phones must be numbered 1, 2, 3... without gaps; 0 is <eps>, or a CTC blank")
        return phones

    def write(self, path: Path) -> None:
        write_text(path, "".join(f"{name} {i}\n" for i, name in enumerate(("<eps>",) * self.first_id + self.names)))

    def _find(self, name: str) -> int | None:
        name = _composed(name)
        bare = _without_position(name)
        for table, spelling in (
            (self._columns, name),
            (self._columns, bare),
            (self._caseless, name.lower()),
            (self._caseless, bare.lower()),
            (self._caseless, plain_name(name)),
            (self._caseless if self.is_timit else {}, _TO_48.get(plain_name(name), "")),
            (self._by_id, name),
        ):
            if spelling in table:
                return table[spelling]
        if plain_name(name) == _UNKNOWN_SPEECH:
            return next((n for n, own in enumerate(self.names) if own.lower() == _UNKNOWN_SPEECH), UNSCORED)
        if name == UNSCORED_NAME or (self.is_timit and plain_name(name) == "q"):
            return UNSCORED
        return self.silence if plain_name(name) == SILENCE else None

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def same_as(self, column: int) -> int:
        """The one column that stands for all of its name."""
        return UNSCORED if column == UNSCORED else self._columns[self.names[column]]

    def columns(self, names: Sequence[str]) -> Array:
        found = {name: self._find(name) for name in dict.fromkeys(names)}
        if unknown := [repr(name) for name, column in found.items() if column is None]:
            raise InputError(f"phone(s) not in the phone set: {first_few(unknown, 10)}")
        return np.array([found[name] for name in names], np.int32)

    def folding(self, mapping: Mapping[str, str] | None = None) -> tuple[Array, tuple[str, ...]]:
        """The scored class of each column, and those classes' names.

        Without `mapping`, TIMIT's phones fold to 39 and any others stay as they are.
        """
        if mapping is None and self.is_timit:
            to_48 = {name: _TO_48.get(name.lower(), name.lower()) for name in self.names}
            mapping = {name: "" if to == "q" else _TO_39.get(to, to) for name, to in to_48.items()}
        folded = [(mapping or {}).get(name, name) for name in self.names]
        classes = tuple(name for name in dict.fromkeys(folded) if name)
        index = {name: number for number, name in enumerate(classes)}
        return np.array([index.get(name, UNSCORED) for name in folded]), classes

    def read_map(self, path: str | Path) -> dict[str, str]:
        """`phone class` lines. A phone alone on its line is not scored; one not listed stays as it is.

        In Kaldi's phones.60-48-39.map, both of the first two columns are phones, and the set need not have them all.
        """
        lines = list(read_lines(path, r"# +\S+" if "#" in self._columns else None))
        rows = [line.fields("phone class", 1, 3) for line in lines]
        general = any(len(row) == 3 for row in rows)
        mapping: dict[str, str] = {}
        for line, row in zip(lines, rows):
            scored = _composed(row[-1]) if len(row) > 1 else ""
            for phone in row[:-1] or row:
                if (column := self._find(phone)) is None and not general:
                    raise InputError(f"{line.place}: {phone!r} is not in the phone set")
                if column is None or column == UNSCORED:
                    continue
                if mapping.setdefault(self.names[column], scored) != scored:
                    raise InputError(f"{line.place}: {phone!r} is mapped twice")
        if not mapping:
            raise InputError(f"{path}: the phone map is empty")
        return mapping


def read_pdf_map(path: str | Path, phones: PhoneSet | None) -> tuple[Array, PhoneSet]:
    """`pdf phone...` lines, as the phone column of each pdf. With `phones`, a phone may be given by its id.

    Phones that differ in their position in the word share pdfs, and so may those that differ in stress. They count
    as one: in the set that is returned, they have the same name.
    """
    said: dict[str, list[str]] = {}
    for line in read_lines(path):
        pdf, *names = line.fields("pdf phone", 2, 999)
        said.setdefault(pdf, []).extend(names)
    if not said or said.keys() != set(map(str, range(len(said)))):
        raise InputError(f"{path}: expected a 'pdf phone' line for each pdf 0, 1, 2...")
    symbols = phones or PhoneSet.from_labels(name for names in said.values() for name in names)
    for plain in (_without_position, plain_name):
        merged = PhoneSet(list(map(plain, symbols.names)))
        with located(path):
            columns = [
                {merged.same_as(column) for column in _columns_in(symbols, merged, said[str(pdf)])}
                for pdf in range(len(said))
            ]
        if all(len(own) == 1 for own in columns):
            return np.array([own.pop() for own in columns], np.int32), merged
    shared = next(pdf for pdf, own in enumerate(columns) if len(own) > 1)
    raise InputError(f"{path}: pdf {shared} belongs to several phones: {first_few(said[str(shared)])}")


def _columns_in(symbols: PhoneSet, merged: PhoneSet, names: list[str]) -> list[int]:
    """A name may be spelled as either set has it."""
    return [int((symbols if symbols.has(name) else merged).columns([name])[0]) for name in names]

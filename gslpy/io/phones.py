"""Phone sets: symbol tables, the spellings that mean the same phone, and TIMIT's folding."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from gslpy.arrays import Array
from gslpy.errors import InputError, first_few
from gslpy.io.streams import write_text
from gslpy.io.text import Line, read_lines, read_table

UNSCORED = -1
SILENCE = "sil"
_SILENCES = (SILENCE, "h#", "sp", "pau", "<sil>", "spn", "")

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


def _without_position(name: str) -> str:
    return re.sub(r"(?<=.)_[BEISbeis]$", "", name)


def plain_name(name: str) -> str:
    """Lower case, without Kaldi's position suffix or a stress digit. Any pause is `sil`."""
    name = re.sub(r"(?<=[a-z])[012]$", "", _without_position(name).lower())
    return SILENCE if name in _SILENCES else name


class PhoneSet:
    """The names of the posteriors' columns."""

    def __init__(self, names: Sequence[str]):
        self.names = tuple(names)
        self._columns = {name: column for column, name in enumerate(self.names)}
        lower = {name.lower(): column for name, column in self._columns.items()}
        self.silence = next((lower[name] for name in _SILENCES if name in lower), UNSCORED)
        # In an alphabet of both cases, such as SAMPA, `S` is not `s`.
        speech = "".join(_without_position(name) for name in self.names if plain_name(name) != SILENCE)
        self._caseless = lower if speech in (speech.lower(), speech.upper()) else {}
        closures = {"cl", "vcl", "tcl", "dcl", "kcl"}
        self.is_timit = lower.keys() <= _ARPABET and "ix" in lower and not closures.isdisjoint(lower)

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def from_labels(cls, labels: Iterable[str]) -> "PhoneSet":
        """The sorted classes of some training labels. Only ARPAbet loses its case and stress."""
        names = {_without_position(name) for name in labels}
        if all(name.isdigit() for name in names):
            return cls(sorted(names, key=int))
        plain = {plain_name(name) for name in names}
        if plain <= _ARPABET and len({name.lower() for name in names}) == len(names):
            return cls(sorted(plain - {"q"} if cls(sorted(plain)).is_timit else plain))
        return cls(sorted({SILENCE if name.lower() in _SILENCES else name for name in names}))

    @classmethod
    def read(cls, path: str | Path) -> "PhoneSet":
        """Kaldi's `phones.txt`: column j is phone j + 1. `<eps>` and `#0`, `#1`... are not phones."""
        ids = {}
        for name, value in read_table(path, 1).items():
            number = Line(f"{path}: phone {name}", value).integer(value)
            if name != "<eps>" and not re.fullmatch(r"#\d+", name):
                ids[name] = number
        if not ids or sorted(ids.values()) != list(range(1, len(ids) + 1)):
            raise InputError(f"{path}: phones must be numbered 1, 2, 3... without gaps; 0 is <eps>")
        return cls(sorted(ids, key=ids.__getitem__))

    def write(self, path: Path) -> None:
        write_text(path, "".join(f"{name} {i}\n" for i, name in enumerate(("<eps>", *self.names))))

    def _find(self, name: str) -> int | None:
        bare = _without_position(name)
        for table, spelling in (
            (self._columns, name),
            (self._columns, bare),
            (self._caseless, name.lower()),
            (self._caseless, bare.lower()),
            (self._caseless, plain_name(name)),
            (self._caseless if self.is_timit else {}, _TO_48.get(plain_name(name), "")),
        ):
            if spelling in table:
                return table[spelling]
        if name == "<unscored>" or (self.is_timit and plain_name(name) == "q"):
            return UNSCORED
        return self.silence if plain_name(name) == SILENCE else None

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
        """`phone class` lines. A phone alone on its line is not scored; one not listed stays as it is."""
        mapping: dict[str, str] = {}
        for line in read_lines(path):
            phone, *scored = line.fields("phone class", 1, 2)
            if (column := self._find(phone)) is None:
                raise InputError(f"{line.place}: {phone!r} is not in the phone set")
            if column != UNSCORED and mapping.setdefault(self.names[column], "".join(scored)) != "".join(scored):
                raise InputError(f"{line.place}: {phone!r} is mapped twice")
        if not mapping:
            raise InputError(f"{path}: the phone map is empty")
        return mapping


def read_pdf_map(path: str | Path, phones: PhoneSet | None) -> tuple[Array, PhoneSet]:
    """`pdf phone` lines, as the phone column of each pdf. With `phones`, a phone may be given by its id."""
    table = read_table(path, 1)
    if table.keys() != set(map(str, range(len(table)))):
        raise InputError(f"{path}: expected one 'pdf phone' line for each pdf 0, 1, 2...")
    names = [table[str(pdf)] for pdf in range(len(table))]
    if phones is None:
        phones = PhoneSet.from_labels(names)
    else:
        by_id = {str(column + 1): name for column, name in enumerate(phones.names)}
        names = [name if name in phones.names else by_id.get(name, name) for name in names]
    return phones.columns(names), phones

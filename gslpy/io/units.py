"""What the columns of posteriors are. Every choice that depends on that reads it from `Units`."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from gslpy.arrays import Array, name_of
from gslpy.errors import InputError
from gslpy.io.options import FRAME_SHIFT, SHORTEST_PHONE, UNIT_KINDS, FoldingOptions, FramingOptions, ReadingOptions
from gslpy.io.phones import PhoneSet, read_pdf_map
from gslpy.io.specifiers import parse_specifier
from gslpy.io.text import Line, read_lines
from gslpy.io.token_tables import read_tokens
from gslpy.io.tokens import Tokens
from gslpy.limits import check_loop
from gslpy.scoring.frames import Folding
from gslpy.sequence.phone_loop import STATES


@dataclass(frozen=True, eq=False)
class Units:
    kind: str | None = None  # one of UNIT_KINDS; None until it is stated or decided
    columns: int = 0  # 0 until something shows it
    names: tuple[str, ...] = ()  # of the columns; for tied states, of their phones
    phone_of: Array | None = None  # for tied states: each column's place in `names`
    blank: int | None = None  # the column of CTC's blank
    frame_shift: float = FRAME_SHIFT
    stated: bool = True  # whether anything but the posteriors themselves gave the kind

    @classmethod
    def named(cls, phones: str | Path | None, pdf_map: str | Path | None = None) -> Units:
        """What a symbol table and a map from pdfs to phones say."""
        symbols = PhoneSet.read(phones) if phones else None
        if pdf_map:
            phone_of, symbols = read_pdf_map(pdf_map, symbols)
            return cls("states", len(phone_of), symbols.names, phone_of)
        if symbols and not symbols.first_id:
            return cls("ctc", len(symbols), symbols.names, blank=0)
        return cls(columns=len(symbols), names=symbols.names) if symbols else cls()

    @cached_property
    def tokens(self) -> Tokens:
        if self.kind != "ctc" or not self.names or self.blank is None:
            raise InputError("words need a CTC model's symbol table: give --tokens")
        return Tokens(self.names, self.blank)

    @property
    def models_time(self) -> bool:
        """Whether gslpy may. Tied states have their own decoder for that, and a CTC token may be one frame."""
        return self.kind in ("phones", "classes")

    @property
    def hmm_states(self) -> int:
        """States a phone: as many frames as the shortest phone has."""
        return int(np.clip(SHORTEST_PHONE / self.frame_shift + 1e-6, 1, STATES))

    def require_decodable(self) -> None:
        if not self.models_time:
            raise InputError(
                f"gslpy decodes phones, but these units are {self.kind} (--units says otherwise); "
                "for tied states, write --output-type loglikes and use Kaldi's decoder"
            )
        check_loop(self.columns)

    def frames_in(self, seconds: float) -> int:
        return int(seconds / self.frame_shift + 1e-6)

    @property
    def first_id(self) -> int:
        """The symbol table's number for the first of `names`."""
        return 0 if self.kind == "ctc" and self.names else PhoneSet(self.names).first_id

    @property
    def sparse_first(self) -> int:
        """The index that Kaldi would give the first column in a Posterior archive: phones have ids, and pdfs do not."""
        return self.first_id if self.names and self.phone_of is None else 0

    def by_phone(self) -> Folding:
        return Folding.identity(self.columns) if self.phone_of is None else Folding(self.phone_of, self.names)

    def folding(self, options: FoldingOptions) -> Folding:
        """The classes that are scored."""
        if not self.names:
            if options.phone_map:
                raise InputError("--phone-map needs --phones")
            return self.by_phone()
        phones = PhoneSet(self.names)
        classes, names = phones.folding(phones.read_map(options.phone_map) if options.phone_map else None)
        return Folding(classes if self.phone_of is None else np.append(classes, -1)[self.phone_of], names, options.fold)


def data_dir_of(source: object) -> Path | None:
    """The data directory whose feats.scp or utt2spk `source` names, if it does."""
    specifier = parse_specifier(name_of(source, ""))
    path = Path(str(specifier.scp or specifier.ark))
    return path.parent.resolve() if path.name in ("feats.scp", "utt2spk") and path.is_file() else None


def _setting(directory: Path | None, name: str) -> Line | None:
    """The value in a one-word file of a data directory."""
    if directory is None or not (directory / name).is_file():
        return None
    lines = list(read_lines(directory / name))
    if len(lines) != 1:
        raise InputError(f"{directory / name}: expected one value, found {len(lines)} lines")
    return lines[0]


def _frame_shift_in(directory: Path | None) -> float | None:
    if (line := _setting(directory, "frame_shift")) is None:
        return None
    try:
        return FramingOptions(frame_shift=line.number(line.text)).frame_shift
    except InputError:
        raise InputError(f"{line.place}: expected seconds, such as 0.01, found {line.text[:40]!r}") from None


def with_frame_shift[F: FramingOptions](
    options: F, posteriors: object, features: object = None, utt2spk: object = None, otherwise: float | None = None
) -> F:
    """`options` with the frame shift of `posteriors`, from the data directories that the sources lie in."""
    if options.frame_shift:
        return options
    own = data_dir_of(posteriors)
    beside = next((folder for folder in map(data_dir_of, (features, utt2spk)) if folder not in (None, own)), None)
    stated = _frame_shift_in(own)
    of_features = _frame_shift_in(beside)
    # Kaldi copies frame_shift along with a data directory, so one that equals the features' is not the posteriors' own.
    if stated and stated != (of_features or FRAME_SHIFT):
        return replace(options, frame_shift=stated)
    if otherwise and not stated and not of_features:
        return replace(options, frame_shift=otherwise)
    return replace(options, frame_shift=round((of_features or FRAME_SHIFT) * options.frame_subsampling_factor, 6))


def stated_units(options: ReadingOptions, posteriors: object, model: Units | None = None) -> Units:
    """What the options, the model, the tables and the data directory say, in that order."""
    model = model or Units()
    if options.tokens:
        if options.phones or options.pdf_map or options.units not in (None, "ctc"):
            raise InputError("--tokens says that the units are ctc; drop --phones, --pdf-map and any other --units")
        return Units("ctc", model.columns, read_tokens(options.tokens), frame_shift=options.shift)
    tables = Units.named(options.phones, options.pdf_map)
    if tables.columns and model.columns not in (0, tables.columns):
        raise InputError(f"--phones or --pdf-map names {tables.columns} columns, but the model is for {model.columns}")
    if tables.names != model.names and sorted(tables.names) == sorted(model.names):
        raise InputError(f"{options.phones}: the phones are in another order than those that the model was tuned on")
    kind = options.units or model.kind or tables.kind
    if kind is None and (line := _setting(data_dir_of(posteriors), "units")):
        kind = line.text.lower()
        if kind not in UNIT_KINDS:
            raise InputError(f"{line.place}: expected one of {', '.join(UNIT_KINDS)}, found {line.text[:40]!r}")
    blank = (tables if tables.kind == "ctc" else model).blank if kind == "ctc" else None
    return replace(tables if tables.columns else model, kind=kind, blank=blank, frame_shift=options.shift)

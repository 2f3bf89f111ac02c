"""A CTC model's symbol table, as icefall, ESPnet, NeMo, torchaudio and transformers keep it."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gslpy.arrays import Array
from gslpy.errors import InputError, located
from gslpy.io.text import read_text
from gslpy.io.tokens import BLANK, UNKNOWN, UNUSED, is_continued, is_control

TokenTable = str | Path | Sequence[str] | Mapping[str, int]  # a file, the columns' names, or each name's column

_NUMBERED = re.compile(r'(.*?)[ \t,;]"?(\d+)"?[ \t,;]*')
_SCORED = re.compile(r"(.+)\t(-[\d.,e+-]+|0)\s*")  # SentencePiece's own .vocab
_ADDED = 2  # columns that vocab.json may lack: transformers appends <s> and </s>
_RAREST_BLANK = 0.05  # of the commonest column's mass


def _in_order(numbered: Sequence[tuple[str, int]]) -> list[str]:
    numbered = sorted(numbered, key=lambda pair: pair[1])
    for expected, (name, number) in enumerate(numbered):
        if number != expected:
            raise InputError(f"tokens must be numbered 0, 1, 2... but {name!r} has {number} where {expected} is due")
    return [name for name, _ in numbered]


def _from_object(table: object) -> list[str]:
    if isinstance(table, Mapping) and all(isinstance(number, int) for number in table.values()):
        return _in_order(list(table.items()))
    if isinstance(table, Sequence) and all(isinstance(name, str) for name in table):
        return list(table)
    raise InputError("expected each token's number, or a list of tokens; of several languages' tables, give one")


def _cell(text: str) -> str:
    """Without a spreadsheet's quotes. A cell of white space is the token for a space."""
    text = text.strip(" \t") or " "
    return text[1:-1].replace('""', '"') if len(text) > 2 and text[0] == text[-1] == '"' else text


def _from_text(text: str) -> list[str]:
    if re.match(r'\s*(\{\s*["}]|\[\s*")', text):
        try:
            return _from_object(json.loads(text))
        except json.JSONDecodeError as error:
            raise InputError(f"not valid JSON: {error}") from None
    lines = [line for line in text.split("\n") if line]
    filled = [line for line in lines if line.strip(" \t") and not re.fullmatch(r"# .*\D.*\S\s*|[,;]{2,}", line)]
    scored = [match for line in filled if (match := _SCORED.fullmatch(line))]
    if len(scored) == len(filled):
        return [match[1] for match in scored]
    numbered = [match for line in filled if (match := _NUMBERED.fullmatch(line))]
    if 2 * len(numbered) <= len(filled):
        return [_cell(line) for line in lines if line == " " or line in filled]
    if odd := [line for line in filled if not _NUMBERED.fullmatch(line) and line.strip(",;")]:
        raise InputError(f"expected 'token id', found {odd[0][:80]!r}")
    pairs = [(_cell(match[1]), int(match[2])) for match in numbered]
    return _in_order([pair for pair in pairs if not re.fullmatch(r"#\d+", pair[0])])  # icefall's lexicon symbols


def read_tokens(table: TokenTable) -> tuple[str, ...]:
    """The names in order. They may lack the blank: see `fitted`."""
    text = read_text(table) if isinstance(table, str | Path) else None
    with located("--tokens" if text is None else table):
        names = _from_object(table) if text is None else _from_text(text)
        if len(names) < 2:
            raise InputError("fewer than two tokens")
    return tuple(names)


def fitted(names: Sequence[str], mass: Array) -> tuple[tuple[str, ...], int]:
    """A name for each column, and the blank's column. `mass` is each column's total over some posteriors."""
    names = list(names)
    if len(mass) == len(names) + 2 and is_continued(names) and UNKNOWN not in names:
        names.insert(0, UNKNOWN)  # NeMo's vocab.txt leaves it out
    lacking = len(mass) - len(names)
    blanks = [n for n, name in enumerate(names) if is_control(name) or (n in (0, len(names) - 1) and name in "-_")]
    if lacking == 1 and not any(map(is_control, names)) and mass[0] > mass[-1] and 0 not in blanks:
        names, blanks = [BLANK, *names], [0]
    elif lacking == 1 or 0 <= lacking <= _ADDED * bool(blanks):
        blanks += range(len(names), len(mass))
        names += [UNUSED] * lacking
    else:
        raise InputError(f"--tokens names {len(names)} columns, but the posteriors have {len(mass)}")
    blank = max(blanks, key=mass.__getitem__, default=None)
    if blank is None or mass[blank] < _RAREST_BLANK * mass.max():
        commonest = int(np.argmax(mass))
        raise InputError(
            f"--tokens does not fit the posteriors: their blank seems to be column {commonest}, "
            f"which it calls {names[commonest]!r}"
        )
    names[blank] = BLANK if names[blank] == UNUSED else names[blank]
    return tuple(names), blank

"""From a lexicon and an ARPA model to the text files out of which Kaldi's programs compile a recogniser."""

import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from gslpy.errors import InputError, first_few
from gslpy.io.datadir import table_text
from gslpy.io.folders import OutputFolder
from gslpy.io.protection import keeps_inputs
from gslpy.io.streams import open_input, write_text
from gslpy.io.text import decode, read_lines
from gslpy.io.words import Transcripts, read_texts, words_of

LANG_FILES = (
    "lm.arpa",
    "words.txt",
    "phones.txt",
    "disambig.int",
    "topo",
    "L.txt",
    "L_disambig.txt",
    "text.int",
    "missing_words.txt",
)
_LEXICONS = ("lexicon.txt", "lexiconp.txt")
_MODELS = ("*.arpa", "*.arpa.gz")
_SILENCE, _NOISE = "sil", "spn"  # phones 1 and 2
_UNKNOWN = "<unk>"
_RESERVED = ("<eps>", "<s>", "</s>", "#0")
_PAUSE = math.log(2)  # the cost of a pause after a word, and of none

log = logging.getLogger(__name__)


class _Pronunciation(NamedTuple):
    word: str
    phones: tuple[str, ...]
    cost: float = 0.0


def _only_file(lang: Path, patterns: Iterable[str], first_will_do: bool = False) -> Path:
    found = [path for pattern in patterns for path in sorted(lang.glob(pattern)) if not path.name.startswith(".")]
    if not found or (len(found) > 1 and not first_will_do):
        raise InputError(f"{lang}: expected one file named {' or '.join(patterns)}, found {len(found)}")
    return found[0]


def _read_lexicon(path: Path) -> list[_Pronunciation]:
    """Lines of `word phone...`, with or without CMUdict's `word(2)` and a probability after the word."""
    entries = []
    for line in read_lines(path):
        word, *phones = re.sub(r"\s#\s.*", "", line.text).split()
        numbers = []
        while phones and re.fullmatch(r"\d*[.,]\d+(e-?\d+)?|1", phones[0]):
            numbers.append(line.number(phones.pop(0)))
        if not phones or any(phone.startswith("#") or phone == "<eps>" for phone in phones):
            raise InputError(f"{line.place}: expected 'word phone...', found {line.text[:80]!r}")
        if numbers and not 0 < numbers[0] <= 1:
            raise InputError(f"{line.place}: a pronunciation's probability must be above 0, and at most 1")
        spelled = tuple(phone.lower() if phone.lower() in (_SILENCE, _NOISE) else phone for phone in phones)
        if word not in _RESERVED:
            cost = math.log(1 / numbers[0]) if numbers else 0.0
            entries.append(_Pronunciation(re.sub(r"(?<=.)\(\d+\)$", "", word), spelled, cost))
    return entries


def _read_model(source: Path) -> tuple[list[str], list[str]]:
    """An ARPA model's lines, and its words."""
    with open_input(source) as stream:
        lines = decode(stream.read()).replace("\ufeff", "").splitlines()
    lines = [line.strip() for line in lines]
    if not {"\\data\\", "\\1-grams:", "\\end\\"} <= set(lines):
        raise InputError(f"{source}: expected a whole ARPA model, with \\data\\, \\1-grams: and \\end\\")
    words = []
    for line in lines[lines.index("\\1-grams:") + 1 :]:
        if line.startswith("\\"):
            break
        words += line.split()[1:2]
    return lines, [word for word in words if word not in _RESERVED]


class _Spellings:
    """Finds a word among those that are spelled otherwise only in their case or punctuation."""

    def __init__(self, words: Iterable[str]):
        self._exact = dict.fromkeys(words)
        self._plain = {" ".join(words_of(word)): word for word in sorted(self._exact, key=len, reverse=True)}

    def find(self, word: str) -> str | None:
        plain = " ".join(words_of(word))
        return word if word in self._exact else self._plain.get(plain) if plain else None


def _with_endings(entries: list[_Pronunciation]) -> list[_Pronunciation]:
    """A symbol #n ends each pronunciation that is another's too, or another's beginning. Determinisation needs it."""
    counts = Counter(entry.phones for entry in entries)
    beginnings = {phones[:length] for phones in counts for length in range(1, len(phones))}
    used: Counter[tuple[str, ...]] = Counter()
    ended = []
    for entry in entries:
        if counts[entry.phones] > 1 or entry.phones in beginnings:
            used[entry.phones] += 1
            entry = entry._replace(phones=(*entry.phones, f"#{used[entry.phones] + 1}"))
        ended.append(entry)
    return ended


def _transducer(entries: list[_Pronunciation], disambiguated: bool) -> Iterator[str]:
    """From phones to words, in OpenFst's text form. State 1 is between words, and 2 leads there through a pause."""
    yield from (f"0 {state} <eps> <eps> {_PAUSE}" for state in (1, 2))
    yield from (f"2 3 {_SILENCE} <eps>", f"3 1 {'#1' if disambiguated else '<eps>'} <eps>")
    if disambiguated:
        yield "1 1 #0 #0"  # the language model's back-off
    states = 4
    for word, phones, cost in entries:
        state = 1
        for phone in phones[:-1]:
            yield f"{state} {states} {phone} {word} {cost}"
            state, word, cost = states, "<eps>", 0.0
            states += 1
        yield from (f"{state} {after} {phones[-1]} {word} {cost + _PAUSE}" for after in (1, 2))
    yield "1"


def _topology(phones: int) -> str:
    """As in Kaldi's recipes: three states a phone, from left to right; and for pauses five, of which three mix."""
    speech = [{state: 0.75, state + 1: 0.25} for state in range(3)]
    pause = [dict.fromkeys(range(4), 0.25), *[dict.fromkeys(range(1, 5), 0.25)] * 3, {4: 0.75, 5: 0.25}]
    lines = ["<Topology>"]
    for numbers, states in ((range(3, phones + 1), speech), ((1, 2), pause)):
        lines.append(f"<TopologyEntry> <ForPhones> {' '.join(map(str, numbers))} </ForPhones>")
        for state, successors in enumerate(states):
            transitions = " ".join(f"<Transition> {target} {chance}" for target, chance in successors.items())
            lines.append(f"<State> {state} <PdfClass> {state} {transitions} </State>")
        lines.append(f"<State> {len(states)} </State> </TopologyEntry>")
    return "\n".join([*lines, "</Topology>"])


def _spoken(text: str, spellings: _Spellings) -> list[str]:
    """A transcript in the lexicon's spelling. A word that it lacks stays as `words_of` gives it."""
    words = []
    for token in text.split():
        whole = spellings.find(token)
        words += [whole] if whole else [spellings.find(part) or part for part in words_of(token)]
    return words


@keeps_inputs
def prepare_lang(lang: str | Path, transcripts: Transcripts, out: str | Path) -> dict[str, int]:
    """Write symbol tables, the lexicon as a transducer, and the transcripts as word ids, for local/kaldi/.

    `lang` holds `lexicon.txt` and an ARPA model. Returns the words of `transcripts` that the lexicon lacks, with
    their counts: they are trained as noise, and cannot be recognised.
    """
    lang, out = Path(lang), Path(out)
    lexicon = _only_file(lang, _LEXICONS, first_will_do=True)
    model = _only_file(lang, _MODELS)
    entries = _read_lexicon(lexicon)
    texts = read_texts(transcripts)
    arpa, modelled = _read_model(model)
    as_modelled = _Spellings(modelled)
    entries = [entry._replace(word=as_modelled.find(entry.word) or entry.word) for entry in entries]
    entries = sorted({entry[:2]: entry for entry in [*entries, _Pronunciation(_UNKNOWN, (_NOISE,))]}.values())
    words = dict.fromkeys(entry.word for entry in entries)
    unpronounced = [word for word in modelled if word not in words and words_of(word)]
    if not any(word in words and words_of(word) for word in modelled):
        raise InputError(f"{lexicon}: it has none of the words of {model}")
    spellings = _Spellings(words)
    spoken = {key: _spoken(text, spellings) for key, text in texts.items()}
    missing = Counter(word for said in spoken.values() for word in said if word not in words)

    phones = [
        _SILENCE,
        _NOISE,
        *sorted({phone for entry in entries for phone in entry.phones} - {_SILENCE, _NOISE}),
    ]
    ended = _with_endings(entries)
    endings = sorted({entry.phones[-1] for entry in ended if entry.phones[-1][0] == "#"} | {"#0", "#1"})
    ids = {word: number for number, word in enumerate(["<eps>", *words, "#0", "<s>", "</s>"])}
    in_ids = {key: " ".join(str(ids.get(word, ids[_UNKNOWN])) for word in said) for key, said in spoken.items()}
    files: dict[str, Iterable[str]] = {
        "lm.arpa": arpa,
        "words.txt": (f"{word} {number}" for word, number in ids.items()),
        "phones.txt": (f"{phone} {number}" for number, phone in enumerate(["<eps>", *phones, *endings])),
        "disambig.int": (str(len(phones) + 1 + number) for number in range(len(endings))),
        "topo": [_topology(len(phones))],
        "L.txt": _transducer(entries, False),
        "L_disambig.txt": _transducer(ended, True),
        "text.int": table_text(in_ids).splitlines(),
        "missing_words.txt": (f"{word} {count}" for word, count in missing.most_common()),
    }
    with OutputFolder(out).writing(LANG_FILES):
        for name, lines in files.items():
            write_text(out / name, "".join(f"{line}\n" for line in lines))
    if unpronounced:
        log.warning("%s lacks %d word(s) of %s: %s", lexicon, len(unpronounced), model.name, first_few(unpronounced))
    if missing:
        total = sum(map(len, spoken.values()))
        log.warning(
            "%s lacks %d word(s), which are %d of the transcripts' %d: %s (all are in %s)",
            *(lexicon, len(missing), missing.total(), total),
            *(first_few([word for word, _ in missing.most_common()]), out / "missing_words.txt"),
        )
    return dict(missing.most_common())

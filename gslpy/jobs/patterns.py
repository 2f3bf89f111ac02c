"""One call of a step for many folders: `--for NAME="A B"` repeats it, with A and then B in place of `{NAME}`."""

import re
from collections.abc import Sequence
from itertools import product

from gslpy.errors import InputError

_PLACE = re.compile(r"{(\w+)}")


def _split(words: Sequence[str]) -> tuple[dict[str, list[str]], list[str]]:
    """The values of each name, of which the last `--for` counts, and the other words."""
    values = {}
    others = []
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            others += [word, *remaining]
        elif word.partition("=")[0] == "--for":
            given = word.partition("=")[2] or next(remaining, "")
            if not (match := re.fullmatch(r"(\w+)=(.*)", given, re.DOTALL)):
                raise InputError(f"--for is {given!r}; give a name and its values, such as --for 'part=dev test'")
            values[match[1]] = match[2].split()
        else:
            others.append(word)
    return values, others


def expand(words: Sequence[str]) -> list[list[str]]:
    """The arguments of each call. A name that stands in none of the words repeats nothing."""
    values, others = _split(words)
    used = {name for word in others for name in _PLACE.findall(word)}
    names = [name for name in values if name in used]

    def filled(chosen: dict[str, str]) -> list[str]:
        return [_PLACE.sub(lambda place: chosen.get(place[1], place[0]), word) for word in others]

    return [filled(dict(zip(names, chosen))) for chosen in product(*(values[name] for name in names))]

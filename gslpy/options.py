"""Options are declared once, as dataclass fields. Flags and configuration keys derive from them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

from gslpy.errors import InputError


def option(
    default: Any,
    help: str,
    *,
    low: float = -math.inf,
    high: float = math.inf,
    choices: tuple[str, ...] = (),
    file: bool = False,
) -> Any:
    """A field with its help text and its range. A default of None means "set from the data".

    With `file`, the value names an input, which a step watches for changes.
    """
    return field(default=default, metadata={"help": help, "low": low, "high": high, "choices": choices, "file": file})


def same_as(options: Any, name: str) -> Any:
    """A field that another options class has declared already."""
    spec = options.__dataclass_fields__[name]
    return field(default=spec.default, metadata=spec.metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise InputError(f"{flag(name)} is {value!r}; choose from {', '.join(choices)}")


@dataclass(frozen=True)
class Options:
    """A subclass may have a `heading`, under which --help lists the fields that it declares."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = getattr(self, spec.name)
            rule = spec.metadata
            if value is None:
                continue
            if rule["choices"]:
                check_choice(spec.name, value, rule["choices"])
            if isinstance(value, int | float) and not (math.isfinite(value) and rule["low"] <= value <= rule["high"]):
                raise InputError(
                    f"{flag(spec.name)} is {value}; it must lie between {rule['low']:g} and {rule['high']:g}"
                )

    def idle(self) -> dict[str, str]:
        """The options that cannot act beside the others, and what each is for."""
        return {}


def names_of(*classes: type[Options]) -> list[str]:
    return list(dict.fromkeys(spec.name for options in classes for spec in fields(options)))


def given_for(keywords: Mapping[str, Any], *classes: type[Options]) -> dict[str, Any]:
    """The keywords that set a field of `classes`. None counts as not set."""
    return {name: keywords[name] for name in names_of(*classes) if keywords.get(name) is not None}


def refuse_idle(idle: Mapping[str, str], keywords: Mapping[str, Any], options: type[Options]) -> None:
    """An option that cannot act is an error, unless it only repeats the default."""
    for spec in fields(options):
        if spec.name in idle and keywords.get(spec.name) not in (None, spec.default):
            raise InputError(f"{flag(spec.name)} would do nothing here: it is for {idle[spec.name]}")


def updated[T: Options](base: T, keywords: Mapping[str, Any]) -> T:
    """`base` with the fields that `keywords` set."""
    options = replace(base, **given_for(keywords, type(base)))
    refuse_idle(options.idle(), keywords, type(base))
    return options


def refuse_unknown(keywords: Mapping[str, Any], *classes: type[Options]) -> None:
    known = names_of(*classes)
    if unknown := [name for name in keywords if name not in known]:
        raise InputError(f"unknown option(s): {', '.join(unknown)}")


def parsed[T: Options](options: type[T], keywords: Mapping[str, Any]) -> T:
    """For a function whose keywords all belong to one class."""
    refuse_unknown(keywords, options)
    return updated(options(), keywords)

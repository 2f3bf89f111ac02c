"""Options are declared once, as dataclass fields. Flags and configuration keys derive from them."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar

from gslpy.errors import InputError


def option(
    default: Any, help: str, *, low: float = -math.inf, high: float = math.inf, choices: tuple[str, ...] = ()
) -> Any:
    """A field with its help text and its range. A default of None means "set from the data"."""
    return field(default=default, metadata={"help": help, "low": low, "high": high, "choices": choices})


def same_as(options: Any, name: str) -> Any:
    """A field that another options class has declared already."""
    spec = options.__dataclass_fields__[name]
    return field(default=spec.default, metadata=spec.metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for spec in fields(self):
            value, rule = getattr(self, spec.name), spec.metadata
            if value is None:
                continue
            if rule["choices"] and value not in rule["choices"]:
                raise InputError(f"{flag(spec.name)} is {value!r}; choose from {', '.join(rule['choices'])}")
            if isinstance(value, int | float) and not (math.isfinite(value) and rule["low"] <= value <= rule["high"]):
                raise InputError(
                    f"{flag(spec.name)} is {value}; it must lie between {rule['low']:g} and {rule['high']:g}"
                )


T = TypeVar("T", bound=Options)


def take_options(base: T, given: dict[str, Any]) -> T:
    """`base` with the fields that `given` sets. They are removed from `given`; None counts as not set."""
    values = {spec.name: given.pop(spec.name, None) for spec in fields(base)}
    return replace(base, **{name: value for name, value in values.items() if value is not None})

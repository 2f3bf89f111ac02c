"""The errors that users can act on."""

from collections.abc import Collection, Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice


class InputError(ValueError):
    """Bad or ambiguous input. The command line prints the message without a traceback."""


class JobError(RuntimeError):
    """A recipe job failed. The message names its log."""


def first_few(items: Collection[object], count: int = 5) -> str:
    shown = ", ".join(str(item) for item in islice(items, count))
    return shown + (", ..." if len(items) > count else "")


def require_keys(keys: Iterable[str], present: Container[str], source: str) -> None:
    if missing := [key for key in keys if key not in present]:
        raise InputError(f"{source}: {len(missing)} utterance(s) missing: {first_few(missing)}")


@contextmanager
def located(source: object, key: str | None = None) -> Iterator[None]:
    """Put the file and the utterance in front of any `InputError` raised inside."""
    try:
        yield
    except InputError as error:
        place = f"{source}" if key is None else f"{source}: utterance {key}"
        raise InputError(f"{place}: {error}") from None


class Problems(list[str]):
    """Faults gathered so that all of them can be shown at once."""

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except (InputError, OSError) as error:
            self.append(str(error))

    def raise_first(self) -> None:
        if self:
            more = f" ({len(self) - 1} more: `gslpy validate` lists them)" if len(self) > 1 else ""
            raise InputError(self[0] + more)

"""The failures that a user is shown as a message, without a traceback, and the wording that messages share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """A file, option or argument is wrong. The command exits with 2."""


class RunError(RuntimeError):
    """The input was acceptable, but the work could not be done. The command exits with 1."""


@contextmanager
def naming(what: object) -> Iterator[None]:
    """Says what an InputError is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{what}: {error}") from None


@contextmanager
def reading(failure: str, advice: str = "") -> Iterator[None]:
    """Libraries raise dozens of types on a damaged file. Each becomes an InputError that begins with `failure`."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0].rstrip(".")
        raise InputError(f"{failure}: {cause}. {advice}".strip()) from None


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.__cause__) if error.__cause__ else error


def suggest(word: object, known: Iterable[str]) -> str:
    """A sentence that points from a wrong name to the nearest right one, or lists them all."""
    names = list(known)
    nearest = get_close_matches(str(word).lower(), names, n=1)
    return f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."


def require_format(version: object, oldest: int, newest: int, what: object) -> None:
    if version not in range(oldest, newest + 1):
        unreleased = version in range(oldest)
        remedy = (
            "no released tabmixer wrote it, so it cannot be opened" if unreleased else "upgrade tabmixer to open it"
        )
        raise InputError(f"{what} has format {version}; {remedy}")


def listed(names: Sequence[str], most: int = 12) -> str:
    """For a message, with the middle of a long list left out."""
    if len(names) <= most:
        return ", ".join(map(repr, names))
    return f"{listed(names[: most // 2])}, ({len(names) - most:,} more), {listed(names[-most // 2 :])}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

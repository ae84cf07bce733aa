"""The exceptions that callers need to catch."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)

_KEPT = r"`[^`]*`|(?<!\w)'[^']*'|\"[^\"]*\""  # shell commands, and the user's own text
_FLAG = re.compile(
    rf"{_KEPT}|(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)"
    r"(?: (?P<number>-?\d(?:[\d.e+,-]*\d)?)\b| (?P<word>[a-z][\w-]*))?"
)
_CHOICES = re.compile(r"random|user|time|last|solved|learned|cuda|cpu|\w+-first|cp\d+|(utf|latin)-\d+")


class RecsysError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the remedy.

    Write options in it as flags, and shell commands in backticks. Python's users read keywords instead.
    """

    field: str | None = None
    """The part of a request that is at fault, if one is."""

    def __str__(self) -> str:
        return spelled(super().__str__())


class DivergedError(RecsysError):
    """Training reached a loss that is not finite. A search can skip such settings and go on."""


class RefusedError(RecsysError):
    """A model was trained, but failed a check, so it was not made the current version."""


@contextmanager
def about(field: str) -> Iterator[None]:
    """Lays any complaint in the block to this field of a request."""
    try:
        yield
    except RecsysError as error:
        error.field = error.field or field
        raise


def spelled(text: str) -> str:
    """Outside the command line, `--scale 1,5` becomes `scale=(1, 5)`, and `--no-time` `time=False`."""
    return text if ON_COMMAND_LINE.get() else _FLAG.sub(_as_keyword, text)


def _as_keyword(flag: re.Match[str]) -> str:
    if not flag["name"]:
        return flag[0]
    name, number, word = flag["name"].replace("-", "_"), flag["number"], flag["word"]
    if number:
        return f"{name}=({number.replace(',', ', ')})" if "," in number else f"{name}={number}"
    if word and _CHOICES.fullmatch(word):
        return f"{name}={word!r}"
    keyword = f"{name[3:]}=False" if name.startswith("no_") else name
    return f"{keyword} {word}" if word else keyword

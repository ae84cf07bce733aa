"""A mistyped keyword gets a `RecsysError` that names the right one."""

import inspect
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import wraps
from typing import ParamSpec, TypeVar

from recsys.errors import RecsysError

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# What other libraries call the same things.
_OTHER_WORDS = {"genre": "tag", "genres": "tags", "lr": "learning_rate", "random_state": "seed"}
_OTHER_WORDS |= dict.fromkeys(("k", "top_k", "limit", "count"), "n")
_OTHER_WORDS |= dict.fromkeys(("factors", "n_factors", "embedding_size"), "dim")


def suggestion(name: str, allowed: Collection[str]) -> str:
    """The end of a sentence that names the closest keyword, if one is close."""
    close = get_close_matches(_OTHER_WORDS.get(name, name), allowed, n=1)
    return f"; did you mean {close[0]}?" if close else ""


def check_keywords(given: Iterable[str], allowed: Collection[str]) -> None:
    for name in given:
        if name not in allowed:
            hint = suggestion(name, allowed) or "."
            raise RecsysError(f"there is no keyword {name}{hint} The keywords are: {', '.join(allowed)}")


def checked(*further: str) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Checks a function's keywords. `further` are those that it takes through `**`."""

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        parameters = inspect.signature(function).parameters.values()
        allowed = [*(p.name for p in parameters if p.kind != p.VAR_KEYWORD and p.name != "self"), *further]

        @wraps(function)
        def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
            check_keywords(keywords, allowed)
            return function(*arguments, **keywords)

        return call

    return decorate

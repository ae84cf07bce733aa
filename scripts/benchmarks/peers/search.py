"""A peer's small search on validation rows, and its fit time."""

from collections.abc import Callable
from functools import cache
from pkgutil import resolve_name
from typing import Any

import pandas as pd

from ..measuring import Split, ndcg_at_10, rmse, timed

Settings = dict[str, Any]
SHORTER = {"myfm_probit:fit": {"iterations": 50}}  # while searching, since a whole fit is slow


def tuned(
    method: str, train: pd.DataFrame, test: pd.DataFrame, start: Settings, ladders: dict[str, list[Any]]
) -> tuple[Any, str]:
    """The method's ratings or lists for the test rows, and the settings that a tenth of `train` chose.

    One setting at a time moves a rung up or down its ladder, until no move helps.
    """
    fit, (inner, validation) = _method(method), Split.at_random(train, 0.1)

    @cache
    def error(**settings: Any) -> float:
        answers = fit(inner, **settings | SHORTER.get(method, {}))(validation)
        return -ndcg_at_10(answers, validation) if isinstance(answers, dict) else rmse(answers, validation)

    best, previous = start, None
    while best != previous:
        previous = best
        for name, ladder in ladders.items():
            rung = ladder.index(best[name])
            nearby = [best | {name: value} for value in ladder[max(rung - 1, 0) : rung + 2]]
            best = min([best, *nearby], key=lambda settings: error(**settings))
    ends = {name for name, rungs in ladders.items() if len(rungs) > 2 and best[name] not in rungs[1:-1]}
    chosen = ", ".join(f"{name} {value}{' (edge)' * (name in ends)}" for name, value in best.items())
    return fit(train, **best)(test), chosen


def fit_seconds(method: str, train: pd.DataFrame, settings: Settings, rounds: int) -> float:
    fit = _method(method)
    return timed(lambda: fit(train, **settings), rounds)[1]


def _method(name: str) -> Callable[..., Callable[[pd.DataFrame], Any]]:
    """Each is a function of the training rows and settings, which returns a function of the test rows."""
    fit: Callable[..., Any] = resolve_name(f"{__package__}.{name}")
    return fit

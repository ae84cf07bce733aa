"""A search, then the final model."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import tomli_w

from recsys.config import Config
from recsys.data.dataset import Source
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError
from recsys.recommender import Recommender
from recsys.reports.findings import Search, Strategy
from recsys.reports.search import search_report
from recsys.runs.folder import check_destination
from recsys.selection.search import Budget, Searcher
from recsys.selection.study import open_study, study_name
from recsys.store.database import database_url
from recsys.training.job import prepare
from recsys.training.pipeline import conclude

DEFAULT_TRIALS = 30
STUDY_FILE, CONFIG_FILE = "recsys-study.sqlite", "config.toml"


@dataclass(frozen=True)
class Tuning:
    model: Recommender
    search: Search
    version: Path | None
    """The saved version's folder, which also holds the report and the `--config` file."""


def tune(
    data: Source,
    out: str | os.PathLike[str] | None = None,
    *,
    trials: int | None = None,
    timeout: float | None = None,
    strategy: Strategy = "random",
    folds: int | None = None,
    study: str | None = None,
    **options: Any,
) -> Tuning:
    """Searches the options that are not given, trains the winner on all non-test rows, and saves it to `out`.

    The search ends once the study holds `trials` trials, or after `timeout` seconds. `study` is a SQLite
    path or a PostgreSQL URL; by default the study is kept in `out`. Other options are those of `train`.
    """
    if strategy not in get_args(Strategy):
        raise RecsysError(f"the strategy must be random or ramp, not {strategy!r}")
    for name, limit in {"trials": trials, "timeout": timeout}.items():
        if limit is not None and not 0 < limit < math.inf:
            raise RecsysError(f"{name} must be a number above 0")
    if out is not None:
        check_destination(out)
        study = study or str(Path(out, STUDY_FILE))
    url = database_url(study) if study else None

    job = prepare(data, **options)
    searcher = Searcher(
        job, strategy, folds, Budget(trials or (None if timeout else DEFAULT_TRIALS), timeout)
    )
    with open_study(url, study_name(job, strategy, folds)) as opened:
        search = searcher.run(opened)

    winner = searcher.winner(search.best)
    model = conclude(job, searcher.experiment, winner)
    if out is None:
        return Tuning(model, search, None)
    files = search_report(search, model.record) | {CONFIG_FILE: _config_file(winner.config, options)}
    return Tuning(model, search, model.save(out, files))


def _config_file(config: Config, given: dict[str, Any]) -> str:
    """With it, `recsys train` on the same data gives the same model."""
    reading = {name: given[name] for name in ReadOptions.model_fields if given.get(name) is not None}
    paths = {name: given.get(name) for name in ("test", "items", "users")}
    files = {name: os.fspath(path) for name, path in paths.items() if isinstance(path, str | os.PathLike)}
    dropping = {"drop_seen": True} if given.get("drop_seen") and "test" in files else {}
    return tomli_w.dumps(config.options() | reading | files | dropping)

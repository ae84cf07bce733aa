"""A search, then the final model."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from recsys.data.dataset import Source
from recsys.errors import RecsysError
from recsys.recommender import Recommender
from recsys.releases.release import Release, prepare_release, release
from recsys.releases.rules import Rules
from recsys.reports.commands import Setup
from recsys.reports.findings import Search, Strategy
from recsys.reports.search import search_report
from recsys.selection.search import Budget, Searcher
from recsys.selection.study import open_study, study_name
from recsys.store import database_url
from recsys.training.job import prepare
from recsys.training.pipeline import conclude

DEFAULT_TRIALS = 30
STUDY_FILE = "recsys-study.sqlite"


@dataclass(frozen=True)
class Tuning:
    model: Recommender
    search: Search
    release: Release | None

    @property
    def version(self) -> Path | None:
        """The saved version's folder, which also holds the report and the `--config` file."""
        return self.release.folder if self.release else None


def tune(data: Source, out: str | os.PathLike[str] | None = None, **options: Any) -> Tuning:
    """Searches the options that are not given, trains the best on all non-test rows, and saves it to `out`.

    The search ends once the study holds `trials` trials, or after `timeout` seconds. `strategy` is "random"
    or "ramp", and `folds` scores each trial by that many. `study` is a SQLite path or a PostgreSQL URL; by
    default the study is kept in `out`. The other options, and the guards of a release, are those of `train`.
    """
    tuning = search_and_release(data, out, **options)
    if tuning.release:
        tuning.release.require()
    return tuning


def search_and_release(
    data: Source,
    out: str | os.PathLike[str] | None,
    *,
    trials: int | None = None,
    timeout: float | None = None,
    strategy: Strategy = "random",
    folds: int | None = None,
    study: str | None = None,
    **options: Any,
) -> Tuning:
    """As `tune`, but a refused model is a result, not an error."""
    if strategy not in get_args(Strategy):
        raise RecsysError(f"the strategy must be random or ramp, not {strategy!r}")
    for name, limit in {"trials": trials, "timeout": timeout}.items():
        if limit is not None and not 0 < limit < math.inf:
            raise RecsysError(f"{name} must be a number above 0")
    rules = Rules.taken_from(options)
    if out is None and rules != Rules():
        raise RecsysError("the options of a release need a run folder: give --out")
    if out is not None:
        study = study or str(Path(out, STUDY_FILE))
    url = database_url(study) if study else None

    job = prepare(data, **options) if out is None else prepare_release(data, out, rules, **options)
    budget = Budget(trials or (None if timeout else DEFAULT_TRIALS), timeout)
    searcher = Searcher(job, strategy, folds, budget)
    with open_study(url, study_name(job, strategy, folds)) as opened:
        search = searcher.run(opened, Setup.of(job, data, options))

    model = Recommender(conclude(job, searcher.experiment, searcher.winner(search.best)))
    if out is None:
        return Tuning(model, search, None)
    return Tuning(model, search, release(model, job, out, rules, search_report(search, model.record)))

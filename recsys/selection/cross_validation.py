"""K-fold cross-validation of one set of options."""

import logging
from collections.abc import Callable
from statistics import fmean, stdev
from typing import Any

import numpy as np

from recsys.data.dataset import Source
from recsys.data.splits import Index, k_folds
from recsys.errors import RecsysError
from recsys.evaluation.held_out import evaluate
from recsys.evaluation.ranking import ListTest
from recsys.metrics import RankingScores, Scores
from recsys.reports.findings import CrossValidation, Errors
from recsys.state.snapshot import Snapshot
from recsys.training.experiment import Experiment
from recsys.training.job import Job, prepare

log = logging.getLogger(__name__)


def cross_validate(data: Source, *, folds: int = 4, **options: Any) -> CrossValidation:
    """Scores each fold of the non-test rows after training on the others. Options are those of `train`."""
    job = prepare(data, **options)
    if job.config.fit_test:
        raise RecsysError("--fit-test does not apply: cv saves no model")
    scores: list[Any] = []
    for number, (rest, held_out) in enumerate(random_folds(job, folds), start=1):
        scores.append(_score_fold(job, rest, held_out))
        log.info("Fold %d of %d is done", number, folds)
    summary = RankingScores if job.scale is None else Errors

    def over_folds(statistic: Callable[[list[float]], float]) -> Any:
        return summary(
            **{name: statistic([getattr(s, name) for s in scores]) for name in summary.model_fields}
        )

    return CrossValidation(folds=scores, mean=over_folds(fmean), std=over_folds(stdev))


def random_folds(job: Job, folds: int) -> list[tuple[Index, Index]]:
    """Each fold's training and held-out positions in `job.known`."""
    if job.config.split != "random":
        log.info(
            "Folds are drawn at random; --split %s picks only the test and validation rows", job.config.split
        )
    parts, rated = k_folds(len(job.known), folds, job.config.seed), job.known.rated
    if job.scale is not None and not all(rated[held_out].any() for _, held_out in parts):
        raise RecsysError(
            f"with {rated.sum():,} of the events rated, some of the {folds} folds have no rating to score; "
            "give --no-ratings to go by nDCG"
        )
    return parts


def _score_fold(job: Job, rest: Index, held_out: Index) -> Scores | RankingScores:
    # A fold that chose the stopping epoch would flatter it, so the job's validation rows still do that.
    validating = np.isin(rest, job.validation)
    fold = job.with_rows(job.known.take(rest), np.flatnonzero(~validating), np.flatnonzero(validating))
    experiment = Experiment(fold)
    model = experiment.finish(experiment.fit(job.config.replace(lists=job.scale is None)))
    held = job.known.take(held_out)
    if job.scale is None:
        return RankingScores(**ListTest.of(Snapshot.of(model).with_lists(), held).evaluate()[0].model_dump())
    return Scores(**evaluate(Snapshot.of(model), held).model_dump())

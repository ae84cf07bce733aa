"""From data to a tested recommender."""

from typing import Any

import numpy as np

from recsys.data.dataset import Source
from recsys.data.events import Events
from recsys.evaluation.comparison import scored
from recsys.evaluation.held_out import evaluate
from recsys.evaluation.ranking import evaluate_ranking, liked
from recsys.compute import cluster
from recsys.recommender import Recommender
from recsys.training.experiment import Experiment, Trial
from recsys.training.job import Job, prepare
from recsys.training.loop import EpochCallback
from recsys.training.task import TRAINING_SAMPLE

RANKED_USERS, RANKED_USERS_BESIDE_RATINGS = 20_000, 1_000  # the most whose lists are scored in a training
_OF_THE_FIRST_FIT = (
    "options", "history", "train", "validation", "validation_baseline", "test", "lists",
    "fitted_mse", "against_defaults",
)  # fmt: skip


def train(data: Source, **options: Any) -> Recommender:
    return fit(prepare(data, **options))


def fit(job: Job, on_epoch: EpochCallback | None = None) -> Recommender:
    experiment = Experiment(job)
    return conclude(job, experiment, experiment.fit(job.config, on_epoch))


def conclude(job: Job, experiment: Experiment, trial: Trial) -> Recommender:
    """Finishes the chosen trial. This is the one place where the test rows are scored."""
    model = experiment.finish(trial)
    model.record.against_defaults = experiment.against_defaults(trial)
    if not cluster.rank():  # only the first process has all of the users
        model.record.fitted_mse = _fitted_mse(model, job)
    if job.test is not None:
        _score(model, job.test)
    if job.whole is None:
        model.test_events = job.test
        return model

    first = model.record
    answers = None if job.test is None else scored(model, job.test)
    experiment = Experiment(job.whole)
    model = experiment.finish(experiment.fit(trial.config.replace(refit=True)))
    # The scores stay those of the first fit, which the test rows could judge.
    scores = {name: getattr(first, name) for name in _OF_THE_FIRST_FIT}
    seconds = first.fit_seconds + model.record.fit_seconds
    model.record = model.record.model_copy(update=scores | {"fit_seconds": seconds})
    model.scored = answers
    return model


def _fitted_mse(model: Recommender, job: Job) -> float | None:
    rows = job.train[job.known.rated[job.train]]
    if not len(rows):
        return None
    sample = job.known.take(rows[:: len(rows) // TRAINING_SAMPLE + 1])
    table = sample.to_table()
    predicted = model.estimate(table["user_id"], table["item_id"]).rating
    return float(np.square(predicted - sample.ratings).mean())


def _score(model: Recommender, test: Events) -> None:
    if model.scale is not None and test.rated.any():
        model.record.test = evaluate(model, test)
    if model.record.lists is not None and liked(model, test).any():
        most_users = RANKED_USERS if model.scale is None else RANKED_USERS_BESIDE_RATINGS
        model.record.lists.test = evaluate_ranking(model, test, most_users)

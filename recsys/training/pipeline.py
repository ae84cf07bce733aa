"""From a job to a tested model."""

from dataclasses import replace

import numpy as np

from recsys.answers.predictions import Pairs, estimate
from recsys.compute import cluster
from recsys.data.events import Events
from recsys.evaluation.comparison import scored
from recsys.evaluation.held_out import as_tested, evaluate
from recsys.evaluation.ranking import ListTest, targets
from recsys.runs.model import Model
from recsys.runs.record import Record
from recsys.state.snapshot import Snapshot
from recsys.training.experiment import Experiment, Trial
from recsys.training.job import Job
from recsys.training.loop import EpochCallback
from recsys.training.task import TRAINING_SAMPLE

RANKED_USERS, RANKED_USERS_BESIDE_RATINGS = 20_000, 1_000  # the most whose lists are scored in a training
_OF_THE_FIRST_FIT = (
    "options", "history", "train", "validation", "validation_baseline", "test",
    "fitted_mse", "against_defaults",
)  # fmt: skip


def fit(job: Job, on_epoch: EpochCallback | None = None) -> Model:
    experiment = Experiment(job)
    return conclude(job, experiment, experiment.fit(job.config, on_epoch))


def conclude(job: Job, experiment: Experiment, trial: Trial) -> Model:
    """Finishes the chosen trial. This is the one place where the test rows are scored."""
    model = experiment.finish(trial)
    first = model.record
    first.against_defaults = experiment.against_defaults(trial)
    if not cluster.rank():  # only the first process has all of the users
        first.fitted_mse = _fitted_mse(model, job)
    if job.test is not None:
        _score(as_tested(model), job.test, first)
    if job.whole is None:
        return model

    answers = scored(Snapshot.of(model), job.test) if job.test is not None and model.rater else None
    experiment = Experiment(job.whole)
    model = experiment.finish(experiment.fit(trial.config.replace(refit=True)))
    # The scores stay those of the first fit, which the test rows could judge.
    scores = {name: getattr(first, name) for name in _OF_THE_FIRST_FIT}
    if first.lists and model.record.lists:
        scores["lists"] = first.lists.model_copy(update={"features": model.record.lists.features})
    seconds = first.fit_seconds + model.record.fit_seconds
    return replace(
        model, record=model.record.model_copy(update=scores | {"fit_seconds": seconds}), scored=answers
    )


def _fitted_mse(model: Model, job: Job) -> float | None:
    rows = job.train[job.known.rated[job.train]]
    if not len(rows):
        return None
    sample, snapshot = job.known.take(rows[:: len(rows) // TRAINING_SAMPLE + 1]), Snapshot.of(model)
    table = sample.to_table()
    predicted = estimate(snapshot, Pairs.of(snapshot, table["user_id"], table["item_id"])).rating
    return float(np.square(predicted - sample.ratings).mean())


def _score(model: Model, test: Events, record: Record) -> None:
    snapshot = Snapshot.of(model)
    if model.rater is not None and test.rated.any():
        record.test = evaluate(snapshot, test)
    if record.lists is not None and targets(snapshot, test).any():
        most_users = RANKED_USERS if model.rater is None else RANKED_USERS_BESIDE_RATINGS
        record.lists.test, _ = ListTest.of(snapshot.with_lists(), test, most_users).evaluate()

"""From data to a tested recommender."""

from typing import Any

from recsys.data.dataset import Source
from recsys.data.events import Events
from recsys.evaluation.comparison import scored
from recsys.evaluation.held_out import evaluate
from recsys.evaluation.ranking import evaluate_ranking, liked
from recsys.recommender import Recommender
from recsys.training.experiment import Experiment, Trial
from recsys.training.job import Job, prepare
from recsys.training.loop import EpochCallback

RANKED_USERS, RANKED_USERS_BESIDE_RATINGS = 20_000, 1_000  # the most whose lists are scored in a training
_OF_THE_FIRST_FIT = (
    "options", "history", "train", "validation", "validation_baseline", "default_error", "test", "lists",
)  # fmt: skip


def train(data: Source, **options: Any) -> Recommender:
    return fit(prepare(data, **options))


def fit(job: Job, on_epoch: EpochCallback | None = None) -> Recommender:
    experiment = Experiment(job)
    return conclude(job, experiment, experiment.fit(job.config, on_epoch))


def conclude(job: Job, experiment: Experiment, trial: Trial) -> Recommender:
    """Finishes the chosen trial. This is the one place where the test rows are scored."""
    model = experiment.finish(trial)
    model.record.default_error = experiment.default_error(trial.config)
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


def _score(model: Recommender, test: Events) -> None:
    if model.scale is not None and test.rated.any():
        model.record.test = evaluate(model, test)
    if model.record.lists is not None and liked(model, test).any():
        most_users = RANKED_USERS if model.scale is None else RANKED_USERS_BESIDE_RATINGS
        model.record.lists.test = evaluate_ranking(model, test, most_users)

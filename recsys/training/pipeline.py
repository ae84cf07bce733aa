"""From data to a tested recommender."""

from typing import Any

from recsys.data.dataset import Source
from recsys.evaluation.held_out import evaluate
from recsys.recommender import Recommender
from recsys.training.experiment import Experiment, Trial
from recsys.training.job import Job, prepare
from recsys.training.loop import EpochCallback
from recsys.training.options import ConfigSource


def train(
    data: Source, config: ConfigSource | None = None, *, on_epoch: EpochCallback | None = None, **options: Any
) -> Recommender:
    """Fits a model to a file, a MovieLens folder or zip, a named data set or a DataFrame.

    The options are those of `recsys train`, spelled with underscores: `dropout=0.1`, `test="u1.test"`.
    The scores are in the result's `record`.
    """
    job = prepare(data, config, **options)
    experiment = Experiment(job)
    return conclude(job, experiment, experiment.fit(job.config, on_epoch))


def conclude(job: Job, experiment: Experiment, trial: Trial) -> Recommender:
    """Finishes the chosen trial. This is the one place where the test rows are scored."""
    model = experiment.finish(trial)
    if job.test is not None:
        model.test_ratings = job.test
        model.record.test = evaluate(model, job.test)
    return model

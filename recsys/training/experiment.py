"""Fitting one set of rows, any number of times, and turning the chosen fit into a model."""

import time
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from importlib.metadata import version
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from recsys.compute import cluster
from recsys.compute.histories import Histories
from recsys.config import GRADIENT_OPTIONS, Config
from recsys.data.catalogue import Catalogue
from recsys.data.events import Events
from recsys.lists.feedback import Feedback
from recsys.metrics import Curves, Scores
from recsys.rating.baseline import Baseline
from recsys.rating.network import Head
from recsys.rating.rater import Rater
from recsys.rating.scale import Scale
from recsys.runs.model import Model
from recsys.runs.record import ListRecord, Record
from recsys.runs.tensors import on_cpu
from recsys.significance import Comparison, RowScores, paired
from recsys.training.folds import is_timed, validation_ratings
from recsys.training.job import Job
from recsys.training.learned import Learned
from recsys.training.loop import EpochCallback, plan, seeded
from recsys.training.problem import Problem
from recsys.training.ranker import EPOCHS
from recsys.training.ranking import ListTraining, ListTrial
from recsys.training.sequence import EPOCHS as SEQUENCE_EPOCHS
from recsys.training.sizes import Sizes
from recsys.training.solved import Solved
from recsys.training.task import RatingTask, head_of, scores

TIMED_EPOCHS, TIMED_UP_TO = 7, 400_000  # moods take longer to learn, unless there are this many ratings
DENSE_EPOCHS, DENSE_FROM = 2, 16  # with this many ratings for each id, the dot product leaves little to learn
MODEL_OPTIONS = {"embeddings", "dim", "sweeps", "epochs", *GRADIENT_OPTIONS}
LARGE = 2_000_000  # events, beyond which a second fit, only for the verdict, would be too dear


class Embeddings(Protocol):
    """Where the tables come from. Solved and learned embeddings differ only behind this."""

    scale: Scale
    width: int
    sweeps: int

    def fit(self, config: Config, on_epoch: EpochCallback | None) -> tuple[nn.Module, Curves, RatingTask]:
        """Trains a network on the training rows."""

    def rater(self, network: nn.Module, curves: Curves, config: Config, baseline: Baseline) -> Rater:
        """What is served. With `config.refit`, it has seen the validation rows too."""


@dataclass(frozen=True)
class Trial:
    """One fit on the training rows. A score is None where there are no rows to take it on."""

    config: Config
    sizes: Sizes
    network: nn.Module
    history: Curves
    train: Scores | None
    validation: Scores | None
    error: float | None
    """What selection minimises: the validation MSE or, without ratings, 1 − nDCG@10."""
    by_row: RowScores | None
    """The validation score of each rating or list, to tell a difference from luck."""
    seconds: float
    lists: ListTrial | None = None
    """Without ratings, the network is the ranker of lists."""


class Experiment:
    """It never sees the job's test rows. Fits that differ only in the MLP share their solved tables."""

    def __init__(self, job: Job) -> None:
        self.job, self.problem = job, Problem(job)
        self._timed = is_timed(self.problem)
        self._made = lru_cache(maxsize=4)(partial(_embeddings, self.problem, self._timed))

    def mlp_inputs(self, config: Config) -> int:
        if self.job.scale is None:
            return len(self._list_training.task.names)
        embeddings = self._embeddings(config)
        with seeded(config.seed):
            return Head(embeddings.width, embeddings.scale, config).inputs

    def epochs(self, config: Config) -> int:
        """The most epochs that a fit will run."""
        if self.job.scale is None:
            usual = SEQUENCE_EPOCHS if config.embeddings == "learned" else EPOCHS
            return usual if config.epochs is None else config.epochs
        count, ids = self.problem.rating_count, len(self.job.known.users) + len(self.job.known.items)
        epochs, _ = plan(count, config)
        if config.epochs is not None or config.optimizer == "gd" or config.embeddings == "learned":
            return epochs
        if self._timed:
            return max(epochs, TIMED_EPOCHS) if count <= TIMED_UP_TO else epochs
        return DENSE_EPOCHS if count >= DENSE_FROM * ids and config.batch_size is None else epochs

    def fit(self, config: Config, on_epoch: EpochCallback | None = None) -> Trial:
        began, sizes = time.perf_counter(), Sizes.of(self.problem, config)
        if self.job.scale is None:
            lists = self._fit_ranker(config, on_epoch)
            error = None if lists.validation is None else 1 - lists.validation.ndcg_at_10
            ranker, seconds = lists.pipeline.ranker, time.perf_counter() - began
            return Trial(config, sizes, ranker, lists.curves, None, None, error, lists.by_row, seconds, lists)
        with seeded(config.seed):
            planned = config.replace(epochs=self.epochs(config))
            network, curves, task = self._embeddings(config).fit(planned, on_epoch)
        train, validation = task.scores(network)
        error = validation.mse if validation else None
        by_row, seconds = self._by_row(task.squared_errors(network)), time.perf_counter() - began
        return Trial(config, sizes, network, curves, train, validation, error, by_row, seconds)

    def against_defaults(self, trial: Trial) -> Comparison | None:
        """Other options are judged by what the defaults reach on the same validation rows."""
        if trial.config.options() == _with_default_model(trial.config).options() or self.problem.size > LARGE:
            return None
        defaults = self._default_trial.by_row
        return paired(trial.by_row, defaults) if trial.by_row and defaults else None

    def finish(self, trial: Trial) -> Model:
        """With `refit`, the validation rows are fitted too. Only the first process gets all of the users."""
        began, job, problem, config = time.perf_counter(), self.job, self.problem, trial.config
        fitted_events = torch.ones_like(problem.training) if config.refit else problem.training
        erasures = job.stored.erasures
        record = Record(
            source=job.dataset.name,
            counts=job.counts,
            scale=job.scale,
            unrated=job.reading.unrated,
            reading=job.reading.model_dump(include={"missing_id", "item_separator"}, exclude_defaults=True),
            feedback=self._feedback,
            test_rows=job.test_rows,
            cursor=job.stored.cursor,
            erasure_key="" if erasures is None else erasures.key,
            erasures={} if erasures is None else erasures.by_digest,
            options=config.options(),
            dim=trial.sizes.dim,
            hidden=config.hidden,
            own_network=config.network is not None,
            network=config.network,
            sweeps=0,
            history=trial.history,
            blend=1.0,
            train=trial.train,
            validation=trial.validation,
            validation_baseline=None,
            fit_seconds=trial.seconds,
            trained_at=time.time(),
            libraries=_library_versions(),
        )
        user_counts, item_counts = self._counts(fitted_events)
        model = Model(
            record, job.known.users, self._catalogue, self._histories, user_counts.cpu(), item_counts.cpu(),
            rater=None, pipeline=None, test=job.test,
        )  # fmt: skip
        if job.scale is not None:
            head = head_of(trial.network)
            model = replace(model, rater=on_cpu(self._rater(trial, fitted_events)))
            record.sweeps = self._embeddings(config).sweeps
            record.blend, record.mood_blend = head.blend, head.mood_blend
            record.validation_baseline = self._baseline_scores()
        if problem.size > LARGE:
            self._made.cache_clear()  # the lists need the solver's memory
        if config.lists:
            lists = trial.lists or self._fit_ranker(config, None)
            record.lists = ListRecord(
                curves=lists.curves, features=lists.pipeline.ranker.names, validation=lists.validation
            )
            if job.test_rows == "fitted" and job.test is not None:
                model = self._with_events(model, job.test)
            if not cluster.rank():
                finish = partial(self._list_training.finish, lists, config, model.histories, model.catalogue)
                model = replace(model, pipeline=cluster.alone(finish))
        record.fit_seconds += time.perf_counter() - began
        return model

    def _with_events(self, model: Model, more: Events) -> Model:
        """A model without ratings is served knowing all of its data."""
        events = Events.joined([model.events(), more if self.job.config.time else replace(more, times=None)])
        catalogue = Catalogue.of(events.items, self.job.dataset.items)
        histories = model.feedback.histories(events, np.arange(len(events.items)))
        return replace(model, users=events.users, catalogue=catalogue).with_histories(histories)

    def _by_row(self, squared_errors: Tensor) -> RowScores | None:
        problem = self.problem
        users = problem.users[validation_ratings(problem)] + problem.own_users.start
        owners, values = (problem.gathered(column).cpu().numpy() for column in (users, squared_errors))
        return RowScores("mse", owners, values) if len(values) else None

    def _rater(self, trial: Trial, fitted_events: Tensor) -> Rater:
        problem, config = self.problem, trial.config
        with seeded(config.seed):
            baseline = (
                Baseline.fit(problem.matrices(fitted_events).rated) if config.refit else problem.baseline
            )
            rater = self._embeddings(config).rater(trial.network, trial.history, config, baseline)
        return replace(rater, baseline=Baseline(problem.gathered(baseline.users), baseline.items))

    def _fit_ranker(self, config: Config, on_epoch: EpochCallback | None) -> ListTrial:
        """The first process trains it alone, and tells the others only how it went."""
        _ = self._feedback  # every process takes part in gathering the histories
        mine: list[ListTrial] = []

        def work() -> ListTrial:
            mine.append(self._list_training.fit(config, on_epoch))
            return replace(mine[0], pipeline=replace(mine[0].pipeline, retrievers={}), refit=None)

        told = cluster.from_first(work)
        return mine[0] if mine else told

    @cached_property
    def _list_training(self) -> ListTraining:
        return ListTraining(
            self._histories, self._feedback, self._catalogue, self.job.config, self.job.scale is not None
        )

    @cached_property
    def _feedback(self) -> Feedback:
        job, histories = self.job, self._histories
        return cluster.from_first(lambda: Feedback.of(histories, job.scale, job.kinds, job.repeats))

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue.of(self.job.known.items, self.job.dataset.items)

    @cached_property
    def _histories(self) -> Histories:
        return on_cpu(self.problem.all_histories())

    @cached_property
    def _default_trial(self) -> Trial:
        return self.fit(_with_default_model(self.job.config))

    def _embeddings(self, config: Config) -> Embeddings:
        return self._made(config.embeddings, Sizes.of(self.problem, config), config.sweeps, config.seed)

    def _counts(self, events: Tensor) -> tuple[Tensor, Tensor]:
        """Each user's and each item's events under a mask."""
        problem = self.problem
        users = problem.users[events].bincount(minlength=len(problem.histories))
        items = problem.items[events].bincount(minlength=len(problem.item_features))
        return problem.gathered(users.int()), problem.total(items.int())

    def _baseline_scores(self) -> Scores | None:
        problem, held = self.problem, validation_ratings(self.problem)
        predicted = problem.baseline.predict(problem.users[held], problem.items[held])
        return scores(predicted, problem.targets[held], problem)


def _embeddings(
    problem: Problem, timed: bool, mode: str, sizes: Sizes, sweeps: int | None, seed: int
) -> Embeddings:
    if mode == "solved":
        return Solved(problem, sizes, sweeps, seed, timed)
    return Learned(problem, sizes.dim, seed, timed)


def _with_default_model(config: Config) -> Config:
    return Config(**config.model_dump(exclude_unset=True, exclude=MODEL_OPTIONS))


@cache
def _library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("recsys", "torch", "numpy", "pandas", "pyarrow", "safetensors")}

"""Fitting one set of rows, any number of times, and turning the chosen fit into a recommender."""

import time
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib.metadata import version

import torch

from recsys.config import Config
from recsys.data.catalogue import Catalogue
from recsys.metrics import Curves, Scores
from recsys.model import cluster
from recsys.model.baseline import Baseline
from recsys.model.fitted import Fitted
from recsys.model.lists.interest import Interest
from recsys.model.network import Head, RatingNetwork, layout_of
from recsys.model.rows import Rows, row_starts
from recsys.model.solver.neighbourhood import Neighbourhoods
from recsys.recommender import Recommender
from recsys.runs import tensors as storage
from recsys.runs.record import Record
from recsys.training import learned
from recsys.training.job import Job
from recsys.training.loop import EpochCallback, fit, seeded
from recsys.training.problem import Problem
from recsys.training.sizes import Sizes
from recsys.training.solved import SolvedEmbeddings
from recsys.training.task import scores


@dataclass(frozen=True)
class Trial:
    """One fit on the training rows. A score is None where there are no rows to take it on."""

    config: Config
    sizes: Sizes
    network: RatingNetwork
    history: Curves
    train: Scores | None
    validation: Scores | None
    seconds: float


class Experiment:
    """It never sees the job's test rows. Fits that differ only in the MLP share their solved tables."""

    def __init__(self, job: Job) -> None:
        self.job, self.problem = job, Problem(job)
        self._solved = lru_cache(maxsize=4)(partial(SolvedEmbeddings, self.problem))

    def mlp_inputs(self, config: Config) -> int:
        width = layout_of(self.job.scale, config).habits + Sizes.of(self.problem, config).dim
        with seeded(config.seed):
            return Head(width, self.job.scale, config).inputs

    def fit(self, config: Config, on_epoch: EpochCallback | None = None) -> Trial:
        began, sizes = time.perf_counter(), Sizes.of(self.problem, config)
        with seeded(config.seed):
            if config.embeddings == "solved":
                network, task = self._solved(sizes, config.sweeps, config.seed).setup(config)
            else:
                network, task = learned.setup(self.problem, sizes.dim, config)
            history = fit(network, task, config, on_epoch)
        if config.embeddings == "solved":
            network.head.blend.fill_(task.best_blend(network) if history.epochs else 0.0)
        return Trial(config, sizes, network, history, *task.scores(network), time.perf_counter() - began)

    def finish(self, trial: Trial) -> Recommender:
        """With `refit`, the validation rows are fitted too. Only the first process gets all of the users."""
        began, job, problem, config = time.perf_counter(), self.job, self.problem, trial.config
        held = problem.examples(problem.validation)
        baseline = scores(problem.baseline.predict(held.users, held.items), held.targets, job.scale)
        solved = config.embeddings == "solved"
        with seeded(config.seed):
            fitted = storage.on_cpu(self._assemble(trial))
        record = Record(
            source=job.dataset.name,
            counts=job.counts,
            scale=job.scale,
            options=config.options(),
            dim=trial.sizes.dim,
            hidden=config.hidden,
            sweeps=self._solved(trial.sizes, config.sweeps, config.seed).sweeps if solved else 0,
            history=trial.history,
            blend=float(fitted.network.head.blend),
            train=trial.train,
            validation=trial.validation,
            validation_baseline=baseline,
            fit_seconds=trial.seconds + time.perf_counter() - began,
            libraries=_library_versions(),
        )
        return Recommender(fitted, record, job.known.users, Catalogue.of(job.known.items, job.dataset.items))

    def _assemble(self, trial: Trial) -> Fitted:
        problem, config, network = self.problem, trial.config, trial.network
        matrix = problem.sorted.whole
        if config.embeddings == "solved":
            solved = self._solved(trial.sizes, config.sweeps, config.seed)
            tables, fold_in = solved.final(config.refit)
            users, items = cluster.gathered(tables.users), tables.items
            mean_residuals, neighbourhoods = cluster.gathered(tables.mean_residuals), tables.neighbourhoods
        else:
            if config.refit:
                network, task = learned.setup(problem, trial.sizes.dim, config, all_rows=True)
                same_schedule = config.replace(epochs=trial.history.epochs[-1].planned)
                fit(network, task, same_schedule, stop_after=trial.history.kept_epoch)
            (users, items), fold_in = learned.tables(network), None
            mean_residuals, neighbourhoods = torch.zeros(len(users), 1), Neighbourhoods.none(len(items))

        fitted_rows = problem.sorted.where(problem.rated) if config.refit else problem.training_matrices.rated
        baseline = Baseline.fit(fitted_rows) if config.refit else problem.baseline
        entries = problem.histories.items, problem.histories.ratings
        return Fitted(
            RatingNetwork.frozen(users, items, network.head).eval().requires_grad_(False),
            mean_residuals,
            neighbourhoods,
            Rows(row_starts(cluster.gathered(matrix.users.starts.diff())), *map(cluster.gathered, entries)),
            cluster.gathered(fitted_rows.users.starts.diff()),
            fitted_rows.items.counts[:, 0].int(),
            Baseline(cluster.gathered(baseline.users), baseline.items),
            Interest.fit(matrix, trial.sizes.rank),
            fold_in,
        )


@cache
def _library_versions() -> dict[str, str]:
    return {name: version(name) for name in ("recsys", "torch", "numpy", "pandas", "pyarrow", "safetensors")}

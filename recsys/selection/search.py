"""The search loop: propose options, fit them, record the score, until the budget is spent."""

import logging
import math
import time
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import optuna
from optuna.pruners import SuccessiveHalvingPruner
from optuna.samplers import RandomSampler
from optuna.trial import TrialState

from recsys.errors import DivergedError, RecsysError
from recsys.metrics import Epoch, Measure
from recsys.reports.commands import Setup, as_flags
from recsys.reports.findings import Attempt, Search, Stage, Strategy
from recsys.selection.cross_validation import random_folds
from recsys.selection.ramp import next_widths
from recsys.selection.space import draw_fine, draw_wide, given, search_space, warn_of_an_unused_mlp
from recsys.selection.study import finished, record
from recsys.significance import Comparison, RowScores, paired
from recsys.training.experiment import Experiment, Trial
from recsys.training.job import Job
from recsys.training.sizes import Sizes

log = logging.getLogger(__name__)

WIDE_SHARE = 0.4  # of the budget; the fine search gets the rest
# After this share of the epochs, one trial in so many goes on. An MLP on solved tables shows its worth almost
# at once, while well-regularised learned tables need time to pull ahead.
PRUNING = {"solved": (1 / 4, 16), "learned": (1 / 2, 4)}


@dataclass(frozen=True)
class Budget:
    trials: int | None
    """In the whole study, with those of earlier runs and other machines."""
    seconds: float | None
    """In this run."""


class _OutOfTimeError(Exception):
    pass


class Searcher:
    def __init__(self, job: Job, strategy: Strategy, folds: int | None, budget: Budget) -> None:
        self.job, self.strategy, self.folds, self.budget = job, strategy, folds, budget
        self.experiment = Experiment(job)
        self.measure = Measure.NDCG if job.scale is None else Measure.MSE
        self._dim = Sizes.of(self.experiment.problem, job.config).dim if job.scale else None
        self._epochs = self.experiment.epochs(job.config)
        self._space = search_space(job.config, len(job.train), self._dim)
        self._refuse_a_pointless_search()
        self._scorers = [self.experiment]
        if folds is not None:
            # Lists draw their own validation queries, so with one seed all folds would be the same.
            self._scorers = [
                Experiment(replace(job.with_rows(job.known, *rows), config=job.config.replace(seed=seed)))
                for seed, rows in enumerate(random_folds(job, folds), start=job.config.seed)
            ]
        if job.scale:
            warn_of_an_unused_mlp(job.config, len(self._scorers[0].job.validation))
        self._started = time.monotonic()
        self._kept: dict[int, list[Trial]] = {}  # the fits of the first trial, and of the best so far

    def run(self, study: optuna.Study, setup: Setup) -> Search:
        grace, one_in = PRUNING[self.job.config.embeddings]
        study.pruner = SuccessiveHalvingPruner(max(int(grace * self._epochs), 1), reduction_factor=one_in)
        if earlier := finished(study):
            log.info("Resuming after %d trials", len(earlier))
        while not (attempts := finished(study)) or self._spent(len(attempts)) < 1:
            if self.strategy == "ramp" and attempts and self._ramp_step(attempts) is None:
                break
            trial = study.ask()
            try:
                attempt = self._attempt(trial, *self._propose(study, trial, attempts), timed=bool(attempts))
            except BaseException as error:
                study.tell(trial, state=TrialState.FAIL)
                if isinstance(error, _OutOfTimeError):
                    break
                raise
            record(study, trial, attempt)
            needed = {1, min([*attempts, attempt], key=self._error).number}
            self._kept = {number: fits for number, fits in self._kept.items() if number in needed}
            score = attempt.validation
            outcome = attempt.state if score is None else f"validation {self.measure} {score:.4f}"
            log.info(
                "Trial %d (%s): %s  %s", attempt.number, attempt.stage, outcome, as_flags(attempt.options)
            )

        attempts = finished(study)
        best = min(attempts, key=self._error)
        if best.validation is None:
            raise RecsysError("the loss was not finite in any trial: lower the learning rate")
        return Search(
            strategy=self.strategy,
            setup=setup,
            folds=self.folds,
            measure=self.measure,
            trials=attempts,
            best=best,
            against_first=self._against_first(best, attempts),
        )

    def winner(self, best: Attempt) -> Trial:
        """The best trial's fit on the training rows."""
        return (
            self.experiment.fit(self.job.config.replace(**best.options))
            if self.folds
            else self._fits(best)[0]
        )

    def _against_first(self, best: Attempt, attempts: list[Attempt]) -> Comparison | None:
        """In a shared study, the first trial may not be done yet."""
        first = next((a for a in attempts if a.stage == "defaults" and a.state == "complete"), best)
        return None if first == best else paired(_joined(self._fits(best)), _joined(self._fits(first)))

    def _fits(self, attempt: Attempt) -> list[Trial]:
        """A study holds only mean scores, so a trial that ran elsewhere or earlier is repeated."""
        if attempt.number not in self._kept:
            config = self.job.config.replace(**attempt.options)
            self._kept[attempt.number] = [fold.fit(config) for fold in self._scorers]
        return self._kept[attempt.number]

    def _error(self, attempt: Attempt) -> float:
        return math.inf if attempt.validation is None else self.measure.error(attempt.validation)

    def _spent(self, trials: int) -> float:
        """The share of the budget that is used."""
        seconds = time.monotonic() - self._started
        return max(trials / (self.budget.trials or math.inf), seconds / (self.budget.seconds or math.inf))

    def _propose(
        self, study: optuna.Study, trial: optuna.Trial, attempts: list[Attempt]
    ) -> tuple[Stage, dict[str, Any]]:
        if not attempts:
            defaults = {"dim": self._dim} | self.job.config.options()
            searched = ["hidden"] if self.strategy == "ramp" else self._space
            return "defaults", {name: defaults[name] for name in searched if name in defaults}
        if self.strategy == "ramp":
            return "ramp", {"hidden": self._ramp_step(attempts)}
        # Seeded by trial, or a resumed search and every further machine would repeat the same draws.
        study.sampler = RandomSampler(hash((self.job.config.seed, trial.number)) % 2**32)
        best = min(attempts, key=self._error)
        wide = self._spent(len(attempts)) <= WIDE_SHARE or best.validation is None
        options = draw_wide(self._space, trial) if wide else draw_fine(self._space, trial, best.options)
        # One limit on epochs for all batch sizes, so that the pruner compares like with like.
        return "wide" if wide else "fine", options | {"epochs": self._epochs}

    def _ramp_step(self, attempts: list[Attempt]) -> tuple[int, ...] | None:
        inputs = self.experiment.mlp_inputs(self.job.config)
        return next_widths(
            inputs, {tuple(attempt.options["hidden"]): self._error(attempt) for attempt in attempts}
        )

    def _attempt(self, trial: optuna.Trial, stage: Stage, options: dict[str, Any], timed: bool) -> Attempt:
        def watch_the_clock(_: Epoch) -> None:
            if timed and self._spent(0) >= 1:
                raise _OutOfTimeError

        def prune(epoch: Epoch) -> None:
            watch_the_clock(epoch)
            # The ramp needs every step's final score.
            if self.strategy == "random" and epoch.validation is not None and epoch.number < epoch.planned:
                trial.report(epoch.validation, epoch.number)
                if trial.should_prune() and stage != "defaults":
                    raise optuna.TrialPruned

        started = time.monotonic()
        config = self.job.config.replace(**options)
        first, *others = self._scorers
        outcome: dict[str, Any]
        try:
            fits = [first.fit(config, prune), *(fold.fit(config, watch_the_clock) for fold in others)]
            self._kept[trial.number + 1] = fits
            outcome = {
                "state": "complete",
                "validation": self.measure.score(fmean(fit.error or 0 for fit in fits)),
                "count": len(_joined(fits).values),
                "epochs": round(fmean(fit.history.kept_epoch for fit in fits)),
            }
        except optuna.TrialPruned:
            outcome = {"state": "pruned"}
        except DivergedError:
            outcome = {"state": "diverged"}
        seconds = time.monotonic() - started
        return Attempt(number=trial.number + 1, stage=stage, options=options, seconds=seconds, **outcome)

    def _refuse_a_pointless_search(self) -> None:
        config = self.job.config
        if self.strategy == "ramp" and (fixed := given(config) & {"hidden", "network"}):
            raise RecsysError(
                f"the ramp chooses the hidden widths: leave out --{fixed.pop()}, or use --strategy random"
            )
        if self.strategy == "ramp" and config.epochs == 0:
            raise RecsysError("with 0 epochs the MLP is not trained, so its capacity cannot be ramped")
        if self.strategy == "random" and not self._space:
            raise RecsysError("every option that the search would vary is already given; use recsys train")


def _joined(fits: list[Trial]) -> RowScores:
    """The validation scores of all the folds."""
    scored = [fit.by_row for fit in fits if fit.by_row]
    if len(scored) == len(fits):
        return RowScores.joined(scored)
    if fits[0].lists is None:
        raise RecsysError(
            "there are too few ratings to hold any out; try --folds, or --no-ratings to go by nDCG"
        )
    raise RecsysError("there are too few events to hold any out for validation; try --folds")

"""No regulariser, then each alone, then all: which remedy helps on this data?"""

import logging
from typing import Any

from recsys.config import Config, validated
from recsys.data.dataset import Source
from recsys.errors import RecsysError
from recsys.metrics import Scores
from recsys.reports.flags import as_flags
from recsys.selection.results import Ablation, AblationRow, Candidate
from recsys.selection.space import given
from recsys.training.experiment import Experiment, Trial
from recsys.training.job import Job, prepare
from recsys.training.pipeline import conclude
from recsys.training.sizes import Sizes

log = logging.getLogger(__name__)

Options = dict[str, Any]

OFF: Options = {
    "early_stopping": False,
    "weight_decay": 0,
    "l1": 0,
    "noise": 0,
    "dropout": 0,
}
STRENGTHS = {
    "weight decay": ("weight_decay", (3e-5, 1e-4, 3e-4, 1e-3)),
    "L1": ("l1", (3e-6, 1e-5, 3e-5, 1e-4)),
    "noise": ("noise", (0.1, 0.3, 1.0)),
    "dropout": ("dropout", (0.2, 0.5, 0.8)),
}
SHRINKINGS = (4, 16)
# Strengths that are each enough alone are too much together, so "all" also tries shares of them.
SHARES = (1, 0.5, 0.25)


def ablate(data: Source, **options: Any) -> Ablation:
    """Options are those of `train`. A strength that is given is used in its rows, in place of a choice."""
    job = prepare(data, **{"embeddings": "learned", "refit": False} | options)
    config = job.config
    if not config.early_stopping:
        raise RecsysError("ablate turns early stopping off and on itself: leave out --no-early-stopping")
    if config.epochs == 0:
        raise RecsysError("with 0 epochs nothing is trained by gradient, so no regulariser has an effect")
    if not len(job.validation):
        raise RecsysError("there are too few ratings to hold any out for validation")

    experiment = Experiment(job)

    def row(name: str, candidates: list[Options]) -> AblationRow:
        return _best(name, job, experiment, [(options, _only(config, options)) for options in candidates])

    rows = [row("no regulariser", [{}])]
    remedies = [row(name, candidates) for name, candidates in _remedies(config, experiment).items()]
    rows += [*remedies, row("all", _together(config, remedies))]
    if config.embeddings == "learned":
        solved = {"embeddings": "solved"}
        rows.append(_best("solved", job, experiment, [(solved, config.replace(**solved))]))
    return Ablation(rows=rows)


def _only(config: Config, options: Options) -> Config:
    """The config with every regulariser off but the given ones."""
    return validated(Config, config.model_dump(exclude_unset=True, exclude={"patience"}) | OFF | options)


def _remedies(config: Config, experiment: Experiment) -> dict[str, list[Options]]:
    """The settings to choose from, for each regulariser."""
    dim = Sizes.of(experiment.problem, config).dim
    remedies: dict[str, list[Options]] = {
        "early stopping": [{"early_stopping": True, "patience": config.patience}],
        "smaller model": [
            {"dim": max(dim // by, 2), "hidden": [max(width // by, 1) for width in config.hidden]}
            for by in SHRINKINGS
        ],
    }
    for name, (option, strengths) in STRENGTHS.items():
        choices = [getattr(config, option)] if option in given(config) else strengths
        remedies[name] = [{option: strength} for strength in choices]
    return remedies


def _together(config: Config, remedies: list[AblationRow]) -> list[Options]:
    chosen = {name: value for row in remedies for name, value in row.options.items()}
    free = [option for option, _ in STRENGTHS.values() if option not in given(config)]
    return [
        chosen | {option: chosen[option] * share for option in free} for share in (SHARES if free else [1])
    ]


def _best(name: str, job: Job, experiment: Experiment, configs: list[tuple[Options, Config]]) -> AblationRow:
    """Fits every candidate, and scores the test rows with only the one that validation prefers."""
    candidates: list[Candidate] = []
    best: tuple[Options, Trial, Scores] | None = None
    for options, config in configs:
        trial = experiment.fit(config)
        assert trial.validation is not None
        log.info("%s: validation MSE %.4f  %s", name, trial.validation.mse, as_flags(options))
        candidates.append(Candidate(options=options, validation=trial.validation.mse))
        if best is None or trial.validation.mse < best[2].mse:
            best = options, trial, trial.validation
    assert best is not None
    options, trial, validation = best
    return AblationRow(
        name=name,
        embeddings=trial.config.embeddings,
        options=options,
        candidates=candidates,
        train=trial.train,
        validation=validation,
        test=conclude(job, experiment, trial).record.test,
        history=trial.history,
    )

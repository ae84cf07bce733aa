"""No regulariser, then each alone, then all: which remedy helps on this data?"""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from recsys.config import Config, validated
from recsys.data.dataset import Source
from recsys.errors import DivergedError, RecsysError
from recsys.metrics import Measure
from recsys.reports.commands import Setup, as_flags
from recsys.reports.findings import Ablation, AblationRow, Candidate
from recsys.selection.space import given, warn_of_an_unused_mlp
from recsys.training.experiment import Experiment, Trial
from recsys.training.job import prepare
from recsys.training.options import given_options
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
# Each ladder runs from weak to strong, and is climbed from its middle.
STRENGTHS = {
    "weight decay": ("weight_decay", (1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 1e-2, 2e-2, 5e-2)),
    "L1": ("l1", (5e-6, 1e-5, 2e-5, 5e-5, 1e-4, 2e-4, 5e-4, 1e-3, 2e-3)),
    "noise": ("noise", (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 1.0)),
    "dropout": ("dropout", (0.05, 0.1, 0.3, 0.5, 0.7, 0.8, 0.9)),
}
SHRINKINGS = (2, 4, 8, 16)
# Strengths that are each enough alone are too much together, so "all" takes a share of each.
SHARES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1)


def ablate(data: Source, **options: Any) -> Ablation:
    """Options are those of `train`. A strength that is given is used in its rows, in place of a choice."""
    # Without a refit, a row's three errors are those of one network.
    options = {"refit": False} | given_options(options.pop("config", None), options)
    job = prepare(data, **options)
    if job.scale is not None and "embeddings" not in options:  # beside solved ones, little is left to overfit
        job = replace(job, config=job.config.replace(embeddings="learned"))
    config = job.config
    if config.fit_test:
        raise RecsysError("--fit-test does not apply: ablate saves no model")
    if not config.early_stopping:
        raise RecsysError("ablate turns early stopping off and on itself: leave out --no-early-stopping")
    if config.epochs == 0:
        raise RecsysError("with 0 epochs nothing is trained by gradient, so no regulariser has an effect")
    if job.scale is not None:
        warn_of_an_unused_mlp(config, len(job.validation))

    experiment = Experiment(job)
    setup = Setup.of(job, data, options)
    stopping = {"early_stopping": True, "patience": setup.fixed.pop("patience", config.patience)}
    measure = Measure.NDCG if job.scale is None else Measure.MSE
    sizes = _smaller_models(config, Sizes.of(experiment.problem, config).dim if job.scale else None)
    ladders: dict[str, list[Options]] = {
        "no regulariser": [{}],
        "early stopping": [stopping],
        "smaller model": sizes,
    }
    for name, (option, strengths) in STRENGTHS.items():
        ladders[name] = [
            {option: s} for s in ([getattr(config, option)] if option in given(config) else strengths)
        ]
    rows = {name: _row(name, experiment, measure, setup, OFF, each) for name, each in ladders.items() if each}

    chosen = {option: rows[name].options[option] for name, (option, _) in STRENGTHS.items()}
    free = [option for option in chosen if option not in given(config)]
    together = [
        stopping | (sizes[0] if sizes else {}) | chosen | {option: chosen[option] * share for option in free}
        for share in (SHARES if free else [1])
    ]
    rows["all"] = _row("all", experiment, measure, setup, OFF, together)
    if job.scale is not None and config.embeddings == "learned":
        rows["solved"] = _row("solved", experiment, measure, setup, stopping, [{"embeddings": "solved"}])
    return Ablation(setup=setup, measure=measure, rows=list(rows.values()))


def climb(rungs: int, error: Callable[[int], float]) -> int:
    """From the middle rung, goes up, or else down, for as long as the error falls."""
    best = rungs // 2
    least = error(best)
    for step in (1, -1):
        while 0 <= best + step < rungs and (found := error(best + step)) < least:
            best, least = best + step, found
        if best != rungs // 2:
            break
    return best


def _smaller_models(config: Config, dim: int | None) -> list[Options]:
    """Without ratings there is no `dim`, and a network of the user's own has no widths to shrink."""
    models: list[Options] = [{"dim": max(dim // by, 2)} if dim else {} for by in SHRINKINGS]
    if config.network is None:
        for model, by in zip(models, SHRINKINGS, strict=True):
            model["hidden"] = [max(width // by, 1) for width in config.hidden]
    return [model for model in models if model]


def _row(
    name: str, experiment: Experiment, measure: Measure, setup: Setup, base: Options, ladder: list[Options]
) -> AblationRow:
    """Chooses a rung on validation, and scores the test rows with that one alone."""
    trials: dict[int, Trial] = {}
    candidates: dict[int, Candidate] = {}
    fixed = {name: value for name, value in setup.fixed.items() if name in Config.model_fields}
    fixed["network"] = experiment.job.config.network

    def validation_error(rung: int) -> float:
        config = validated(Config, fixed | base | ladder[rung] | {"lists": measure is Measure.NDCG})
        try:
            trials[rung] = experiment.fit(config)
        except DivergedError:
            return math.inf
        if (error := trials[rung].error) is None:
            raise RecsysError("there are too few ratings or events to hold any out for validation")
        candidates[rung] = Candidate(options=ladder[rung], validation=measure.score(error))
        log.info("%s: validation %s %.4f  %s", name, measure, measure.score(error), as_flags(ladder[rung]))
        return error

    best = climb(len(ladder), validation_error)
    if best not in trials:
        raise DivergedError(f"the loss is not finite with {name}: lower the learning rate")
    record = conclude(experiment.job, experiment, trials[best]).record
    scored = record.lists or record
    return AblationRow(
        name=name,
        embeddings=trials[best].config.embeddings,
        options=ladder[best],
        command=setup.command(base | ladder[best]),
        candidates=[candidates[rung] for rung in sorted(candidates)],
        train=record.train,
        history=record.history,
        by_row=trials[best].by_row,
        **scored.model_dump(include={"validation", "test"}),
    )

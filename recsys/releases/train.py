"""Training as users call it: the pipeline, and then a release."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from recsys.compute import cluster
from recsys.data.dataset import Source
from recsys.errors import RecsysError
from recsys.recommender import Recommender
from recsys.releases.release import Release, prepare_release, release
from recsys.releases.rules import Rules
from recsys.reports.training import training_report
from recsys.runs.folder import RunPath
from recsys.training.job import Job, prepare
from recsys.training.loop import EpochCallback
from recsys.training.options import ConfigSource
from recsys.training.pipeline import fit

Progress = Callable[[Job], AbstractContextManager[EpochCallback | None]]


def train(
    data: Source,
    config: ConfigSource | None = None,
    *,
    out: RunPath | None = None,
    on_epoch: EpochCallback | None = None,
    **options: Any,
) -> Recommender:
    """Fits a model to a file, a MovieLens folder or zip, a named data set or a DataFrame.

    The options are those of `recsys train`, spelled with underscores: `dropout=0.1`, `test="u1.test"`. They
    win over `config`, which is a `Config` or a TOML file's path. The scores are in the result's `record`.

    With `out`, the model is released to that run folder. Where the command would exit 1, this raises
    `RefusedError`.
    """
    options["config"] = config
    rules = Rules.taken_from(options)
    if out is None:
        for name in rules.model_dump(exclude_defaults=True):
            raise RecsysError(f"{name} does not apply: give `out`, the run folder to release the model to")
        return Recommender(fit(prepare(data, **options), on_epoch))
    released = train_into(out, data, rules, lambda _: nullcontext(on_epoch), **options)
    assert released is not None
    released.require()
    return released.model


def train_into(
    run: RunPath,
    data: Source,
    rules: Rules,
    progress: Progress,
    *,
    join: bool = False,
    **options: Any,
) -> Release | None:
    """With `join`, the processes of a torchrun share the work. Only the first reports and gets the result."""
    with cluster.joined(options.get("device", "cpu")) if join else nullcontext():
        first = cluster.rank() == 0
        if not first:
            logging.getLogger("recsys").setLevel(logging.WARNING)
        job = prepare_release(data, run, rules, **options)
        with progress(job) as on_epoch:
            model = fit(job, on_epoch if first else None)
    return release(Recommender(model), job, run, rules, training_report(model.record)) if first else None

"""The commands that change a run folder: train and rollback."""

import gc
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys.cli.options import json_option, run_argument, training_options
from recsys.cli.output import emit, error_table, within_limit
from recsys.runs import folder as run_folder

if TYPE_CHECKING:
    from recsys.metrics import Epoch
    from recsys.recommender import Recommender
    from recsys.training.loop import EpochCallback


@click.command()
@click.argument("data")
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="RUN", help="The run folder.")
@click.option("--max-mse", type=float, help="If validation MSE is above this, save nothing and exit 1.")
@click.option("--store", metavar="URL", help="Also train on the ratings that were posted to the service.")
@training_options
@json_option
def train(data: str, out: Path, max_mse: float | None, as_json: bool, **options: Any) -> None:
    """Fit a model, score the test rows once, and save it.

    DATA is a file, a MovieLens folder or zip, or a name: synthetic, ml-small-2016, ml-100k, ml-1m, ...
    """
    run_folder.check_destination(out)
    if (model := _fit(data, options)) is None:
        return
    from recsys.reports.page import PAGE
    from recsys.reports.training import training_report, verdict

    record = model.record
    validation_mse = record.validation.mse if record.validation else None
    passed = within_limit("validation", validation_mse, max_mse)
    folder = model.save(out, training_report(record)) if passed else None
    lines = [
        f"Fitted in {record.fit_seconds:.1f} s"
        + (f"; validation MSE {validation_mse:.4f}" if validation_mse else ""),
        f"Verdict: {verdict(record)}",
        error_table(record.test) if record.test else "There are no test rows.",
        f"Saved version {model.version}. Report: {folder / PAGE}" if folder else f"Left {out} as it was.",
    ]
    result = (
        record.counts.model_dump() | model.describe() | {"model": folder and folder.name, "passed": passed}
    )
    emit(result, "\n".join(lines), as_json)
    if not passed:
        raise click.exceptions.Exit(1)


@click.command()
@run_argument
@json_option
def rollback(run: Path, as_json: bool) -> None:
    """Make the previous version of RUN current."""
    version = run_folder.rollback(run)
    emit({"model": version}, f"The current version is now {version}", as_json)


def _fit(data: str, options: dict[str, Any]) -> "Recommender | None":
    """Under torchrun, only the first process reports and gets the model."""
    from recsys.model import cluster
    from recsys.training.experiment import Experiment
    from recsys.training.job import prepare
    from recsys.training.pipeline import conclude

    gc.freeze()  # or each full collection walks all that torch and pandas have just imported
    with cluster.joined(options.get("device", "cpu")):
        first = cluster.rank() == 0
        if not first:
            logging.getLogger("recsys").setLevel(logging.WARNING)
        job = prepare(data, **options)
        experiment = Experiment(job)
        with _progress() as advance:
            trial = experiment.fit(job.config, advance if first else None)
        model = conclude(job, experiment, trial)
    return model if first else None


@contextmanager
def _progress() -> Iterator["EpochCallback"]:
    """A bar that appears with the first epoch."""
    from tqdm import tqdm

    bars: list[Any] = []

    def advance(epoch: "Epoch") -> None:
        if not bars:
            bars.append(tqdm(total=epoch.planned, desc="Training", unit="epoch"))
        validation = "" if epoch.validation is None else f", validation MSE {epoch.validation:.4f}"
        bars[0].set_postfix_str(f"train MSE {epoch.train:.4f}{validation}", refresh=False)
        bars[0].update()

    try:
        yield advance
    finally:
        for bar in bars:
            bar.close()

"""`recsys train`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys.cli.options import json_option, training_options
from recsys.cli.output import error_table
from recsys.cli.releases import announce, release_options
from recsys.cli.score import ranking_table
from recsys.releases.rules import Rules

if TYPE_CHECKING:
    from recsys.metrics import Epoch
    from recsys.training.job import Job
    from recsys.training.loop import EpochCallback


@click.command()
@click.argument("data")
@release_options
@training_options
@json_option
def train(data: str, out: Path, as_json: bool, **options: Any) -> None:
    """Fit a model, score the test rows once, and save it as the current version of a run.

    DATA is a file, a MovieLens folder or zip, or a name: synthetic, ml-small-2016, ml-100k, ml-1m, ...
    """
    from recsys.releases.train import train_into
    from recsys.reports.training import verdict

    rules = Rules.taken_from(options)
    if (release := train_into(out, data, rules, _progress, join=True, **options)) is None:
        return
    record, lists = release.model.record, release.model.record.lists
    fitted = f"Fitted in {record.fit_seconds:.1f} s"
    if record.validation:
        fitted += f"; validation MSE {record.validation.mse:.4f}"
    elif lists and lists.validation:
        fitted += f"; validation nDCG@10 {lists.validation.ndcg_at_10:.4f}"
    tables = [error_table(record.test)] if record.test else []
    if lists and lists.test:
        tables.append(ranking_table(lists.test))
    lines = [fitted, f"Verdict: {verdict(record)}", *(tables or ["There are no test rows."])]
    announce(release, record.counts.model_dump() | release.model.describe(), lines, as_json)


@contextmanager
def _progress(job: "Job") -> Iterator["EpochCallback"]:
    """A bar that appears with the first epoch."""
    from recsys.data.progress import progress_bar

    bars: list[Any] = []
    loss = "MSE" if job.scale else "loss"

    def advance(epoch: "Epoch") -> None:
        if not bars:
            bars.append(progress_bar("Training", epoch.planned, "epoch"))
        validation = "" if epoch.validation is None else f", validation {loss} {epoch.validation:.4f}"
        bars[0].set_postfix_str(f"train {loss} {epoch.train:.4f}{validation}", refresh=False)
        bars[0].update()

    try:
        yield advance
    finally:
        for bar in bars:
            bar.close()

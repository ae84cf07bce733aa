"""The commands that tell whether it works in service: experiment and results."""

from pathlib import Path

import click

from recsys.cli.options import json_option, run_argument, store_option
from recsys.cli.output import emit, table
from recsys.experiments.control import start_experiment, stop_experiment


@click.group()
def experiment() -> None:
    """Serve a second version to a share of the users."""


@experiment.command()
@run_argument
@click.argument("version")
@click.option("--share", type=float, default=0.5, show_default=True, help="Of the users, between 0 and 1.")
@json_option
def start(run: Path, version: str, share: float, as_json: bool) -> None:
    """Serve VERSION of RUN to a share of the users, and the current version to the others."""
    started = start_experiment(run, version, share)
    text = (
        f"Version {version} now serves {100 * share:g}% of the users, and {started['control']} the others. "
        f"Ask for lists with a placement, and read `recsys results {run}`."
    )
    emit(started, text, as_json)


@experiment.command()
@run_argument
@json_option
def stop(run: Path, as_json: bool) -> None:
    """Give all users the current version of RUN again."""
    stopped = stop_experiment(run)
    emit(stopped, f"The experiment has ended. Everybody gets version {stopped['control']}.", as_json)


@click.command()
@run_argument
@click.option("--placement", metavar="NAME", help="Only the lists of this placement.")
@store_option
@click.option("--out", type=Path, metavar="FOLDER", help="Where the report goes. By default RUN/results.")
@json_option
def results(run: Path, placement: str | None, store: str | None, out: Path | None, as_json: bool) -> None:
    """Show how often the lists of RUN were followed, and which arm of an experiment is ahead."""
    from recsys.experiments import measuring
    from recsys.experiments.report import results_page

    found = measuring.results(run, placement, store=store, out=out or run / "results")
    page = results_page(found)
    tables = [f"{section.title}:\n{table(section.table)}" for section in page.sections if section.table]
    emit(found, "\n\n".join([page.headline, *page.summary, *tables, f"Report: {found['report']}"]), as_json)

"""Runs the benchmark's sections, and rewrites their tables in docs/benchmarks.md."""

import json
import os
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import click

from . import accuracy, datasets, document, features, ranking, reading, scale, selection, serving, splits
from .environments import CACHE
from .measuring import Row, Tables

Section = Callable[[bool], Tables]


def _tables(**measures: Callable[[bool], list[Row]]) -> Section:
    return lambda quick: ((name.replace("_", "-"), measure(quick)) for name, measure in measures.items())


SECTIONS: dict[str, Section] = {
    "accuracy": accuracy.measure,
    "ranking": ranking.measure,
    "splits": splits.measure,
    "features": features.measure,
    "scale": scale.measure,
    "reading": _tables(reading=reading.measure),
    "selection": _tables(selection=lambda quick: selection.measure(datasets.root(), quick)),
    "serving": _tables(serving=serving.measure, serving_memory=serving.measure_memory),
}


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option("--quick", is_flag=True, help="Small data and validation rows; leaves the docs alone.")
@click.option(
    "--data-dir", type=click.Path(exists=True, file_okay=False, resolve_path=True), envvar="RECSYS_DATA_DIR",
    show_envvar=True, help="The folder that holds ml-100k/ and the other data sets.",
)  # fmt: skip
def main(sections: tuple[str, ...], quick: bool, data_dir: str | None) -> None:
    """Measure the given sections, or all. One that fails does not stop the rest."""
    if data_dir:
        os.environ["RECSYS_DATA_DIR"] = data_dir
    results = CACHE / ("quick" if quick else "full")
    results.mkdir(parents=True, exist_ok=True)
    failed = []
    for section in sections or SECTIONS:
        began = time.perf_counter()
        try:
            _run(section, quick, results / f"{section}.json")
        except Exception:
            traceback.print_exc()
            failed.append(section)
        click.echo(f"{section} took {time.perf_counter() - began:.0f} s", err=True)
    if failed:
        raise click.ClickException(f"These sections failed: {', '.join(failed)}")


def _run(section: str, quick: bool, raw: Path) -> None:
    """Each table is written as soon as it is measured."""
    tables, conditions = {}, document.conditions()
    click.echo(f"# {section}\n\n{conditions}\n")
    for name, rows in SECTIONS[section](quick):
        tables[name], table = rows, document.markdown(rows)
        raw.write_text(json.dumps({"conditions": conditions, "tables": tables}, indent=1))
        click.echo(f"## {name}\n\n{table}\n")
        if not quick:
            document.update({name: table, f"{section}-conditions": conditions})


if __name__ == "__main__":
    main(prog_name="python -m scripts.benchmarks")

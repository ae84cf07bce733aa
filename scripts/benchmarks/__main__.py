"""Runs sections of the benchmark, and rewrites their tables in docs/benchmarks.md."""

import os
import platform
import re
import tempfile
import time
import tomllib
import traceback
from collections.abc import Callable
from pathlib import Path

import click
import torch

from . import list_cost, lists, logs, ratings, scale, serving, speed
from .bench import ROOT, Bench
from .measuring import Row, Rows

PAGE = ROOT / "docs" / "benchmarks.md"
# A section's table stands in the page between <!-- NAME --> and <!-- /NAME -->.
ACCURACY: dict[str, Callable[[Bench], Rows]] = {
    "with-times": ratings.with_times,
    "without-times": ratings.without_times,
    "replay": ratings.replays,
    "cold": ratings.cold,
    "last-event": lists.last_event,
    "clicks": lists.clicks,
    "random-split": lists.random_split,
    "logs": logs.accuracy,
    "explore": logs.explore,
    "audience": logs.audience,
}
TIMED: dict[str, Callable[[Bench], Rows]] = {
    "log-fits": logs.fit_times,
    "fit": speed.fit,
    "list-cost": list_cost.list_cost,
    "everyone": speed.everyone,
    "audience-time": speed.audience,
    "start-up": speed.start_up,
    "throughput": serving.throughput,
    "largest": scale.largest,
    "long-tail": scale.long_tail,
}
SECTIONS = ACCURACY | TIMED


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(list(SECTIONS)))
@click.option(
    "--data-dir", "data", type=click.Path(exists=True, resolve_path=True, path_type=Path), required=True,
    envvar="RECSYS_DATA_DIR", show_envvar=True, help="The folder that holds ml-100k/ and the other sets.",
)  # fmt: skip
@click.option(
    "--cache", type=click.Path(resolve_path=True, path_type=Path), default=ROOT / ".benchmarks",
    help="The folder for the peers' environments and models, and for synthetic files.",
)  # fmt: skip
@click.option("--seeds", type=click.IntRange(1), default=3, show_default=True, help="For our accuracy.")
@click.option("--refit-peers", is_flag=True, help="Measure the peers' accuracy again. It takes hours.")
@click.option("--quick", is_flag=True, help="Check on tiny data that it runs, and leave the page alone.")
def main(
    sections: tuple[str, ...], data: Path, cache: Path, seeds: int, refit_peers: bool, quick: bool
) -> None:
    """Measure the given sections, or all. One that fails does not stop the rest."""
    with tempfile.TemporaryDirectory() as runs:
        bench = Bench(data, cache, Path(runs), quick, refit_peers, 1 if quick else seeds)
        failed = [section for section in sections or SECTIONS if not measure(bench, section)]
    if failed:
        raise click.ClickException(f"These sections failed: {', '.join(failed)}")


def measure(bench: Bench, section: str) -> bool:
    """Prints each row as it comes, and puts the table on the page. False if the section failed."""
    began, rows = time.perf_counter(), []
    try:
        for row in SECTIONS[section](bench):
            click.echo(f"{section}, {time.perf_counter() - began:.0f} s: {row}", err=True)
            rows.append(row)
    except Exception:
        traceback.print_exc()
        return False
    text = markdown(rows) + (f"\n\n{conditions()}" if section in TIMED else "")
    click.echo(f"\n## {section}, in {time.perf_counter() - began:.0f} s\n\n{text}\n")
    if not bench.quick:
        PAGE.write_text(with_table(PAGE.read_text("utf-8"), section, text), "utf-8")
    return True


def with_table(page: str, section: str, text: str) -> str:
    opening, closing = f"<!-- {section} -->", f"<!-- /{section} -->"
    return f"{page[: page.index(opening)]}{opening}\n\n{text}\n\n{page[page.index(closing) :]}"


def markdown(rows: list[Row]) -> str:
    labels = list(dict.fromkeys(label for row in rows for label in row))
    columns = [[label, "---", *_cells([row.get(label, "") for row in rows])] for label in labels]
    return "\n".join(f"| {' | '.join(line)} |" for line in zip(*columns, strict=True))


def conditions() -> str:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    # An editable install keeps the version that it had when it was installed.
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    libraries = f"recsys {ours}, torch {torch.__version__}"
    machine = f"{models[0] if models else platform.machine()}, {os.cpu_count()} cores"
    return f"*{machine}, {torch.get_num_threads()} in use; Python {platform.python_version()}, {libraries}.*"


def _cells(values: list[object]) -> list[str]:
    """The floats of a column all get as many decimals as the longest, and at most four."""
    floats = [f"{value:.4f}".rstrip("0") for value in values if isinstance(value, float)]
    decimals = max((len(text.partition(".")[2]) for text in floats), default=0)

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.{decimals}f}"
        return f"{value:,}" if isinstance(value, int) else str(value)

    return [cell(value) for value in values]


if __name__ == "__main__":
    main(prog_name="python -m scripts.benchmarks")

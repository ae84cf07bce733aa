"""The commands that look after the versions of a run, and the flags that gate a new one."""

import logging
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys.cli.options import (
    Command,
    decorated,
    flags_of,
    grouped_option,
    json_option,
    pop_given,
    run_argument,
    store_option,
)
from recsys.cli.output import emit, table
from recsys.config import Heading
from recsys.releases import upkeep
from recsys.releases.rules import Rules
from recsys.runs import folder as run_folder

if TYPE_CHECKING:
    from recsys.releases.release import Release

log = logging.getLogger(__name__)


def release_options(command: Command) -> Command:
    """Passes the command `out`, `store`, and those of the `Rules` that were given."""

    @wraps(command)
    def with_rules(**arguments: Any) -> None:
        rules = pop_given(arguments, Rules.model_fields)
        command(**arguments, **rules)

    out = grouped_option(
        "--out", type=Path, required=True, metavar="RUN", help="The run folder.", heading=Heading.RELEASE
    )
    store = grouped_option(
        "--store",
        metavar="URL",
        help="Also train on what was posted to the service.",
        heading=Heading.READING,
    )
    return decorated(with_rules, out, store, *flags_of(Rules, Heading.RELEASE))


def announce(release: "Release", result: dict[str, Any], lines: list[str], as_json: bool) -> None:
    """Prints a command's result with what became of its model, and exits 1 if that was refused."""
    from recsys.reports.page import PAGE

    folder, comparison = release.folder, release.comparison
    if comparison and not release.objections:
        lines = [*lines, f"Beside the version that was current: {comparison}"]
    if folder:
        lines = [*lines, f"Report: {folder / PAGE}"]
    outcome = {
        "model": folder and folder.name,
        "current": release.current,
        "against": comparison and comparison.model_dump(),
    }
    conclude(result | outcome, [*lines, str(release)], release.objections, as_json)


def conclude(result: dict[str, Any], lines: list[str], objections: list[str], as_json: bool) -> None:
    """Prints a result, and exits 1 if it failed a check."""
    emit(result | {"passed": not objections, "objections": objections}, "\n".join(lines), as_json)
    for objection in objections:
        log.error("FAILED: %s", objection)
    if objections:
        raise click.exceptions.Exit(1)


@click.command()
@run_argument
@json_option
def versions(run: Path, as_json: bool) -> None:
    """List the versions of RUN, newest first."""
    found = upkeep.versions(run)
    rows = [
        {name: v[name] for name in ("version", "status", "users", "events")}
        | {"test MSE": v["test_mse"], "test nDCG": v["test_ndcg_at_10"], "data": v["fault"] or v["source"]}
        for v in found
    ]
    emit({"versions": found}, table(rows), as_json)


@click.command()
@run_argument
@click.argument("version")
@json_option
def promote(run: Path, version: str, as_json: bool) -> None:
    """Make VERSION the current version of RUN."""
    _say_current(run_folder.promote(run, version), as_json)


@click.command()
@run_argument
@json_option
def rollback(run: Path, as_json: bool) -> None:
    """Make the previous version of RUN current."""
    _say_current(run_folder.rollback(run), as_json)


@click.command()
@run_argument
@click.option(
    "--keep", type=int, required=True, metavar="N", help="How many to keep, the current one included."
)
@json_option
def prune(run: Path, keep: int, as_json: bool) -> None:
    """Delete all but N versions of RUN.

    It keeps, in this order: the current one, the one served before it, a freshly staged one, the others
    that were served, and the newest of the rest.
    """
    deleted, kept = run_folder.prune(run, keep), run_folder.versions(run)
    emit(
        {"deleted": deleted, "kept": kept},
        f"Deleted {len(deleted)} version(s), and kept {len(kept)}",
        as_json,
    )


@click.command()
@run_argument
@click.option("--user", required=True, metavar="ID", help="The user to erase.")
@store_option
@json_option
def forget(run: Path, user: str, store: str | None, as_json: bool) -> None:
    """Erase a user: from the store and the service now, and from every later training."""
    erased = upkeep.forget(run, user, store=store)
    text = (
        f"Erased user {user!r} and {erased['events']:,} stored event(s) from {erased['store']}. "
        "Servers that use it treat them as a stranger.\n"
        f"Saved versions still hold their events. To remove those, train with that --store, then run "
        f"`recsys prune {run} --keep 1`."
    )
    emit({"user_id": user} | erased, text, as_json)


def _say_current(version: str, as_json: bool) -> None:
    emit({"model": version}, f"The current version is now {version}", as_json)

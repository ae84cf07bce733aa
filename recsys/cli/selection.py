"""The commands that compare and check models: cv, tune, ablate and diagnose."""

from pathlib import Path
from typing import Any

import click

from recsys.cli.options import json_option, training_options
from recsys.cli.output import emit, table
from recsys.cli.releases import announce, release_options

SCORES = {"mse": "MSE", "rmse": "RMSE", "mae": "MAE"}
SCORES |= {"ndcg_at_10": "nDCG@10", "recall_at_10": "recall@10", "coverage": "coverage"}

report_option = click.option(
    "--out", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Folder for the report."
)


@click.command()
@click.argument("data")
@click.option("--folds", type=int, default=4, show_default=True, help="Number of folds.")
@training_options
@json_option
def cv(data: str, as_json: bool, **options: Any) -> None:
    """Cross-validate on the non-test rows of DATA."""
    from recsys.selection.cross_validation import cross_validate

    result = cross_validate(data, **options).model_dump()
    named = [*enumerate(result["folds"], start=1), ("mean", result["mean"]), ("std", result["std"])]
    rows = [
        {"fold": str(name)} | {SCORES[key]: found[key] for key in result["mean"]} for name, found in named
    ]
    emit(result, table(rows), as_json)


@click.command()
@click.argument("data")
@release_options
@click.option(
    "--trials", type=int, help="Stop once the study holds this many.  [default: 30, or none with --timeout]"
)
@click.option("--timeout", type=float, metavar="SECONDS", help="Stop searching after this long.")
@click.option(
    "--strategy",
    type=click.Choice(["random", "ramp"]),
    default="random",
    show_default=True,
    help="A wide and then a fine random search, or a ramp of the MLP's capacity.",
)
@click.option("--folds", type=int, help="Score each trial by this many folds, not on the validation rows.")
@click.option(
    "--study",
    metavar="URL",
    envvar="RECSYS_STUDY",
    show_envvar=True,
    help="A SQLite path, or a PostgreSQL URL that several machines share.  [default: inside RUN]",
)
@training_options
@json_option
def tune(data: str, out: Path, as_json: bool, **options: Any) -> None:
    """Search for the best options, then train the final model.

    Training options that you give stay fixed. Run the same command again to resume.
    """
    from recsys.releases.release import CONFIG_FILE
    from recsys.reports.page import PAGE
    from recsys.reports.search import search_outcome
    from recsys.reports.training import training_tiles, verdict
    from recsys.selection.tuning import search_and_release

    tuned = search_and_release(data, out, **options)
    assert tuned.release is not None
    search, record, folder = tuned.search, tuned.model.record, tuned.version
    command, tested = search.setup.command(search.best.options), f"test {search.measure}"
    lines = [". ".join(search_outcome(search)), f"Verdict: {verdict(record)}"]
    if (score := training_tiles(record).get(tested)) is not None:
        lines.append(f"The {tested} is {score:.4f}")
    lines.append(f"To train it again: {command}")
    result = search.model_dump(mode="json") | {"command": command}
    result |= record.model_dump(mode="json", include={"validation", "test", "lists"})
    if folder:
        result |= {"config": str(folder / CONFIG_FILE), "report": str(folder / PAGE)}
    announce(tuned.release, result, lines, as_json)


@click.command()
@click.argument("data")
@report_option
@training_options
@json_option
def ablate(data: str, out: Path, as_json: bool, **options: Any) -> None:
    """Compare no regulariser, each alone, and all.

    With ratings, embeddings are learned here unless you say otherwise. Models are not refitted.
    """
    from recsys.reports.ablation import ablation_outcome, ablation_report, ablation_table
    from recsys.reports.folder import ReportFolder
    from recsys.selection import ablation

    folder = ReportFolder(out, "ablate")
    result = ablation.ablate(data, **options)
    page = folder.write(ablation_report(result))
    text = "\n".join([table(ablation_table(result)), *ablation_outcome(result), f"Report: {page}"])
    emit(result.model_dump(mode="json") | {"report": str(page)}, text, as_json)


@click.command()
@report_option
@json_option
def diagnose(out: Path, as_json: bool) -> None:
    """Check the regularisers on toy problems. It exits 1 if a check fails."""
    from recsys.diagnostics import suite
    from recsys.reports.diagnosis import diagnosis_report
    from recsys.reports.folder import ReportFolder

    folder = ReportFolder(out, "diagnose")
    diagnosis = suite.diagnose()
    page = folder.write(diagnosis_report(diagnosis))
    lines = [f"{'passed' if c.passed else 'FAILED'}  {c.name}: {c.detail}" for c in diagnosis.checks]
    result = diagnosis.model_dump(include={"checks"}) | {"passed": diagnosis.passed, "report": str(page)}
    emit(result, "\n".join([*lines, f"Report: {page}"]), as_json)
    if not diagnosis.passed:
        raise click.exceptions.Exit(1)

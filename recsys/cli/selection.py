"""The commands that compare and check models: cv, tune, ablate and diagnose."""

from pathlib import Path
from typing import Any

import click

from recsys.cli.options import json_option, training_options
from recsys.cli.output import emit, table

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
    rows = [{"fold": str(name), "MSE": s["mse"], "RMSE": s["rmse"], "MAE": s["mae"]} for name, s in named]
    emit(result, table(rows), as_json)


@click.command()
@click.argument("data")
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="RUN", help="The run folder.")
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
    from recsys.reports.flags import as_flags
    from recsys.reports.page import PAGE
    from recsys.selection import tuning

    tuned = tuning.tune(data, out, **options)
    assert tuned.version is not None
    search, record = tuned.search, tuned.model.record
    paths = {"config": str(tuned.version / tuning.CONFIG_FILE), "report": str(tuned.version / PAGE)}
    lines = [
        f"Best of {len(search.trials)} trials: {as_flags(search.best.options)}",
        f"Validation MSE {search.best.validation:.4f}"
        + (f", test MSE {record.test.mse:.4f}" if record.test else ""),
        *(f"{name.capitalize()}: {path}" for name, path in paths.items()),
    ]
    result = (
        search.model_dump(mode="json")
        | record.model_dump(mode="json", include={"validation", "test"})
        | paths
    )
    emit(result, "\n".join(lines), as_json)


@click.command()
@click.argument("data")
@report_option
@training_options
@json_option
def ablate(data: str, out: Path, as_json: bool, **options: Any) -> None:
    """Compare no regulariser, each alone, and all.

    Here embeddings are learned unless you say otherwise, and models are not refitted.
    """
    from recsys.reports.ablation import ablation_report, ablation_table
    from recsys.reports.folder import ReportFolder
    from recsys.selection import ablation

    folder = ReportFolder(out, "ablate")
    result = ablation.ablate(data, **options)
    page = folder.write(ablation_report(result))
    text = f"{table(ablation_table(result))}\nReport: {page}"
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

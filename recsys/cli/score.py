"""The commands that apply a model to a file: evaluate and predict."""

from pathlib import Path

import click

from recsys.cli.options import drop_seen_option, json_option, reading_options, run_argument
from recsys.cli.output import emit, error_table, table, within_limit, write
from recsys.cli.recommend import given_ratings, ratings_option, warn_of_unknown_items
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError


@click.command()
@run_argument
@click.argument("file", required=False)
@click.option("--max-mse", type=float, help="Exit 1 if test MSE is above this.")
@click.option("--ranking", is_flag=True, help="Also score top-10 lists over the whole catalogue.")
@drop_seen_option
@reading_options
@json_option
def evaluate(
    run: Path, file: str | None, max_mse: float | None, ranking: bool, drop_seen: bool | None,
    reading: ReadOptions, as_json: bool,
) -> None:  # fmt: skip
    """Score the ratings in FILE, or the run's own test rows."""
    from recsys import load
    from recsys.data.dataset import load_dataset
    from recsys.evaluation import held_out

    model = load(run)
    if file is not None:
        ratings = held_out.unseen(load_dataset(file, reading).events, model.fitted_ratings(), bool(drop_seen))
    elif drop_seen or reading.model_fields_set:
        raise RecsysError("the options for reading a FILE do not apply without one")
    elif model.test_ratings is None:
        raise RecsysError(f"{run} was trained without test rows; give a FILE of ratings to score")
    else:
        ratings = model.test_ratings

    scores = held_out.evaluate(model, ratings)
    result = scores.model_dump() | {"model": model.version}
    text = f"{error_table(scores)}\nMAE {scores.mae:.4f}, log loss {scores.log_loss:.4f}, "
    text += f"calibration error of the chance of liking {scores.calibration_error:.4f}"
    if ranking:
        ranked = held_out.evaluate_ranking(model, ratings)
        result |= ranked.model_dump()
        rows = [
            {"top 10": name, "nDCG": s.ndcg_at_10, "recall": s.recall_at_10, "coverage": s.coverage}
            for name, s in (("model", ranked), ("popularity", ranked.popularity))
        ]
        text += f"\n{table(rows)}"
    passed = within_limit("test", scores.mse, max_mse)
    emit(result | {"passed": passed}, text, as_json)
    if not passed:
        raise click.exceptions.Exit(1)


@click.command()
@run_argument
@click.argument("pairs")
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="FILE", help="CSV or Parquet.")
@click.option("--distribution", is_flag=True, help="Add the probability of each rating level.")
@ratings_option
@reading_options
@json_option
def predict(
    run: Path,
    pairs: str,
    out: Path,
    distribution: bool,
    rate: tuple[str, ...],
    reading: ReadOptions,
    as_json: bool,
) -> None:
    """Predict a rating for each row of PAIRS, in the same order."""
    from recsys import load
    from recsys.data.dataset import read_pairs

    answer = load(run).predict(
        *read_pairs(pairs, reading)[:2], ratings=given_ratings(rate), distribution=distribution
    )
    warn_of_unknown_items(answer)
    write(out, [answer], as_json, source=pairs)

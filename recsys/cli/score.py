"""The commands that apply a model to a file: evaluate and predict."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys.cli.options import drop_seen_option, json_option, reading_options, run_argument
from recsys.cli.output import error_table, table, write
from recsys.cli.recommend import given_ratings, ratings_option, warn_of_unknown_items
from recsys.cli.releases import conclude
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError
from recsys.releases.rules import missed_limits

if TYPE_CHECKING:
    from recsys.data.events import Events
    from recsys.evaluation.replay import Replay
    from recsys.metrics import Evaluation, Group, RankingEvaluation
    from recsys.recommender import Recommender

log = logging.getLogger(__name__)


@click.command()
@run_argument
@click.argument("file", required=False)
@click.option("--max-mse", type=float, help="Exit 1 if test MSE is above this; with --replay, the replay's.")
@click.option("--min-ndcg", type=float, help="Exit 1 if nDCG@10 is below this; with --replay, the replay's.")
@click.option("--ranking", is_flag=True, help="Also score top-10 lists over the whole catalogue.")
@click.option(
    "--replay", is_flag=True, help="Also predict each event from earlier ones, and then take it in."
)
@click.option("--version", metavar="V", help="The version to score.  [default: the current one]")
@click.option(
    "--against", metavar="V", help="Compare with this version, or with `current`, on the same rows."
)
@drop_seen_option
@reading_options
@json_option
def evaluate(
    run: Path, file: str | None, max_mse: float | None, min_ndcg: float | None, ranking: bool, replay: bool,
    version: str | None, against: str | None, drop_seen: bool | None, reading: ReadOptions, as_json: bool,
) -> None:  # fmt: skip
    """Score the events in FILE, or the run's own test rows."""
    from recsys.evaluation.comparison import compare
    from recsys.recommender import open_version

    model = open_version(run, version)
    other = None if against is None else open_version(run, None if against == "current" else against)
    if model.scale is None and max_mse is not None:
        raise RecsysError("--max-mse does not apply: there are no ratings. Gate the lists with --min-ndcg")
    events = _events(model, file, reading, bool(drop_seen))
    # A replay changes its model, so it gets one of its own.
    replayed = _replay(open_version(run, model.version), events, own_rows=file is None) if replay else None
    scores, ranked = _scores(
        model, events, ranking or model.scale is None or (min_ndcg is not None and not replay)
    )

    result: dict[str, Any] = {"model": model.version}
    lines = []
    if scores:
        result |= scores.model_dump()
        lines += [
            error_table(scores),
            f"MAE {scores.mae:.4f}, log loss {scores.log_loss:.4f}, "
            f"calibration error of the chance of liking {scores.calibration_error:.4f}",
        ]
    if ranked:
        result |= ranked.model_dump()
        lines.append(ranking_table(ranked))
    if replayed:
        result["replay"] = replayed.model_dump()
        lines.append(_replay_table(replayed))
    if other:
        found = compare(model, other, events if file else None)
        result["against"] = {"version": other.version} | found.model_dump()
        lines.append(f"Against {other.version}: {found}. Verdict: {found.verdict}")

    if replayed:
        mse, ndcg = replayed.rmse and replayed.rmse**2, replayed.ndcg_at_10
    else:
        mse, ndcg = scores.mse if scores else None, ranked.ndcg_at_10 if ranked else None
    missed = list(missed_limits("replay" if replay else "test", mse, max_mse, ndcg, min_ndcg))
    conclude(result, lines, missed, as_json)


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
    """Predict a rating for each row of PAIRS, in the same order: at the row's time, or else now."""
    from recsys import load
    from recsys.data.dataset import read_pairs

    users, items, times = read_pairs(pairs, reading)
    answer = load(run).predict(
        users, items, times=times, ratings=given_ratings(rate), distribution=distribution
    )
    warn_of_unknown_items(answer)
    write(out, [answer], as_json, source=pairs)


def ranking_table(ranked: "RankingEvaluation") -> str:
    return table(
        [
            {"top 10": name, "nDCG": s.ndcg_at_10, "recall": s.recall_at_10, "coverage": s.coverage}
            for name, s in (("model", ranked), ("popularity", ranked.popularity))
        ]
    )


def _events(model: "Recommender", file: str | None, reading: ReadOptions, drop_seen: bool) -> "Events | None":
    """The rows to score. None for a version that has scored its test rows and then fitted them."""
    from recsys.data.dataset import load_dataset
    from recsys.evaluation.held_out import unseen

    if file is not None:
        return unseen(load_dataset(file, reading).events, model.fitted_ratings(), drop_seen)
    if drop_seen or reading.model_fields_set:
        raise RecsysError("the options for reading a FILE do not apply without one")
    if model.test_ratings is None and model.scored is None:
        raise RecsysError("this version was trained without test rows; give a FILE of events to score")
    return model.test_ratings


def _scores(
    model: "Recommender", events: "Events | None", ranking: bool
) -> "tuple[Evaluation | None, RankingEvaluation | None]":
    from recsys.evaluation.held_out import evaluate
    from recsys.evaluation.ranking import evaluate_ranking

    if events is None:
        log.info("This version has fitted its test rows. These are its scores from before it did.")
        ranked = model.record.lists.test if ranking and model.record.lists else None
        return model.record.test, ranked
    scores = evaluate(model, events) if model.scale and events.rated.any() else None
    return scores, evaluate_ranking(model, events) if ranking or not scores else None


def _replay(model: "Recommender", events: "Events | None", own_rows: bool) -> "Replay":
    from tqdm import tqdm

    from recsys.evaluation.replay import replay

    config = model.record.config
    if events is None:
        raise RecsysError("with --fit-test, the test rows were fitted. Give a FILE of later events to replay")
    if own_rows and config.test_fraction and config.split != "time":
        raise RecsysError(
            f"a replay needs events later than the fitted ones, and the test rows of a {config.split} "
            "split lie among them. Train with --split time, or give a FILE of later events"
        )
    with tqdm(total=len(events), desc="Replaying", unit="event") as bar:
        return replay(model, events, bar.update)


def _replay_table(replayed: "Replay") -> str:
    groups: list[tuple[str, Replay | Group]] = [("all", replayed), *((g.label, g) for g in replayed.groups)]
    rows = [
        {"replay": label, "ratings": None if g is replayed else g.count}
        | {"RMSE": g.rmse, "live biases": g.baseline_rmse, "std": g.std}
        for label, g in groups
    ]
    lines = [] if replayed.rmse is None else [table(rows)]
    if replayed.ndcg_at_10 is not None:
        ours, trending = replayed.ndcg_at_10, replayed.baseline_ndcg_at_10
        lines.append(f"Replay nDCG@10 {ours:.4f}, against {trending:.4f} for trending items")
    return "\n".join(lines)

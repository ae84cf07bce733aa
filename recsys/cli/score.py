"""The commands that apply a model to a file: evaluate and predict."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys.cli.options import (
    distribution_option,
    drop_seen_option,
    json_option,
    network_option,
    reading_options,
    run_argument,
    served_model,
    store_option,
)
from recsys.cli.output import error_table, table, write
from recsys.cli.recommend import given_ratings, ratings_option, warn_of_unknown_items
from recsys.cli.releases import conclude
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError

if TYPE_CHECKING:
    from recsys.evaluation.replay import Replay
    from recsys.metrics import Group, OtherLists, RankingEvaluation


@click.command()
@run_argument
@click.argument("file", required=False)
@click.option("--max-mse", type=float, help="Exit 1 if test MSE is above this; with --replay, the replay's.")
@click.option("--min-ndcg", type=float, help="Exit 1 if nDCG@10 is below this; with --replay, the replay's.")
@click.option("--ranking", is_flag=True, help="Also score top-10 lists.")
@click.option("--k", metavar="K,...", help="Also give nDCG, recall, hit rate and MRR at these lengths.")
@click.option(
    "--lists", metavar="FILE", help="Also score another system's lists: user, item, and rank or score."
)
@click.option(
    "--replay", is_flag=True, help="Also predict each event from earlier ones, and then take it in."
)
@click.option("--version", metavar="V", help="The version to score.  [default: the current one]")
@click.option(
    "--against", metavar="V", help="Compare with this version, or with `current`, on the same rows."
)
@drop_seen_option
@network_option
@reading_options
@json_option
def evaluate(
    run: Path, file: str | None, k: str | None, version: str | None, against: str | None, network: str | None,
    drop_seen: bool | None, reading: ReadOptions, as_json: bool, **options: Any,
) -> None:  # fmt: skip
    """Score the events in FILE, or the run's own test rows."""
    from recsys.recommender import Recommender
    from recsys.runs import files as run_files

    model = Recommender(run_files.read(run, version, network))
    other = None
    if against is not None:
        other = Recommender(run_files.read(run, None if against == "current" else against, network))
    options |= reading.model_dump(exclude_unset=True)
    found = model.evaluate(file, drop_seen=bool(drop_seen), k=_lengths(k), against=other, **options)
    result: dict[str, Any] = {"model": model.version}
    lines = []
    if scores := found.scores:
        result |= scores.model_dump()
        lines += [
            error_table(scores),
            f"MAE {scores.mae:.4f}, log loss {scores.log_loss:.4f}, "
            f"calibration error of the chance of liking {scores.calibration_error:.4f}",
        ]
    if ranked := found.ranking:
        result |= ranked.model_dump(exclude={"at"}) | {"ranking": ranked.model_dump()}
        result |= {"lists": found.lists.model_dump()} if found.lists else {}
        lines.append(ranking_table(ranked, found.lists))
    if replayed := found.replay:
        result["replay"] = replayed.model_dump()
        lines.append(_replay_table(replayed))
    if other and found.against:
        result["against"] = {"version": other.version} | found.against.model_dump()
        lines.append(f"Against {other.version}: {found.against}. Verdict: {found.against.verdict}")
    conclude(result, lines, found.objections, as_json)


@click.command()
@run_argument
@click.argument("pairs")
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="FILE", help="CSV or Parquet.")
@distribution_option
@ratings_option
@store_option
@network_option
@reading_options
@json_option
def predict(
    run: Path, pairs: str, out: Path, distribution: bool, rate: tuple[str, ...], store: str | None,
    network: str | None, reading: ReadOptions, as_json: bool,
) -> None:  # fmt: skip
    """Predict a rating for each row of PAIRS, in the same order: at the row's time, or else now."""
    from recsys.data.dataset import read_pairs

    users, items, times = read_pairs(pairs, reading)
    answer = served_model(run, store, network).predict(
        users, items, times=times, ratings=given_ratings(rate), distribution=distribution
    )
    warn_of_unknown_items(answer)
    write(out, [answer], as_json, source=pairs)


def ranking_table(ranked: "RankingEvaluation", theirs: "OtherLists | None" = None) -> str:
    named = {"model": ranked, "popularity": ranked.popularity, "--lists": theirs}
    named["model, all test users"] = ranked.all_test_users
    systems = {name: scores for name, scores in named.items() if scores}
    top_ten = [
        {"top 10": name, "nDCG": s.ndcg_at_10, "recall": s.recall_at_10, "coverage": s.coverage}
        for name, s in systems.items()
    ]
    by_length = [
        {"lists": name, "k": int(k), "nDCG": s.at[k].ndcg, "recall": s.at[k].recall}
        | {"hit rate": s.at[k].hit_rate, "MRR": s.at[k].mrr}
        for k in ranked.at
        for name, s in systems.items()
    ]
    lines = [table(top_ten), table(by_length), ranked.users_covered]
    if theirs:
        found = f"{theirs.against}. Verdict: {theirs.against.verdict}"
        lines.append(f"Against --lists, which has {theirs.listed_users:,} of these users: {found}")
    return "\n".join(filter(None, lines))


def _lengths(text: str | None) -> list[int]:
    try:
        return [] if text is None else [int(part) for part in text.split(",")]
    except ValueError:
        raise RecsysError(f"--k takes lengths, as in 5,10,20, not {text!r}") from None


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

"""The commands that list items: recommend and similar, and the one that lists users: audience."""

import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from recsys.cli.options import (
    Command,
    decorated,
    distribution_option,
    json_option,
    network_option,
    run_argument,
    served_model,
    store_option,
)
from recsys.cli.output import emit, table, write
from recsys.errors import RecsysError

if TYPE_CHECKING:
    import pandas as pd

    from recsys.recommender import Recommender

log = logging.getLogger(__name__)


class Json(click.ParamType):  # type: ignore[type-arg]  # older clicks take no type argument
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return json.loads(value)
        except (ValueError, RecursionError) as error:
            self.fail(f"it is not JSON: {error}", param, ctx)


PAGE_OPTIONS = (
    store_option,
    network_option,
    click.option("-n", type=click.IntRange(min=1), default=10, show_default=True, help="How many to list."),
    click.option("--offset", type=click.IntRange(min=0), default=0, help="Skip this many, for a later page."),
)
FILTER_OPTIONS = (
    *PAGE_OPTIONS,
    click.option("--where", type=Json(), help='Only items that pass, as in {"price": {"$lte": 50}}.'),
    click.option("--include", multiple=True, metavar="ITEM", help="Choose only among these. Repeatable."),
    click.option("--exclude", multiple=True, metavar="ITEM", help="Never list these. Repeatable."),
    click.option(
        "--tag",
        "--genre",
        "tags",
        multiple=True,
        help="Only items with this genre or tag. Repeat it to need several.",
    ),
    click.option(
        "--min-ratings", type=click.IntRange(min=0), default=0, help="Only items with this many events."
    ),
)
seen_option = click.option(
    "--seen",
    type=click.Choice(["exclude", "allow", "only"]),
    help="What has been had; by default, as in training.",
)
ratings_option = click.option(
    "--rate", multiple=True, metavar="ITEM=RATING", help="Fold this rating into the user's own. Repeatable."
)


def page_options(command: Command) -> Command:
    return decorated(command, *PAGE_OPTIONS)


def filter_options(command: Command) -> Command:
    return decorated(command, *FILTER_OPTIONS)


@click.command()
@run_argument
@click.option("--user", metavar="ID", help="The user; leave it out for a newcomer.")
@click.option("--all", "everyone", is_flag=True, help="Write every user's list to --out.")
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="CSV or Parquet, with --all.")
@ratings_option
@click.option("--event", "events", multiple=True, metavar="ITEM", help="Add an unrated event. Repeatable.")
@filter_options
@seen_option
@click.option(
    "--boost", type=Json(), multiple=True, help='As in {"where": {"brand": "Acme"}, "by": 2}. Repeatable.'
)
@click.option("--at-most", multiple=True, metavar="FIELD=N", help="Of each label, as in brand=2. Repeatable.")
@click.option("--explore", type=float, help="From 0 to 1: the share of places for items with few events.")
@click.option(
    "--rank-by", type=click.Choice(["interest", "rating"]), default="interest", show_default=True,
    help="The chance to be liked next, or the predicted rating alone.",
)  # fmt: skip
@click.option(
    "--diversity", type=click.FloatRange(0, 1), default=0.0, help="From 0 to 1: trade accuracy for variety."
)
@click.option("--time", metavar="TIME", help="Use the trends of this earlier moment: Unix seconds or a date.")
@click.option(
    "--reasons", type=click.IntRange(min=0), default=0, help="Name this many liked items behind each item."
)
@click.option("--placement", metavar="NAME", help="Record the list in the store as shown here, such as home.")
@distribution_option
@json_option
def recommend(
    run: Path, user: str | None, everyone: bool, out: Path | None, rate: tuple[str, ...],
    events: tuple[str, ...], reasons: int, placement: str | None, distribution: bool, as_json: bool,
    **options: Any,
) -> None:  # fmt: skip
    """List the best items for one user, or for all."""
    if everyone != (out is not None):
        raise RecsysError("--all and --out go together")
    if everyone and (user is not None or rate or events or reasons or placement or distribution):
        raise RecsysError(
            "--user, --rate, --event, --reasons, --placement and --distribution "
            "are for one user, not for --all"
        )
    if not (everyone or user is not None or rate or events):
        raise RecsysError(
            "say whom to recommend for: --user ID, --rate ITEM=RATING, --event ITEM, or --all --out FILE"
        )
    model = served_model(run, options.pop("store"), options.pop("network"))
    _check_filters(model, options)
    options["boost"] = [
        rule for given in options["boost"] for rule in (given if isinstance(given, list) else [given])
    ]
    options["at_most"] = dict(_assignments("--at-most", "FIELD=N", options["at_most"], int))
    if out is not None:
        return write(out, _with_progress(model, options), as_json)

    person = model.user(user, given_ratings(rate), events)
    answer = model.recommend(
        person, reasons=reasons, placement=placement, distribution=distribution, **options
    )
    warn_of_unknown_items(answer)
    if not person.known:
        log.warning("The model knows nothing of this user, so these are popular items that most people like")
    result = {"user_id": person.id, "user_known": person.known, "unknown_items": person.unknown_items or []}
    if placement is not None:
        result["list_id"] = answer.attrs["list_id"]
    return _emit_items(answer.drop(columns="user_known"), result | {"model": model.version}, as_json)


@click.command()
@run_argument
@click.option("--item", required=True, metavar="ID", help="The item to compare with.")
@click.option(
    "--by", type=click.Choice(["likeness", "together"]), help="Rivals, or what shares an order or a visit."
)
@filter_options
@json_option
def similar(run: Path, item: str, as_json: bool, **options: Any) -> None:
    """List the items nearest to one."""
    model = served_model(run, options.pop("store"), options.pop("network"))
    _check_filters(model, options)
    _emit_items(model.similar_items(item, **options), {"model": model.version}, as_json)


@click.command()
@run_argument
@click.option("--item", required=True, metavar="ID", help="The item to find users for.")
@seen_option
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Write them as CSV or Parquet.")
@page_options
@json_option
def audience(run: Path, item: str, out: Path | None, as_json: bool, **options: Any) -> None:
    """List the users who are likeliest to choose an item."""
    model = served_model(run, options.pop("store"), options.pop("network"))
    answer = model.audience(item, **options)
    if out is not None:
        return write(out, [answer], as_json)
    users = json.loads(answer.to_json(orient="records"))
    return emit({"model": model.version, "users": users}, table(users) or "No user is eligible.", as_json)


def given_ratings(entries: tuple[str, ...]) -> list[tuple[str, Any]] | None:
    return _assignments("--rate", "ITEM=RATING", entries, float) or None


def _assignments(flag: str, form: str, entries: tuple[str, ...], number: type) -> list[tuple[str, Any]]:
    pairs = []
    for entry in entries:
        try:
            name, value = entry.rsplit("=", 1)
            pairs.append((name, number(value)))
        except ValueError:
            raise RecsysError(f"{flag} takes {form}, with a number after the =, not {entry!r}") from None
    return pairs


def warn_of_unknown_items(answer: "pd.DataFrame") -> None:
    if unknown := answer.attrs["unknown_items"]:
        log.warning("Left out the items that the model does not know: %s", ", ".join(unknown))


def _check_filters(model: "Recommender", options: dict[str, Any]) -> None:
    named = options["include"] + options["exclude"]
    if strangers := [repr(id) for id in named if model.catalogue.row(id) == model.catalogue.unknown]:
        log.warning("The model has no item %s; repeat the flag for each item", ", ".join(strangers))
    options["include"] = options["include"] or None


def _with_progress(model: "Recommender", options: dict[str, Any]) -> Iterator["pd.DataFrame"]:
    from recsys.data.progress import progress_bar

    with progress_bar("Recommending", len(model.user_ids()), "user") as bar:
        for lists in model.recommend_all(**options):
            yield lists
            bar.update(lists["user_id"].nunique())


def _emit_items(answer: "pd.DataFrame", result: dict[str, Any], as_json: bool) -> None:
    items = json.loads(answer.to_json(orient="records"))
    rows = [{name: _readable(name, value) for name, value in item.items()} for item in items]
    emit(result | {"items": items}, table(rows) or "No item is eligible.", as_json)


def _readable(name: str, value: Any) -> Any:
    if name == "reasons":
        return "; ".join(map(_reason, value))
    return " ".join(f"{p:.2f}" for p in value) if name == "probabilities" else value


def _reason(reason: dict[str, Any]) -> str:
    name: str = reason.get("title") or reason["item_id"]
    if reason.get("rating") is not None:
        return f"{name}: {reason['rating']:g}"
    how = [reason.get("kind"), reason.get("count", 1) > 1 and f"{reason['count']} times"]
    return f"{name}: {' '.join(filter(None, how))}" if any(how) else name

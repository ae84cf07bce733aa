"""What may be asked of a model. Python's keywords and HTTP's bodies are both checked by these."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import date
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import pandas as pd
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from recsys.answers.fields import MAX_RULES, Distribution, EventTime, Id, Ids, Moment, Text, Wanted
from recsys.config import validated
from recsys.data.events import Events
from recsys.data.ids import canonical_id
from recsys.errors import RecsysError
from recsys.keywords import check_keywords
from recsys.lists.rules import Seen

Request = TypeVar("Request", bound=BaseModel)
Where = Annotated[dict[str, Any], Field(description='A filter, such as {"price": {"$lte": 50}}')]


class Body(BaseModel):
    """JSON has types of its own, so none is converted. A misspelt field is refused, not ignored."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class ItemRating(Body):
    item_id: Id
    rating: float
    time: EventTime = None


class ItemEvent(Body):
    item_id: Id
    time: EventTime = None
    weight: float = Field(1, ge=0, le=1e15, description="How many, or how long. 0 shows no interest")
    kind: Text | None = Field(None, description="What it was, such as view, purchase or refund")
    session_id: Id | None = Field(None, description="The visit or order")


class UserItemRating(ItemRating):
    user_id: Id


class UserItemEvent(ItemEvent):
    user_id: Id
    weight: float = Field(1, ge=1e-9, le=1e15, description="How many, or how long")


class OwnEvents(Body):
    ratings: list[ItemRating] | None = Field(
        None, fail_fast=True, description="One user's ratings, added to any history for this request only"
    )
    events: list[ItemEvent] | None = Field(
        None, fail_fast=True, description="The same user's views, plays or purchases, the newest last"
    )

    @property
    def own_size(self) -> int:
        return len(self.ratings or ()) + len(self.events or ())


class Page(Body):
    n: int = Field(10, ge=1, description="How many to return, at most")
    offset: int = Field(0, ge=0, description="How many to skip first")


class Filters(Page):
    include: Ids | None = Field(None, description="Choose among these items only")
    exclude: Ids | None = Field(None, description="Never return these items")
    tag: Wanted | None = Field(
        None,
        validation_alias=AliasChoices("tag", "tags"),
        description="Only items with all of these genres or tags",
    )
    min_ratings: int = Field(0, ge=0, lt=2**31, description="Only items with at least this many events")
    where: Where | None = None


class SimilarOptions(Filters):
    by: Literal["likeness", "together"] = Field(
        "likeness", description="Items that resemble it, or that share an order or a visit with it"
    )


class BoostRule(Body):
    where: Where
    by: float = Field(ge=1e-6, le=1e6, description="What the scores of the matching items are multiplied by")


class AudienceOptions(Page):
    seen: Seen | None = Field(
        None, description="Leave out, allow or choose only the users who have had the item"
    )


class ListOptions(Filters):
    time: Moment = None
    seen: Seen | None = Field(
        None, description="What the user has had: leave it out, allow it, or list only that"
    )
    boost: list[BoostRule] | None = Field(None, max_length=MAX_RULES)
    at_most: dict[Text, Annotated[int, Field(ge=1)]] | None = Field(
        None, max_length=MAX_RULES, description='For each label of a field, as in {"brand": 2}'
    )
    explore: float = Field(
        0, ge=0, le=1, description="The share of the places that go to items with few events"
    )
    rank_by: Literal["interest", "rating"] = Field(
        "interest", description="What the user is likely to choose and like, or the predicted rating alone"
    )
    diversity: float = Field(0, ge=0, le=1, description="How much accuracy to trade for variety")
    reasons: int = Field(0, ge=0, description="How many reasons to give for each item")
    distribution: Distribution = False


def from_keywords(kind: type[Request], keywords: Mapping[str, Any]) -> Request:
    """Python has more ways than JSON to write a list, a number or a time. None stands for the default."""
    check_keywords(keywords, [*kind.model_fields, *(["tags"] if "tag" in kind.model_fields else [])])
    given = {name: value for name, value in keywords.items() if value is not None}
    if tags := [str(tag) for name in ("tag", "tags") for tag in _listed(given.pop(name, ()))]:
        given["tag"] = tags
    for name in {"include", "exclude"} & given.keys():
        given[name] = [canonical_id(id) for id in _listed(given[name])]
    if "ratings" in given:
        given["ratings"] = [_record(each, ItemRating) for each in _records(given["ratings"])]
    if "events" in given:
        events = given["events"].tolist() if isinstance(given["events"], pd.Series) else given["events"]
        given["events"] = [_record(each, ItemEvent) for each in _records(events)]
    return validated(kind, _as_json(given))


def from_records(records: Iterable[Mapping[str, Any]]) -> Events:
    """Ratings and other events, checked as those that are posted to the service are."""
    checked: list[UserItemRating | UserItemEvent] = []
    for record in records:
        given = _as_json(_record(record, None))
        checked.append(
            validated(UserItemRating, given) if "rating" in given else validated(UserItemEvent, given)
        )
    return as_events(checked)


def as_events(records: Sequence[UserItemRating | UserItemEvent]) -> Events:
    def column(name: str, absent: Any) -> list[Any]:
        return [getattr(record, name, absent) for record in records]

    return Events.from_ids(
        column("user_id", ""),
        column("item_id", ""),
        ratings=column("rating", math.nan),
        times=column("time", None),
        weights=column("weight", 1),
        kinds=column("kind", None),
        session_ids=column("session_id", None),
    )


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _records(given: Any) -> list[Any]:
    if isinstance(given, pd.DataFrame):
        return given.to_dict("records")
    return list(given.items()) if isinstance(given, Mapping | pd.Series) else _listed(given)


def _record(given: Any, kind: type[BaseModel] | None) -> dict[str, Any]:
    """From an id, a pair of an id and a rating, or a row, whose empty cells and other columns are dropped."""
    if not isinstance(given, Mapping):
        if kind is ItemRating and not (isinstance(given, tuple | list) and len(given) == 2):
            raise RecsysError(f"ratings must be like {{item_id: rating}}, not {given!r:.60}")
        given = {"item_id": given[0], "rating": given[1]} if kind is ItemRating else {"item_id": given}
    names = given if kind is None else filter(given.__contains__, kind.model_fields)
    needed = ("rating",) if kind is ItemRating else ()  # so that an empty one is refused as no number
    cells = {name: given[name] for name in names if name in needed or pd.isna(given[name]) is not True}
    return cells | {name: canonical_id(cell) for name, cell in cells.items() if name.endswith("_id")}


def _as_json(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _as_json(inner) for name, inner in value.items()}
    if isinstance(value, date | np.datetime64):
        return pd.Timestamp(value).isoformat()
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_as_json(inner) for inner in value]
    return value.item() if isinstance(value, np.generic) else value

"""What clients may send."""

from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, field_validator

from .fields import (
    MANY,
    MAX_BATCH,
    MAX_FEATURES,
    MAX_REASONS,
    MAX_TITLE,
    MAX_WANTED_TAGS,
    Count,
    Distribution,
    Feature,
    Id,
    Ids,
    Moment,
    Offset,
    Tags,
    Text,
    Time,
    Wanted,
    as_list,
)


class Body(BaseModel):
    """JSON has types of its own, so none is converted. A misspelt field is refused, not ignored."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class ItemRating(Body):
    item_id: Id
    rating: float
    time: Time | None = Field(None, description="Unix seconds, or ISO 8601")


class ItemEvent(Body):
    item_id: Id
    time: Time | None = Field(None, description="Unix seconds, or ISO 8601")
    weight: float = Field(1, ge=1e-9, le=1e15, description="How many times, or for how long")


class UserItemRating(ItemRating):
    user_id: Id


class UserItemEvent(ItemEvent):
    user_id: Id


class OwnEvents(Body):
    ratings: Annotated[list[ItemRating], MANY] | None = Field(
        None, description="One user's ratings, laid over any history for this request only"
    )
    events: Annotated[list[ItemEvent], MANY] | None = Field(
        None, description="The same user's clicks, plays or purchases"
    )

    @property
    def own_size(self) -> int:
        return len(self.ratings or ()) + len(self.events or ())


class PredictRequest(OwnEvents):
    user_id: Id | None = Field(None, description="May be left out when `ratings` is given")
    item_id: Id
    time: Moment = None
    distribution: Distribution = False


class PredictQuery(Query):
    user_id: Id
    item_id: Id
    time: Moment = None
    distribution: Distribution = False


class BatchRequest(OwnEvents):
    user_ids: Ids | None = Field(
        None, description="One for each item. With `ratings`, all the same user, or left out"
    )
    item_ids: Ids
    times: Annotated[list[Time | None], Field(max_length=MAX_BATCH, fail_fast=True)] | None = Field(
        None, description="One for each item. null is now"
    )
    distribution: Distribution = False


class ListOptions(BaseModel):
    """In a query, a name is repeated to give a list."""

    n: Count = 10
    offset: Offset = 0
    include: Ids | None = Field(None, description="Choose among these items only")
    exclude: Ids | None = Field(None, description="Never return these items")
    tag: Wanted | None = Field(
        None,
        validation_alias=AliasChoices("tag", "tags"),
        description="Only items with this genre or tag, or with all of these",
    )
    min_ratings: int = Field(0, ge=0, lt=2**31, description="Only items with at least this many events")


class RecommendRequest(ListOptions, OwnEvents):
    user_id: Id | None = None
    time: Moment = None
    rank_by: Literal["interest", "rating"] = Field(
        "interest", description="What the user is likely to choose and like, or the predicted rating alone"
    )
    diversity: float = Field(0, ge=0, le=1, description="How much accuracy to trade for variety")
    reasons: int = Field(0, ge=0, le=MAX_REASONS, description="How many reasons to give for each item")
    distribution: Distribution = False


class SimilarQuery(ListOptions, Query):
    item_id: Id
    tag: list[Text] | None = Field(
        None, max_length=MAX_WANTED_TAGS, description="Only items with all of these genres or tags"
    )

    _repeatable = field_validator("include", "exclude", "tag", mode="before")(as_list)


class SearchQuery(Query):
    q: Text = Field("", description="Words of a title, or an id. Empty gives the most rated items")
    n: Count = 10
    offset: Offset = 0


class UserQuery(Query):
    user_id: Id


class DeleteQuery(Query):
    user_id: Id
    item_id: Id | None = Field(None, description="Leave out to delete all of the user's stored events")


class RatingsRequest(Body):
    ratings: Annotated[list[UserItemRating], MANY]


class EventsRequest(Body):
    events: Annotated[list[UserItemEvent], MANY]


class ItemChange(Body):
    item_id: Id
    title: str | None = Field(None, max_length=MAX_TITLE)
    tags: Tags | None = None
    features: dict[Text, Feature | None] | None = Field(
        None, max_length=MAX_FEATURES, description="The item table's other columns, by name"
    )
    available: bool | None = Field(None, description="False keeps the item out of lists and searches")


class ItemsRequest(Body):
    items: Annotated[list[ItemChange], MANY]

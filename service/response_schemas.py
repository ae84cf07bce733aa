"""What the service answers. A field whose value is None is left out."""

from typing import Annotated, Literal, NotRequired

from pydantic import BaseModel, Field
from typing_extensions import TypedDict  # pydantic needs this one before Python 3.12

Status = Literal["ready", "degraded", "not_ready"]
Levels = Annotated[list[float] | None, Field(description="The rating levels that `probabilities` refer to")]
UnknownItems = Annotated[
    list[str] | None,
    Field(description="Items in the request's `ratings` or `events` that the model does not know"),
]


class Answer(BaseModel):
    model: str = Field(description="The version of the model that made this answer")


class Prediction(Answer):
    user_id: str | None = None
    item_id: str
    rating: float
    std: float
    user_known: bool
    item_known: bool
    probabilities: list[float] | None = None
    levels: Levels = None
    unknown_items: UnknownItems = None


class BatchPrediction(Answer):
    models: list[str] | None = Field(
        None, description="The version behind each pair, if the users are in both arms of an experiment"
    )
    ratings: list[float]
    stds: list[float]
    user_known: list[bool]
    item_known: list[bool]
    probabilities: list[list[float]] | None = None
    levels: Levels = None
    unknown_items: UnknownItems = None


class Item(BaseModel):
    item_id: str
    title: str | None = None


class PastEvent(Item):
    kind: str | None = None
    count: int = Field(description="How many events of this kind the user has had with the item")
    time: float | None = Field(None, description="Unix seconds")
    source: Literal["fitted", "held_out", "stored"] = Field(
        description="The model was fitted on it; it was kept aside to test the model; or it is in the store"
    )


class PastRating(PastEvent):
    rating: float


class Reason(TypedDict):
    item_id: str
    title: NotRequired[str | None]
    rating: NotRequired[float | None]
    kind: NotRequired[str]
    count: NotRequired[int]
    contribution: float


# The model's records stay dictionaries: making ten models of them takes 17 µs in all, against 10.
class RecommendedItem(TypedDict):
    """The list is sorted by `score`. A model that was trained without ratings gives no `rating` or `std`."""

    item_id: str
    title: NotRequired[str | None]
    rating: NotRequired[float]
    std: NotRequired[float]
    score: float
    explored: NotRequired[bool]
    probabilities: NotRequired[list[float]]
    reasons: NotRequired[list[Reason]]


class Recommendations(Answer):
    user_known: bool
    items: list[RecommendedItem]
    list_id: str | None = Field(None, description="Of the record that a `placement` makes")
    levels: Levels = None
    unknown_items: UnknownItems = None


class SimilarItem(Item):
    score: float


class SimilarItems(Answer):
    item: Item = Field(description="The item that was asked about")
    items: list[SimilarItem]


class AudienceMember(TypedDict):
    user_id: str
    score: float


class Audience(Answer):
    users: list[AudienceMember]


class FoundItem(Item):
    ratings: int = Field(description="How many ratings and other events it has")


class FoundItems(Answer):
    total: int = Field(description="How many items match")
    items: list[FoundItem]


class UserEvents(Answer):
    user_id: str
    ratings: list[PastRating] = Field(description="The highest first")
    events: list[PastEvent] = Field(description="Those without a rating, the newest first")


class Accepted(Answer):
    accepted: int = Field(description="How many events, or distinct items, the request had")


class Stored(Accepted):
    unknown_items: list[str] = Field(description="Neither in the training data nor put into the catalogue")


class Deleted(Answer):
    deleted: int = Field(description="How many stored events went")


class ScaleDescription(BaseModel):
    low: float
    high: float
    levels: list[float]
    liked_from: float = Field(description="The least rating that counts as liked")


class ModelDescription(Answer, extra="allow"):
    """Further fields hold the model's options, counts and scores."""

    has_ratings: bool = Field(description="False for a model of clicks, which only recommends")
    has_titles: bool
    has_baskets: bool = Field(description="Whether its data shows orders or visits, as `by=together` needs")
    repeats: bool = Field(description="Whether its lists may hold what the user has had")
    fields: list[str] = Field(description="What `where` can filter on")
    scale: ScaleDescription | None = None
    tags: list[str] = Field(description="The commonest genres and tags")
    folds_in: bool = Field(description="Whether new ratings move a user's factors, and not only their bias")


class Health(BaseModel):
    status: Literal["alive"] = "alive"


class UnusableEvents(BaseModel):
    off_scale: int = Field(description="Ratings outside this model's scale")
    other_scale: int = Field(description="Ratings within it, which a model with another scale accepted")
    unknown_items: int = Field(description="Events of items that nothing else is known of")


class Readiness(Answer):
    status: Status
    store: Literal["up", "down"]
    model_is_current: bool = Field(description="False while the run's current version cannot be loaded")
    unusable: UnusableEvents | None = Field(
        None, description="Stored events that do not suit this model, if any"
    )

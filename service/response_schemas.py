"""What the service answers. A field whose value is None is left out."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

Levels = Annotated[list[float] | None, Field(description="The rating levels that `probabilities` refer to")]
UnknownItems = Annotated[
    list[str] | None, Field(description="Items in the request's `ratings` that the model does not know")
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


class RatedItem(Item):
    rating: float


class Reason(RatedItem):
    contribution: float


class RecommendedItem(Item):
    rating: float
    std: float
    score: float = Field(description="What the list is sorted by")
    probabilities: list[float] | None = None
    reasons: list[Reason] | None = None


class Recommendations(Answer):
    user_known: bool
    items: list[RecommendedItem]
    levels: Levels = None
    unknown_items: UnknownItems = None


class SimilarItem(Item):
    score: float


class SimilarItems(Answer):
    items: list[SimilarItem]


class FoundItem(Item):
    ratings: int = Field(description="How many ratings the model was fitted on")


class FoundItems(Answer):
    items: list[FoundItem]


class UserRatings(Answer):
    user_id: str
    ratings: list[RatedItem]


class Stored(Answer):
    accepted: int = Field(description="How many distinct (user, item) pairs were stored")
    takes_effect: Literal["now", "next_training"] = Field(
        description="A model with `learned` tables hides the items at once, and learns at the next training"
    )
    unknown_items: list[str] = Field(description="Unknown to this model, and kept for the next training")


class Deleted(Answer):
    deleted: int


class Scale(BaseModel):
    low: float
    high: float
    levels: list[float]


class ModelDescription(Answer, extra="allow"):
    """Further fields hold the model's options, counts and scores."""

    scale: Scale
    folds_in: bool = Field(description="Whether the model takes `ratings` and gives `reasons`")


class Health(BaseModel):
    status: Literal["alive"] = "alive"


class Readiness(Answer):
    status: Literal["ready", "degraded", "not_ready"]
    store: Literal["up", "down"]
    model_is_current: bool = Field(description="False while the run's current version cannot be loaded")

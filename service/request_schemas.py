"""What clients may send, and every limit on it."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

from recsys.data.ids import canonical_id

MAX_BODY_BYTES = 4 * 2**20
MAX_BATCH = 50_000
MAX_RATINGS = 10_000
MAX_N = 1_000
MAX_REASONS = 20
MAX_TEXT = 256

# PostgreSQL cannot hold NUL in text.
_ID_PATTERN = r"^[^\x00]*[^\x00\s][^\x00]*$"
_ID_RULE = (
    f"An id is an integer of up to 128 bits, or 1 to {MAX_TEXT} characters of valid Unicode, "
    "not all blank and without NUL"
)
# A plain `str | int` would report each bad id twice, once for each type.
_ID_SCHEMA = core_schema.union_schema(
    [
        core_schema.str_schema(min_length=1, max_length=MAX_TEXT, pattern=_ID_PATTERN, strict=True),
        core_schema.int_schema(gt=-(2**128), lt=2**128, strict=True),
    ],
    mode="left_to_right",
    custom_error_type="invalid_id",
    custom_error_message=_ID_RULE,
)
_AS_ID = GetPydanticSchema(lambda *_: _ID_SCHEMA)

Id = Annotated[str, _AS_ID, AfterValidator(canonical_id)]
# Left as they were spelt: the library canonicalises a whole list much faster than one id at a time.
Ids = Annotated[list[Annotated[str | int, _AS_ID]], Field(max_length=MAX_BATCH, fail_fast=True)]
Count = Annotated[int, Field(ge=1, le=MAX_N, description="How many items to return, at most")]
Text = Annotated[str, Field(max_length=MAX_TEXT)]


class Body(BaseModel):
    """JSON has types of its own, so none is converted. A misspelt field is refused, not ignored."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid")


class ItemRating(Body):
    item_id: Id
    rating: float


class UserItemRating(ItemRating):
    user_id: Id


OwnRatings = Annotated[
    list[ItemRating],
    Field(
        max_length=MAX_RATINGS,
        fail_fast=True,
        description="One user's ratings, folded in on top of any history for this request only",
    ),
]


class PredictRequest(Body):
    user_id: Id | None = Field(None, description="May be left out when `ratings` is given")
    item_id: Id
    ratings: OwnRatings | None = None
    distribution: bool = Field(False, description="Also return the probability of each rating level")


class PredictQuery(Query):
    user_id: Id
    item_id: Id
    distribution: bool = False


class BatchRequest(Body):
    user_ids: Ids | None = Field(
        None, description="One for each item. With `ratings`, all the same user, or left out"
    )
    item_ids: Ids
    ratings: OwnRatings | None = None
    distribution: bool = Field(False, description="Also return the probability of each rating level")


class RecommendRequest(Body):
    user_id: Id | None = None
    ratings: OwnRatings | None = None
    n: Count = 10
    include: Ids | None = Field(None, description="Choose among these items only")
    exclude: Ids | None = Field(None, description="Never return these items")
    tag: Text | None = Field(None, description="Only items with this genre or tag")
    min_ratings: int = Field(0, ge=0, lt=2**31, description="Only items with at least this many ratings")
    rank_by: Literal["interest", "rating"] = Field(
        "interest", description="Interest × the probability of liking, or the predicted rating alone"
    )
    reasons: int = Field(0, ge=0, le=MAX_REASONS, description="How many reasons to give for each item")
    distribution: bool = Field(False, description="Also return the probability of each rating level")


class SimilarQuery(Query):
    item_id: Id
    n: Count = 10


class SearchQuery(Query):
    q: Text = Field("", description="Part of a title. Empty gives the most rated items")
    n: Count = 10


class UserQuery(Query):
    user_id: Id


class DeleteQuery(Query):
    user_id: Id
    item_id: Id | None = Field(None, description="Leave out to delete all of the user's stored ratings")


class StoreRequest(Body):
    ratings: Annotated[list[UserItemRating], Field(max_length=MAX_RATINGS, fail_fast=True)]

"""The values that requests are made of."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field, GetPydanticSchema
from pydantic_core import core_schema

from recsys.data.ids import canonical_id
from recsys.data.times import check_not_ahead, moment

MAX_TEXT = 256
MAX_WANTED_TAGS = 20
MAX_RULES = 10  # boosts, or caps, in one request

# PostgreSQL cannot hold NUL in text.
_ID_PATTERN = r"^[^\x00]*[^\x00\s][^\x00]*$"
_ID_RULE = (
    f"An id is an integer of up to 128 bits, or 1 to {MAX_TEXT} characters of valid Unicode, "
    "not all blank and without NUL"
)
_TIME_RULE = "A time is Unix seconds, or ISO 8601 such as 2024-05-01T12:00:00Z"


def one_of(rule: str, kind: str, *choices: core_schema.CoreSchema) -> GetPydanticSchema:
    """A plain union would report each bad value several times, once for each type."""
    schema = core_schema.union_schema(
        list(choices), mode="left_to_right", custom_error_type=kind, custom_error_message=rule
    )
    return GetPydanticSchema(lambda *_: schema)


def as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


AS_ID = one_of(
    _ID_RULE,
    "invalid_id",
    core_schema.str_schema(min_length=1, max_length=MAX_TEXT, pattern=_ID_PATTERN, strict=True),
    core_schema.int_schema(gt=-(2**128), lt=2**128, strict=True),
)
_AS_TIME = one_of(
    _TIME_RULE, "invalid_time", core_schema.float_schema(), core_schema.str_schema(max_length=64)
)
_TEXT = core_schema.str_schema(max_length=MAX_TEXT)
_AS_TAGS = one_of(
    f"Give a tag of up to {MAX_TEXT} characters, or a list of up to {MAX_WANTED_TAGS}",
    "invalid_tag",
    _TEXT,
    core_schema.list_schema(_TEXT, max_length=MAX_WANTED_TAGS),
)

Id = Annotated[str, AS_ID, AfterValidator(canonical_id)]
# Left as they were spelt: the library canonicalises a whole list much faster than one id at a time.
Ids = Annotated[list[Annotated[str | int, AS_ID]], Field(fail_fast=True)]
Time = Annotated[float, _AS_TIME, AfterValidator(moment)]
EventTime = Annotated[
    Annotated[Time, AfterValidator(check_not_ahead)] | None, Field(description="Unix seconds, or ISO 8601")
]
Moment = Annotated[Time | None, Field(description="When the question is about. By default, now")]
Text = Annotated[str, Field(max_length=MAX_TEXT, pattern=r"^[^\x00]*$")]
Wanted = Annotated[str | list[str], _AS_TAGS]
Distribution = Annotated[bool, Field(description="Also return the probability of each rating level")]

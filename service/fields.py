"""The values that requests are made of, and every limit on them."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, Field, GetPydanticSchema
from pydantic_core import core_schema

from recsys.data.ids import canonical_id

MAX_BODY_BYTES = 4 * 2**20
MAX_BATCH = 50_000
MAX_EVENTS = 10_000
MAX_N = 1_000
MAX_OFFSET = 1_000_000
MAX_REASONS = 20
MAX_TEXT = 256
MAX_TITLE = 2_000
MAX_TAGS = 1_000
MAX_WANTED_TAGS = 20
MAX_FEATURES = 5_000
MAX_SECONDS = 1e11  # the year 5138, or 1973 in milliseconds

# PostgreSQL cannot hold NUL in text.
_ID_PATTERN = r"^[^\x00]*[^\x00\s][^\x00]*$"
_ID_RULE = (
    f"An id is an integer of up to 128 bits, or 1 to {MAX_TEXT} characters of valid Unicode, "
    "not all blank and without NUL"
)
_TIME_RULE = "A time is Unix seconds, or ISO 8601 such as 2024-05-01T12:00:00Z"
# In a query, a raw + means a space. Between a time of day and an offset, it can only have been a +.
_LOST_PLUS = re.compile(r"(:\d\d(?:[.,]\d+)?) (\d\d(?::?\d\d)?)$")


def _unix_seconds(given: float | str) -> float:
    """`data.times.seconds` reads columns. For a single value it would cost more than a prediction."""
    if isinstance(given, str):
        try:
            moment = datetime.fromisoformat(_LOST_PLUS.sub(r"\1+\2", given))
        except ValueError:
            raise ValueError(_TIME_RULE) from None
        seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    else:
        seconds = given / 1000 if abs(given) >= MAX_SECONDS else given  # JavaScript counts milliseconds
    if not abs(seconds) < MAX_SECONDS:
        raise ValueError(_TIME_RULE)
    return seconds


def _one_of(rule: str, kind: str, *choices: core_schema.CoreSchema) -> GetPydanticSchema:
    """A plain union would report each bad value several times, once for each type."""
    schema = core_schema.union_schema(
        list(choices), mode="left_to_right", custom_error_type=kind, custom_error_message=rule
    )
    return GetPydanticSchema(lambda *_: schema)


def as_list(given: Any) -> Any:
    return [given] if isinstance(given, str) else given


_AS_ID = _one_of(
    _ID_RULE,
    "invalid_id",
    core_schema.str_schema(min_length=1, max_length=MAX_TEXT, pattern=_ID_PATTERN, strict=True),
    core_schema.int_schema(gt=-(2**128), lt=2**128, strict=True),
)
_AS_TIME = _one_of(
    _TIME_RULE, "invalid_time", core_schema.float_schema(), core_schema.str_schema(max_length=64)
)
_TEXT = core_schema.str_schema(max_length=MAX_TEXT)
_AS_TAGS = _one_of(
    f"Give a tag of up to {MAX_TEXT} characters, or a list of up to {MAX_WANTED_TAGS}",
    "invalid_tag",
    _TEXT,
    core_schema.list_schema(_TEXT, max_length=MAX_WANTED_TAGS),
)
_AS_FEATURE = _one_of(
    "A feature is a finite number, true or false, a text, or a list of texts or of numbers",
    "invalid_feature",
    core_schema.bool_schema(),
    core_schema.int_schema(gt=-(2**63), lt=2**63),
    core_schema.float_schema(),
    core_schema.str_schema(max_length=MAX_TITLE),
    core_schema.list_schema(_TEXT, max_length=MAX_TAGS, fail_fast=True),
    core_schema.list_schema(core_schema.float_schema(), max_length=MAX_FEATURES, fail_fast=True),
)

Id = Annotated[str, _AS_ID, AfterValidator(canonical_id)]
# Left as they were spelt: the library canonicalises a whole list much faster than one id at a time.
Ids = Annotated[list[Annotated[str | int, _AS_ID]], Field(max_length=MAX_BATCH, fail_fast=True)]
Time = Annotated[float, _AS_TIME, AfterValidator(_unix_seconds)]
Moment = Annotated[Time | None, Field(description="When the question is about. By default, now")]
Count = Annotated[int, Field(ge=1, le=MAX_N, description="How many items to return, at most")]
Offset = Annotated[int, Field(ge=0, le=MAX_OFFSET, description="How many items to skip first")]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Tags = Annotated[list[Text], Field(max_length=MAX_TAGS, fail_fast=True)]
Wanted = Annotated[str | list[str], _AS_TAGS]
Feature = Annotated[bool | float | str | list[str] | list[float], _AS_FEATURE]
Distribution = Annotated[bool, Field(description="Also return the probability of each rating level")]
MANY = Field(max_length=MAX_EVENTS, fail_fast=True)

"""How to read a table. The command line derives its flags from here, so this module imports little."""

import codecs
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

DateOrder = Literal["day-first", "month-first"]


def _several(given: object) -> object:
    return str(given).split(",") if isinstance(given, str | int | float) else given


Several = Annotated[tuple[str, ...], BeforeValidator(_several)]


class ReadOptions(BaseModel):
    """What a file cannot say about itself. Columns go by name, or by position counting from 1."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    user_column: str | None = Field(default=None, description="Name or position of the column of user ids.")
    item_column: str | None = Field(default=None, description="Name or position of the column of item ids.")
    rating_column: str | None = Field(default=None, description="Name or position of the column of ratings.")
    time_column: str | None = Field(default=None, description="Name or position of the column of times.")
    weight_column: str | None = Field(
        default=None, description="Name or position of the column that says how many, or how long."
    )
    kind_column: str | None = Field(
        default=None, description="Name or position of the column that says what each event was."
    )
    session_column: str | None = Field(
        default=None, description="Name or position of the column of visits or orders."
    )
    goal: Several | None = Field(
        default=None, description="The kinds that lists should bring about; by default, all but the negative."
    )
    negative: Several | None = Field(
        default=None, description="Kinds that speak against an item; by default refund, dislike and the like."
    )
    rating_kind: Several | None = Field(
        default=None,
        description="The kinds whose values are ratings; by default rating, review and the like.",
    )
    missing_id: Several | None = Field(
        default=None, description="Ids that mean nobody or nothing, as in NA,0."
    )
    item_separator: str | None = Field(default=None, description="What parts several items in one cell.")
    ratings: bool = Field(default=True, description="Read ratings; without, rows are clicks or purchases.")
    scale: tuple[float, float] | None = Field(
        default=None, description="The lowest and the highest rating, as in 1,5."
    )
    unrated: str | None = Field(default=None, description="The value that marks an event without a rating.")
    date_order: DateOrder | None = Field(default=None, description="How to read dates such as 01/02/2024.")
    encoding: str | None = Field(default=None, description="Encoding of text files, if it is not UTF-8.")
    skip_bad_rows: bool = Field(default=False, description="Count and skip rows that cannot be read.")
    items_id_column: str | None = Field(default=None, description="The item table's column of ids.")
    users_id_column: str | None = Field(default=None, description="The user table's column of ids.")
    items_encoding: str | None = Field(default=None, description="The item table's own encoding.")
    users_encoding: str | None = Field(default=None, description="The user table's own encoding.")

    @model_validator(mode="after")
    def _refuse_what_would_be_ignored(self) -> Self:
        for name in ("rating_column", "rating_kind", "scale", "unrated"):
            if not self.ratings and getattr(self, name) is not None:
                raise ValueError(f"--{name.replace('_', '-')} does not apply with --no-ratings")
        return self

    @field_validator("scale", mode="before")
    @classmethod
    def _from_text(cls, scale: object) -> object:
        return scale.split(",") if isinstance(scale, str) else scale

    @field_validator("scale")
    @classmethod
    def _rises(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("the lowest rating must come first, as in 1,5")
        return scale

    @field_validator("encoding", "items_encoding", "users_encoding")
    @classmethod
    def _is_a_text_encoding(cls, encoding: str | None) -> str | None:
        if encoding is None:
            return None
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not a text encoding; try cp1252, latin-1 or utf-16") from None
        return codecs.lookup(encoding).name

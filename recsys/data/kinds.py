"""What an event was, such as a view, a purchase or a refund, and what that says of its item."""

import re
from collections.abc import Iterable
from typing import Any
from unicodedata import normalize

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from recsys.errors import RecsysError
from recsys.keywords import suggestion

RETURN = "return"  # the kind of an event with a negative quantity
_NEGATIVE = re.compile(
    r"(^|_)(refund(ed|s)?|return(ed|s)?|cancel(l?ed|lation)?|chargeback|dislike[ds]?|unlike[ds]?|down_?voted?"
    r"|thumbs?_?down|skip(ped|s)?|hide|dismiss(ed)?|not_interested|remove[ds]?)($|_)"
)


def canonical_kind(kind: object) -> str:
    """The one spelling of a kind: `Add to cart`, `addToCart` and `ADD_TO_CART` are all `add_to_cart`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", "" if kind is None else normalize("NFKC", str(kind)).strip())
    return re.sub(r"(?<=\w)[\s_-]+(?=\w)", "_", words).casefold()


def as_kinds(values: Any) -> "pd.Categorical":
    """A list or a column of kinds, in their one spelling. A missing kind is ""."""
    column = values.to_pandas() if isinstance(values, pa.Array | pa.ChunkedArray) else pd.Series(values)
    codes, distinct = pd.factorize(column)  # a missing value has the code -1
    kinds = pd.Categorical(pd.Series([*map(canonical_kind, distinct), ""], dtype="str"))
    taken: pd.Categorical[Any] = kinds[codes]
    return taken


class Kinds(BaseModel, frozen=True):
    """The kinds of the training data, commonest first, and the user's `--goal` and `--negative`, if given."""

    names: tuple[str, ...] = ()
    goal: tuple[str, ...] | None = None
    negative: tuple[str, ...] | None = None

    @classmethod
    def stated(cls, goal: Iterable[str] | None, negative: Iterable[str] | None) -> "Kinds":
        """What the user said, before all of the events are known."""
        return cls(
            goal=None if goal is None else tuple(map(canonical_kind, goal)),
            negative=None if negative is None else tuple(filter(None, map(canonical_kind, negative))),
        )

    @classmethod
    def of(
        cls, kinds: "pd.Categorical | None", goal: Iterable[str] | None, negative: Iterable[str] | None
    ) -> "Kinds":
        counts = pd.Series(kinds).value_counts()
        names = tuple(str(name) for name, count in counts.items() if name and count)
        found = cls.stated(goal, negative).model_copy(update={"names": names})
        for name in found.goal or ():
            if name not in found.names:
                there = f"the kinds are {', '.join(found.names)}" if found.names else "give --kind-column"
                raise RecsysError(
                    f"no event is of the goal kind {name!r}{suggestion(name, found.names)} ({there})"
                )
            if name in (found.negative or ()):
                raise RecsysError(f"{name!r} cannot be both a goal and negative")
        return found

    def is_negative(self, kind: str) -> bool:
        if self.negative is not None:
            return kind in self.negative
        return kind not in (self.goal or ()) and bool(_NEGATIVE.search(kind))

    def is_goal(self, kind: str) -> bool:
        """An event without a kind is a goal too: whoever sends one means that the item was chosen."""
        return not self.is_negative(kind) and (self.goal is None or kind in (*self.goal, ""))

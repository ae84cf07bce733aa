"""What a caller asks of a list, and what comes back."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple

from recsys.data.ids import Id
from recsys.data.times import seconds
from recsys.errors import RecsysError
from recsys.keywords import check_keywords
from recsys.live.users import User

FILTERS = ("offset", "include", "exclude", "tag", "tags", "min_ratings")
ORDERING = ("rank_by", "diversity", "time")


@dataclass(slots=True)
class ListRequest:
    """A listed item has all of the `tags`. `time` is in Unix seconds, and NaN stands for now."""

    user: User
    n: int = 10
    offset: int = 0
    include: Collection[Id] | None = None
    exclude: Collection[Id] | None = None
    tags: Collection[str] = ()
    min_ratings: int = 0
    rank_by: Literal["interest", "rating"] = "interest"
    diversity: float = 0.0
    reasons: int = 0
    distribution: bool = False
    time: float = math.nan

    @classmethod
    def checked(
        cls, user: User, n: int, keywords: Mapping[str, Any], allowed: Sequence[str]
    ) -> "ListRequest":
        """From the keywords of a call in Python."""
        check_keywords(keywords, allowed)
        given = {name: value for name, value in keywords.items() if value is not None}
        given["tags"] = [str(tag) for name in ("tag", "tags") for tag in _listed(given.pop(name, ()))]
        given |= {name: _listed(given[name]) for name in ("include", "exclude") if name in given}
        if "time" in given:
            given["time"] = seconds(given["time"]).item()
        request = cls(user, n, **given)
        for name, least in (("n", 1), ("offset", 0), ("min_ratings", 0), ("reasons", 0)):
            if not (isinstance(value := getattr(request, name), Integral) and int(value) >= least):
                raise RecsysError(f"{name} must be a whole number of at least {least}, not {value!r}")
        if not (isinstance(request.diversity, Real) and 0 <= request.diversity <= 1):
            raise RecsysError(f"diversity must be from 0 to 1, not {request.diversity!r}")
        if request.rank_by not in ("interest", "rating"):
            raise RecsysError(f"rank_by must be interest or rating, not {request.rank_by!r}")
        return request

    @property
    def filtered(self) -> bool:
        return self.include is not None or bool(self.exclude or self.tags or self.min_ratings)


class Listing(NamedTuple):
    """Plain records, best first: `item_id`, `title`, `rating`, `std`, `score`, `probabilities` and `reasons`.

    A key is left out where the model or the request has no such thing. A `title` may be None, and so may
    the `rating` of a reason.
    """

    items: list[dict[str, Any]]
    user_known: bool


def _listed(values: Any) -> list[Any]:
    return list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]

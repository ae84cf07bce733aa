"""What columns are called in this field's data sets and exports."""

import re
from collections.abc import Iterable
from typing import Literal

from recsys.data.options import ReadOptions

Role = Literal["user", "item", "rating", "time"]

_PEOPLE = "customer cust reviewer member reader visitor viewer rater client account profile person"
_THINGS = (
    "movie film product book anime game song track artist album business recipe joke beer beerbeer wine "
    "article video show app course hotel restaurant place listing content"
)


def _ids(nouns: str) -> str:
    return " ".join(f"{noun}id" for noun in nouns.split())


# For each role, tiers of names. A column of an earlier tier wins: `movieId` over `title`.
TIERS: dict[Role, list[list[str]]] = {
    "user": [
        tier.split()
        for tier in (
            "userid",
            f"uid {_ids(_PEOPLE)}",
            "user users",
            f"username profilename reviewprofilename {_PEOPLE}",
        )
    ],
    "item": [
        tier.split()
        for tier in (
            "itemid",
            f"iid asin isbn sku {_ids(_THINGS)}",
            "item items parentasin",
            _THINGS,
            "title movietitle booktitle itemname productname",
        )
    ],
    "rating": [
        tier.split()
        for tier in (
            "rating ratings",
            "userrating myrating bookrating movierating starrating ratingval ratingvalue myscore userscore",
            "stars star overall reviewoverall reviewscore reviewrating",
            "score",
            "rate grade vote preference liked",
        )
    ],
    "time": [
        [name]
        for name in (
            *("timestamp", "tstamp", "ts", "unixtimestamp", "unixreviewtime", "ratedat", "datetime"),
            *(
                "ratingdate",
                "daterated",
                "reviewdate",
                "date",
                "time",
                "reviewtime",
                "updatedat",
                "createdat",
            ),
        )
    ],
}
TITLES = ("title", "movietitle", "booktitle", "name", "itemname", "productname", "movie", "film")
TAGS = ("genres", "genre", "tags", "tag", "categories", "category", "keywords")


def normal(name: str) -> str:
    """`User ID`, `user_id`, `userId` and RecBole's `user_id:token` are all `userid`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


def known_names(options: ReadOptions) -> frozenset[str]:
    """The names, in normal form, that mark a row as a header."""
    chosen = (options.user_column, options.item_column, options.rating_column, options.time_column)
    usual = (name for tiers in TIERS.values() for tier in tiers for name in tier)
    own = (normal(name) for name in chosen if name and not name.isdecimal())
    return frozenset(("id", *TITLES, *TAGS, *usual, *own)) - {""}


def count_known(cells: Iterable[str], known: frozenset[str]) -> int:
    return len({normal(cell) for cell in cells} & known)

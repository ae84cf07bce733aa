"""What columns are called in this field's data sets and exports."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import chain
from typing import Literal

from recsys.data.options import ReadOptions

Role = Literal["user", "item", "rating", "time", "session", "visitor", "kind", "weight"]
"""A visitor is a browser or a device. In a log without sessions, it tells the guests apart."""

_PEOPLE = "customer cust reviewer member reader visitor viewer rater client account profile person"
_THINGS = (
    "movie film product book anime game song track artist album business recipe joke beer beerbeer wine "
    "article video show app course hotel restaurant place listing content"
)
_TIMES = (
    "timestamp tstamp ts unixtimestamp unixreviewtime ratedat datetime ratingdate daterated reviewdate date "
    "time reviewtime eventtime eventtimestamp updatedat createdat"
)
_DEEDS = "clicked viewed played watched listened purchased ordered bought visited occurred"
_OCCASIONS = "click view play purchase order invoice transaction visit event"
_VISITS = "session visit order basket invoice receipt transaction cart"
VAGUE_KINDS = ("feedback", "type", "orderstatus", "status")  # beside ratings, these mean something else
_CODES = ("id", "code", "zip", "isbn", "isbn13", "asin", "sku")
_ID_WORDS = re.compile(r"\w*(paid|valid|acid|liquid|solid|hybrid|humid|fluid|lipid|android)|[bkl]id|grid")


def _suffixed(nouns: str, *suffixes: str) -> str:
    return " ".join(noun + suffix for suffix in suffixes for noun in nouns.split())


# For each role, tiers of names. A column of an earlier tier wins: `movieId` over `title`.
_NAMES: dict[Role, list[str]] = {
    "user": [
        "userid",
        f"uid {_suffixed(_PEOPLE, 'id')}",
        "user users",
        f"username profilename reviewprofilename {_PEOPLE}",
        _suffixed("user customer", "uniqueid", "uuid", "key", "no", "number", "code", "email") + " email",
        "userpseudoid anonymousid",
    ],
    "item": [
        "itemid",
        f"iid asin isbn sku {_suffixed(_THINGS, 'id')}",
        "item items parentasin",
        _suffixed(f"item {_THINGS}", "code", "sku", "no", "uri", "ids") + " aid stockcode lineitemsku",
        f"{_THINGS} products",
        "title movietitle booktitle itemname productname",
    ],
    "rating": [
        "rating ratings",
        "userrating myrating bookrating movierating starrating ratingval ratingvalue myscore userscore",
        "stars star overall reviewoverall reviewscore reviewrating",
        "score",
        "rate grade vote preference liked thumb thumbs",
    ],
    "time": [*_TIMES.split(), _suffixed(_DEEDS, "at"), _suffixed(_OCCASIONS, "timestamp", "date")],
    "session": [
        *_suffixed(_VISITS, "id", "no", "number").split(),
        "session usersession gasessionid basket invoice",
    ],
    "visitor": ["anonymousid userpseudoid visitorid clientid cookieid deviceid"],
    "kind": [
        "kind eventkind eventtype",
        "eventname event action "
        + _suffixed("action interaction feedback behavior behaviour activity", "type"),
        "interaction behavior behaviour activity transactiontype eventaction verb",
        *VAGUE_KINDS,
    ],
    "weight": [_suffixed("item product lineitem order", "quantity", "qty") + " quantity qty", "weight"],
}
TIERS = {role: [tier.split() for tier in tiers] for role, tiers in _NAMES.items()}
# The other roles' names are everyday words, which mean little until the cells have been seen.
ROLE_OF = {name: role for role in list(TIERS)[:4] for tier in TIERS[role] for name in tier}
TITLES = f"title name {_suffixed(f'item prod {_THINGS}', 'title', 'name')} movie film".split()
TITLES += ["displayname", "productdisplayname", "headline"]
INDEX = ("", "unnamed0", "index")  # as pandas saves its row numbers
TAGS = ("genres", "genre", "tags", "tag", "categories", "category", "keywords")


@lru_cache(4096)
def normal(name: str) -> str:
    """`User ID`, `user_id`, `userId` and RecBole's `user_id:token` are all `userid`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


def is_code(name: str) -> bool:
    """Whether a column holds labels, even if they are digits: `brand_id` does, and `price_paid` does not."""
    word = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", re.sub(r":\w+$|\W+$", "", name))[-1].lower()
    return word.endswith(_CODES) and not _ID_WORDS.fullmatch(word)


def known_names(options: ReadOptions) -> frozenset[str]:
    """The names, in normal form, that mark a row as a header."""
    chosen = (value for name, value in options if name.endswith("_column"))
    own = (
        normal(part) for name in chosen if name and not name.isdecimal() for part in (name, *name.split("."))
    )
    return frozenset(("id", *TITLES, *TAGS, *ROLE_OF, *chain(*TIERS["session"]), *own)) - {""}


def count_known(cells: Iterable[str], known: frozenset[str]) -> int:
    return len({normal(cell) for cell in cells if len(cell) < 80 and not cell.isdigit()} & known)

"""Changes to items: which are well formed, and how they add up."""

import re
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

import numpy as np
from rapidfuzz.distance import OSA

from recsys.data.ids import canonical_id
from recsys.data.reader.names import normal
from recsys.data.side.fields import LIST
from recsys.data.side.stock import in_stock, is_stock
from recsys.errors import RecsysError

Change = Mapping[str, Any]
_TYPES: dict[str, tuple[Any, str]] = {
    "title": (str, "text"),
    "tags": ((str, *LIST), "a list of labels"),
    "features": (Mapping, "a dict of values by name"),
    "available": ((bool, np.bool_), "true or false"),
    "available_at": (Real, "Unix seconds"),
}


def changed_items(items: Mapping[str, Change], changes: Iterable[Change]) -> dict[str, dict[str, Any]]:
    """By id, each item that the changes name, with those changes laid over its fields in `items`.

    What a change leaves out, or gives as None, stays. So do the `features` that it does not name.
    """
    changed: dict[str, dict[str, Any]] = {}
    for change in changes:
        id = canonical_id(change["item_id"])
        before = dict(changed.get(id, items.get(id, {})))
        given = {name: value for name, value in change.items() if value is not None}
        if isinstance(given.get("tags"), str):
            given["tags"] = given["tags"].split("|")
        if (features := given.get("features")) is not None:
            if said := {in_stock(name, cell) for name, cell in features.items() if is_stock(name)} - {None}:
                given.setdefault("available", all(said))
            named = set(map(normal, features))
            kept = {
                name: cell for name, cell in before.get("features", {}).items() if normal(name) not in named
            }
            given["features"] = {**kept, **features}
        # The time belongs to the word on stock that it came with.
        (before if "available" in given else given).pop("available_at", None)
        changed[id] = {**before, **given, "item_id": id}
    return changed


def without_stock(item: Change) -> Change:
    features = {name: cell for name, cell in item.get("features", {}).items() if not is_stock(name)}
    return {name: value for name, value in item.items() if name != "available"} | {"features": features}


def check_changes(changes: Iterable[Change], fields: Collection[str] = ()) -> None:
    """Refuses a malformed change, and a feature whose name is nearly one of `fields`."""
    names: dict[Any, None] = {}
    for change in changes:
        if not isinstance(change, Mapping) or "item_id" not in change or set(change) - {"item_id", *_TYPES}:
            raise RecsysError("an item is a dict with item_id, and any of title, tags, features, available")
        if not canonical_id(change["item_id"]):
            raise RecsysError("an item_id must not be empty")
        for name, (types, wanted) in _TYPES.items():
            if change.get(name) is not None and not isinstance(change[name], types):
                raise RecsysError(f"an item's {name} must be {wanted}, not {change[name]!r:.60}")
        names |= dict.fromkeys(change.get("features") or ())
    known = {normal(field): field for field in ("in_stock", *fields)}
    for name in names:
        if not isinstance(name, str) or not normal(name):
            raise RecsysError(f"a feature's name must be text with a letter or digit, not {name!r:.60}")
        if normal(name) not in known and not is_stock(name):
            for form in filter(lambda form: _is_slip(normal(name), form), known):
                raise RecsysError(f"there is no feature {name!r}; did you mean {known[form]}?")


def _is_slip(name: str, known: str) -> bool:
    """One slip of the hand. `weight` and `height`, or `image1` and `image2`, are different fields."""
    numbered = re.sub(r"\d", "", name) == re.sub(r"\d", "", known)
    return len(known) > 3 and name[0] == known[0] and not numbered and OSA.distance(name, known) == 1

"""What was read, and the summary that tells the user of it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from recsys.data.events import NO_SESSION, Events
from recsys.data.ids import GUEST, Vocabulary
from recsys.data.kinds import Kinds
from recsys.data.odd_ratings import tally
from recsys.data.options import ReadOptions
from recsys.data.reader.table import counted
from recsys.data.side.table import SideTable
from recsys.errors import spelled

_MOST_NAMED = 40


@dataclass(frozen=True)
class Dataset:
    """Every event, the side tables, and what reading left out or assumed."""

    events: Events
    items: SideTable | None = None
    users: SideTable | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    duplicates: int = 0
    """The ratings that a later one of the same pair replaced."""
    skipped: int = 0
    without_ids: int = 0
    name: str = "the ratings"
    columns: dict[str, str] = field(default_factory=dict)
    """The name, or else the position, of each role's column."""
    unused: list[str] = field(default_factory=list)
    order_assumed: bool = False
    unread_times: str | None = None
    """Why some or all of the times could not be read. Those events have none."""
    future: str | None = None
    """Names the first row that is dated over a day ahead, and counts them. Those events have no time."""

    def summary(self) -> str:
        events = self.events
        levels, counts = tally(events.ratings)
        rated, unrated = counts.sum(), len(events) - counts.sum()
        kinds = [counted(rated, "rating")] * bool(rated) + [counted(unrated, "unrated event")] * bool(unrated)
        heading = (
            f"Read {' and '.join(kinds) or 'no events'} by {counted(len(events.users), 'user')} "
            f"of {counted(len(events.items), 'item')} from {self.name}"
        )
        guests = np.asarray(pc.starts_with(events.users.ids, GUEST))
        facts = {
            "columns": ", ".join(f"{role} = {_label(name)}" for role, name in self.columns.items()),
            "columns not needed": _listed(self.unused),
            "order assumed": self.order_assumed and len(events) and self._first_pair(),
            "scale": rated and f"{levels[0]:g} to {levels[-1]:g}, {counted(len(levels), 'distinct value')}",
            "ratings from the kinds": ", ".join(self.reading.rating_kind or ()),
            "replaced ratings": self.duplicates
            and f"{self.duplicates:,}; a pair's {'last' if events.times is None else 'latest'} is kept",
            **self._kinds(),
            "sessions": events.sessions is not None
            and f"{np.count_nonzero(pd.unique(events.sessions) != NO_SESSION):,}",
            "guests": guests.any()
            and f"{guests.sum():,} of the users, with {counted(guests[events.user_rows].sum(), 'event')}",
            "left out": self.without_ids and f"{counted(self.without_ids, 'row')} without a user or an item",
            "skipped": self.skipped and counted(self.skipped, "bad row"),
            "times left out": "; ".join(filter(None, [self.unread_times, self.future])),
            "user ids": _lookalikes(events.users),
            "item ids": _lookalikes(events.items),
            **_describe("item table", self.items, events.items),
            **_describe("user table", self.users, events.users),
        }
        return "\n".join([heading, *(f"  {name}: {fact}" for name, fact in facts.items() if fact)])

    def _first_pair(self) -> str:
        events = self.events
        user = events.users.ids[events.user_rows[0]].as_py()
        item = events.items.ids[events.item_rows[0]].as_py()
        return spelled(
            f"there is no header; if {user!r} is not a user and {item!r} an item, "
            "give positions with --user-column and --item-column"
        )

    def _kinds(self) -> dict[str, str]:
        kinds = Kinds.stated(self.reading.goal, self.reading.negative)
        groups: dict[str, list[str]] = {"goal kinds": [], "other kinds": [], "negative kinds": []}
        counts = pd.Series(self.events.kinds).value_counts()
        for kind, count in counts[counts > 0].iloc[:_MOST_NAMED].items():
            otherwise = "negative" if kinds.is_negative(str(kind)) else "other"
            group = "goal" if kinds.is_goal(str(kind)) else otherwise
            groups[f"{group} kinds"].append(f"{kind or '(none)'} {count:,}")
        return {group: ", ".join(counted_kinds) for group, counted_kinds in groups.items()}


def _describe(heading: str, table: SideTable | None, rated: Vocabulary) -> dict[str, str]:
    if table is None:
        return {}
    sources, titles = table.encoder.sources, None if table.titles is None else table.titles.drop_null()
    matched = np.sum(table.ids.rows(rated.ids) < len(table))
    facts = [
        f"{counted(len(table), 'row')}, {matched:,} of them with events",
        table.encoder.id_column and f"ids in {_label(table.encoder.id_column)}",
        titles and f"titles like {titles[0].as_py()[:40]!r}",
        counted(table.features.shape[1], "feature")
        + (f" from {', '.join(sorted(sources))}" if sources else ""),
        table.available is not None and f"{np.sum(~table.available):,} unavailable",
    ]
    by_reason: dict[str, list[str]] = {}
    for name, why in table.unused.items():
        by_reason.setdefault(why, []).append(name)
    return {
        heading: "; ".join(fact for fact in facts if fact),
        f"{heading}, no feature": "; ".join(f"{_listed(names)} ({why})" for why, names in by_reason.items()),
    }


def _lookalikes(vocabulary: Vocabulary) -> str:
    """Ids that a person would take for one."""
    ids = vocabulary.ids
    if pc.all(pc.ascii_is_decimal(ids)).as_py():
        return ""
    forms = pc.utf8_lower(pc.utf8_normalize(ids, "NFKC")).dictionary_encode().indices.to_numpy()
    alike = np.flatnonzero(np.bincount(forms)[forms] > 1)
    if not len(alike):
        return ""
    first, second = ids.filter(forms == forms[alike[0]])[:2].to_pylist()
    return f"{len(alike):,} differ only by case or Unicode form, and are kept apart: {first!a}, {second!a}"


def _label(name: str) -> str:
    return name if name.isdecimal() else repr(name)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(_label, names[:_MOST_NAMED])) + more

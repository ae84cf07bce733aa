"""What was read, and the summary that tells the user of it."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.data.odd_ratings import tally
from recsys.data.reader.table import counted
from recsys.data.side import SideTable
from recsys.errors import spelled

_MOST_NAMED = 40


@dataclass(frozen=True)
class Dataset:
    """One event for each pair, the side tables, and what reading left out or assumed."""

    events: Events
    items: SideTable | None = None
    users: SideTable | None = None
    duplicates: int = 0
    skipped: int = 0
    name: str = "the ratings"
    columns: dict[str, str] = field(default_factory=dict)
    """The name, or else the position, of each role's column."""
    unused: list[str] = field(default_factory=list)
    order_assumed: bool = False
    unread_times: str | None = None
    """Why some or all of the times could not be read. Those events have none."""

    def summary(self) -> str:
        events = self.events
        levels, counts = tally(events.ratings)
        rated, unrated = counts.sum(), len(events) - counts.sum()
        kinds = [counted(rated, "rating")] * bool(rated) + [counted(unrated, "unrated event")] * bool(unrated)
        heading = (
            f"Read {' and '.join(kinds) or 'no events'} by {counted(len(events.users), 'user')} "
            f"of {counted(len(events.items), 'item')} from {self.name}"
        )
        facts = {
            "columns": ", ".join(f"{role} = {_label(name)}" for role, name in self.columns.items()),
            "columns not needed": _listed(self.unused),
            "order assumed": self.order_assumed and len(events) and self._first_pair(),
            "scale": rated and f"{levels[0]:g} to {levels[-1]:g}, {counted(len(levels), 'distinct value')}",
            "duplicates": f"{self.duplicates:,}{self._fate_of_duplicates() if self.duplicates else ''}",
            "skipped": self.skipped and counted(self.skipped, "bad row"),
            "times left out": self.unread_times,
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

    def _fate_of_duplicates(self) -> str:
        if not self.events.rated.any():
            return " merged; their weights add up"
        kept = f" dropped; the {'last' if self.events.times is None else 'latest'} is kept"
        return kept if self.events.weights is None else f"{kept}, and unrated ones add to its weight"


def _describe(heading: str, table: SideTable | None, rated: Vocabulary) -> dict[str, str]:
    if table is None:
        return {}
    sources, titles = table.encoder.sources, None if table.titles is None else table.titles.drop_null()
    matched = np.sum(table.ids.rows(rated.ids) < len(table))
    facts = [
        f"{counted(len(table), 'row')}, {matched:,} of them with events",
        table.id_column and f"ids in {_label(table.id_column)}",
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
        f"{heading}, left out": "; ".join(f"{_listed(names)} ({why})" for why, names in by_reason.items()),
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

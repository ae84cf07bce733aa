"""The role of each column. Without a flag, the names suggest it, and the first rows must bear it out."""

import re
from itertools import chain

import pyarrow as pa

from recsys.data.kinds import Kinds, as_kinds
from recsys.data.options import ReadOptions
from recsys.data.reader import values
from recsys.data.reader.header import WIDE_HINT
from recsys.data.reader.names import INDEX, ROLE_OF, TIERS, VAGUE_KINDS, Role, is_code, normal
from recsys.data.reader.nested import is_list
from recsys.data.reader.table import Table, counted
from recsys.errors import RecsysError

Roles = dict[Role, int]
"""The position of each role's column."""

_MOST_UNNAMED = 5
_OTHER_DATES = re.compile("release|launch|birth|dob|sign.?up|regist|join|expir", re.IGNORECASE)
_TIME_WORDS = re.compile("time|date|stamp|epoch|creat|_ts$|_at$", re.IGNORECASE)
_EVENT_DATES = re.compile("timestamp|purchase|event|creat|start", re.IGNORECASE)
SAY_WHAT_IT_IS = (
    "Name ratings with --rating-column, and counts or durations with --weight-column, or give --no-ratings"
)


def find_columns(table: Table, options: ReadOptions, roles: list[Role]) -> Roles:
    """Only user and item must have a column, and the session's will do for the user."""
    chosen: dict[Role, str | None] = {role: getattr(options, f"{role}_column", None) for role in roles}
    found = {role: position_of(table, name, f"--{role}-column") for role, name in chosen.items() if name}
    if len(set(found.values())) < len(found) - (found.get("session", -1) == found.get("user")):
        raise RecsysError(f"{table.origin}: the same column is named for two purposes")
    for role in (role for role in roles if role not in found):
        shared = found.get("user") if role == "session" else None
        free = [n for n in range(len(table.columns)) if n not in found.values() or n == shared]
        position = (_by_name if table.names else _by_order)(table, role, free, found)
        if position is not None:
            found[role] = position
    if "user" not in found and "session" in found:
        found["user"] = found["session"]
    if missing := [role for role in ("user", "item") if role not in found]:
        some = table.columns[:20]
        wide = len(some) > 2 and sum(map(values.are_numbers, some)) > len(some) / 2
        flags = ", ".join(f"--{role}-column" for role in missing)
        raise RecsysError(
            f"{table.origin} has no {' or '.join(missing)} column; {_what_it_has(table)}. "
            f"Say which is which with {flags}" + (f"; {WIDE_HINT}" if wide else "")
        )
    if options.rating_kind and "rating" in roles and not {"kind", "rating"} <= found.keys():
        raise RecsysError(f"{table.origin}: --rating-kind needs --kind-column and --rating-column")
    if options.item_separator is None:
        _refuse_lists_in_text(table, found, guessed=not (table.names or options.item_column))
    if "rating" in roles and not options.rating_column:
        _refuse_a_doubtful_rating(table, found)
    return {role: found[role] for role in roles if role in found}


def position_of(table: Table, name: str, flag: str) -> int:
    names = table.names or []
    if name in names:
        return names.index(name)
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return int(name) - 1
    if len(matches := [n for n, other in enumerate(names) if normal(other) == normal(name)]) == 1:
        return matches[0]
    raise RecsysError(f"{table.origin} has no column {name!r} for {flag}; {_what_it_has(table)}")


def named_as(table: Table, role: Role, among: list[int]) -> dict[int, tuple[int, int]]:
    """The columns with one of a role's names, and the rank of each: by depth, then by tier."""
    ranks = {}
    for n in among:
        *parents, last = map(normal, (table.names or [])[n].split("."))
        parent = parents[-1] if parents else ""
        spellings = [("".join(parents) + last, 0), (parent.removesuffix("s") + last, len(parents))]
        # `product.rating` is about the product, while `properties.rating` is about the event.
        if ROLE_OF.get(parent, role) == role or is_list(table.columns[n]):
            spellings.append((last, len(parents)))
        tiers = [
            (depth, t) for name, depth in spellings for t, tier in enumerate(TIERS[role]) if name in tier
        ]
        if tiers:
            ranks[n] = min(tiers)
    return ranks


def _by_name(table: Table, role: Role, free: list[int], found: Roles) -> int | None:
    names = table.names or []
    if role not in ("user", "item") and not any(is_list(table.columns[n]) for n in found.values()):
        free = [n for n in free if not is_list(table.columns[n])]  # that would repeat each event
    ranks = {n: rank for n, rank in named_as(table, role, free).items() if _fits(table, role, n, found)}
    best = [n for n in ranks if ranks[n] == min(ranks.values())]
    if len(best) > 1 and role in ("user", "item", "rating"):
        raise RecsysError(
            f"{table.origin}: columns {' and '.join(map(table.label, best))} could each be the {role} "
            f"column; choose one with --{role}-column"
        )
    if role == "time" and not best:
        dates = [n for n in free if _may_date_events(names[n], values.elements(table.columns[n]))]
        best = dates if len(dates) == 1 else [n for n in dates if _EVENT_DATES.search(names[n])]
    return best[0] if best else None


def _may_date_events(name: str, cells: pa.ChunkedArray) -> bool:
    are_times = values.like_times(cells, name) if _TIME_WORDS.search(name) else values.are_dates(cells)
    return are_times and not _OTHER_DATES.search(name)


def _fits(table: Table, role: Role, position: int, found: Roles) -> bool:
    """Whether a column can be what its name says."""
    name, cells = normal((table.names or [])[position]), values.elements(table.columns[position])
    if role == "item":
        return len(cells) < values.FEWEST_TO_JUDGE or not values.are_dates(cells)
    if role == "weight":  # among other columns, `weight` may be the parcel's
        alone = len(table.columns) == len(set(found.values())) + 1
        return "rating" not in found and values.are_numbers(cells) and (name != "weight" or alone)
    if role == "kind":
        if not values.are_few(cells) or (name in VAGUE_KINDS and "rating" in found):
            return False
        if values.are_numbers(cells) and not name.endswith(("type", "kind")):  # 1 and 0, or up and down
            return any(map(Kinds().is_negative, as_kinds(cells).categories))
    if role == "visitor" and "session" in found:  # an order is in only some of a guest's rows
        return "session" not in table.label(found["session"]).lower()
    return True


def _by_order(table: Table, role: Role, free: list[int], found: Roles) -> int | None:
    """Without a header, the order is MovieLens's: user, item, rating, time."""
    if len(table.columns) > _MOST_UNNAMED or role not in ("user", "item", "rating", "time"):
        return None
    dates = [n for n in free if values.are_dates(table.columns[n])]
    others = [n for n in free if n not in dates]
    if role == "time":
        if not dates and (after := found.get("rating", 2) + 1) in free:  # there, a mere order will do
            column = table.columns[after]
            if str(column[0])[:1].isdigit() and not values.like_ratings(column):
                return after
        return next((n for n in dates + others if values.like_times(table.columns[n])), None)
    only_times_left = len(free) == 1 and values.like_times(table.columns[free[0]])
    if role == "rating" and ("weight" in found or only_times_left):
        return None
    return others[0] if others else None


def _refuse_lists_in_text(table: Table, found: Roles, guessed: bool) -> None:
    for n in range(len(table.columns)) if guessed else [found["item"]]:
        if listed := values.listed_in(table.columns[n], words=n == found["item"]):
            cell, separator = listed
            raise RecsysError(
                f"{table.origin}: the cells of column {table.label(n)} are lists of several items, such as "
                f"{cell[:40]!r}. For one event an item, give --item-separator {separator!r}"
                + (" with --user-column and --item-column" if guessed else "")
                + "; if each cell is one id, --item-separator ''"
            )


def _refuse_a_doubtful_rating(table: Table, found: Roles) -> None:
    free = [n for n in range(len(table.columns)) if n not in found.values()]
    if "rating" in found and not table.names:
        if rivals := [n for n in free if values.like_ratings(table.columns[n])]:
            raise RecsysError(
                f"{table.origin} has no header, and column {rivals[0] + 1} could be the rating as well as "
                f"column {found['rating'] + 1}; say which with --rating-column (and --time-column)"
            )
        if found.get("time", _MOST_UNNAMED) < found["rating"]:
            raise RecsysError(
                f"{table.origin} has no header, and its times are in column {found['time'] + 1}, so column "
                f"{found['rating'] + 1} need not hold ratings. {SAY_WHAT_IT_IS}"
            )
    elif "rating" not in found and "weight" not in found:
        if names := table.names:
            known = (*INDEX, *chain(*TIERS["time"]))
            free = [n for n in free if normal(names[n]) not in known and not is_code(names[n])]
        # A log has prices, positions and the like. Only what may well be ratings is worth a question.
        is_log = "kind" in found or "session" in found or "." in table.label(found["item"])
        rates = "kind" in found and values.rating_kinds(table.columns[found["kind"]])
        doubtful = values.like_ratings if is_log and not rates else values.are_numbers
        if numeric := [table.label(n) for n in free if doubtful(table.columns[n])]:
            raise RecsysError(
                f"{table.origin} has no known rating column, but has numbers or thumbs in column "
                f"{', '.join(numeric[:12])}. {SAY_WHAT_IT_IS}"
            )


def _what_it_has(table: Table) -> str:
    count = len(table.columns)
    if table.names is None:
        return f"it has {counted(count, 'column')} and no header"
    shown = ", ".join(table.label(n)[:40] for n in range(min(count, 24)))
    return f"its columns are {shown}" + (f" and {count - 24:,} more" if count > 24 else "")

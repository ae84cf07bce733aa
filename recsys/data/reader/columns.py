"""Which column holds the users, the items, the ratings and the times."""

from collections.abc import Sequence

from recsys.data.options import ReadOptions
from recsys.data.reader.names import TIERS, Role, normal
from recsys.data.reader.table import Table, counted
from recsys.errors import RecsysError

WIDE_HINT = "a wide user × item matrix must first be reshaped to one rating a row (pandas: melt)"
_MOST_UNNAMED = 5


def find_columns(table: Table, options: ReadOptions, roles: tuple[Role, ...]) -> dict[Role, int]:
    """The position of each role's column. Only the time may be absent."""
    chosen: dict[Role, str | None] = {role: getattr(options, f"{role}_column") for role in roles}
    found = {role: _chosen(table, role, name) for role, name in chosen.items() if name is not None}
    if len(set(found.values())) < len(found):
        raise RecsysError(f"{table.origin}: the same column is named for two purposes")
    for role in roles:
        if role not in found:
            free = [n for n in range(len(table.columns)) if n not in found.values()]
            position = (
                _next_in_order(table, role, free) if table.names is None else by_name(table, role, free)
            )
            if position is not None:
                found[role] = position
    if missing := [role for role in roles if role not in found and role != "time"]:
        raise RecsysError(_explain(table, missing))
    return {role: found[role] for role in roles if role in found}


def by_name(table: Table, role: Role, among: list[int]) -> int | None:
    names = [normal(name) for name in table.names or []]
    for tier in TIERS[role]:
        matches = [n for n in among if names[n] in tier]
        if len(matches) > 1 and role != "time":
            raise RecsysError(
                f"{table.origin}: columns {' and '.join(map(table.label, matches))} could each be the {role} "
                f"column; choose one with --{role}-column"
            )
        if matches:
            return matches[0]
    return None


def _chosen(table: Table, role: Role, name: str) -> int:
    names = table.names or []
    if name in names:
        return names.index(name)
    if name.isdecimal() and 1 <= int(name) <= len(table.columns):
        return int(name) - 1
    if len(matches := [n for n, other in enumerate(names) if normal(other) == normal(name)]) == 1:
        return matches[0]
    raise RecsysError(f"{table.origin} has no column {name!r} for --{role}-column; {_what_it_has(table)}")


def _next_in_order(table: Table, role: Role, free: list[int]) -> int | None:
    """Without a header, the order is MovieLens's: user, item, rating, time."""
    if not free or len(table.columns) > _MOST_UNNAMED:
        return None
    if role == "time" and not str(table.columns[free[0]][0].as_py()).strip()[:2].rstrip("/.-").isdigit():
        return None
    return free[0]


def _explain(table: Table, missing: Sequence[Role]) -> str:
    flags = ", ".join(f"--{role}-column" for role in missing)
    message = f"{table.origin} has no {' or '.join(missing)} column; {_what_it_has(table)}. "
    if missing == ["rating"]:
        return message + f"Each row needs a rating; if a column holds it, say which with {flags}"
    message += f"Say which is which with {flags}"
    return message + f"; {WIDE_HINT}" if len(table.columns) > 2 and len(missing) > 1 else message


def _what_it_has(table: Table) -> str:
    count = len(table.columns)
    if table.names is None:
        return f"it has {counted(count, 'column')} and no header"
    shown = ", ".join(table.label(n)[:40] for n in range(min(count, 12)))
    return f"its columns are {shown}" + (f" and {count - 12:,} more" if count > 12 else "")

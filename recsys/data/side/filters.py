"""Filters such as `{"brand": "Acme", "price": {"$lte": 50}}`, in MongoDB's notation. They are only data."""

import operator
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.data.ids import canonical_id
from recsys.data.reader.table import Mask
from recsys.data.side.columns import Cells, Column, comparable
from recsys.data.side.fields import Field
from recsys.data.times import seconds
from recsys.errors import RecsysError
from recsys.keywords import suggestion

MOST_KEYS = 100  # fields and operators
MOST_VALUES = 1_000  # in all lists together
MOST_DEPTH = 5  # of $and and $or within each other
MOST_CHARACTERS = 1_000  # of a name or a value

_ORDERS = {"$lt": operator.lt, "$lte": operator.le, "$gt": operator.gt, "$gte": operator.ge}
_OPERATORS = ("$eq", "$ne", *_ORDERS, "$in", "$nin")
_JOINS = {"$and": np.logical_and, "$or": np.logical_or}
_HOLDS = {"number": "numbers", "year": "numbers", "date": "dates", "posted": "labels, numbers or dates"}


def matching(where: Any, size: int, column: Callable[[str], Column]) -> Mask:
    """Which of `size` rows pass the filter. `column` finds a field by its name."""
    _check_size(where)
    return _passing(where, size, column, 0)


def _check_size(where: Any) -> None:
    waiting, keys, values = [where], 0, 0
    while waiting:
        part = waiting.pop()
        keys += len(part) if isinstance(part, Mapping) else 0
        values += len(part) if isinstance(part, list | tuple) else 0
        if keys > MOST_KEYS or values > MOST_VALUES:
            raise RecsysError(
                f"a filter may have {MOST_KEYS} fields and operators, and list {MOST_VALUES:,} values"
            )
        if isinstance(part, str) and len(part) > MOST_CHARACTERS:
            raise RecsysError(f"a name or value in a filter may have {MOST_CHARACTERS:,} characters")
        if isinstance(part, Mapping | list | tuple):
            waiting += [*part, *part.values()] if isinstance(part, Mapping) else part


def _passing(where: Any, size: int, column: Callable[[str], Column], depth: int) -> Mask:
    if not isinstance(where, Mapping):
        raise RecsysError(f'a filter is a dict such as {{"brand": "Acme"}}, not {where!r:.60}')
    if depth > MOST_DEPTH:
        raise RecsysError(f"a filter may nest $and and $or {MOST_DEPTH} deep")
    mask = np.ones(size, bool)
    for name, condition in where.items():
        if name in _JOINS:
            if not isinstance(condition, list | tuple) or not condition:
                raise RecsysError(f"{name} takes a list of one or more filters")
            joined = np.full(size, name == "$and")
            for part in condition:
                _JOINS[name](joined, _passing(part, size, column, depth + 1), out=joined)
            mask &= joined
        elif str(name).startswith("$"):
            raise RecsysError(f"expected a field, $and or $or, not {name}{suggestion(name, list(_JOINS))}")
        else:
            tests = condition if isinstance(condition, Mapping) and condition else {"$eq": condition}
            for test, operand in tests.items():
                mask &= _tested(column(str(name)), str(test), operand, size)
    return mask


def _tested(column: Column, test: str, operand: Any, size: int) -> Mask:
    field = column.field
    if test not in _OPERATORS:
        hint = suggestion(test, _OPERATORS) or "."
        raise RecsysError(f"there is no operator {test}{hint} The operators are: {', '.join(_OPERATORS)}")
    if test in _ORDERS:
        if field.kind not in _HOLDS:
            raise RecsysError(f"{field.name} holds labels, which {test} cannot compare; use $eq or $in")
        bound = _number(field, operand)
        return column.mask(size, lambda cells: _ORDERS[test](cells.numbers, bound))
    if (is_list := isinstance(operand, list | tuple)) != (test in ("$in", "$nin")):
        raise RecsysError(f"for {field.name}, $in and $nin take a list, and $eq and $ne take one value")
    operands = operand if is_list else [operand]
    wanted = _values(field, [each for each in operands if each is not None])
    mask = column.mask(size, lambda cells: _having(cells, wanted))
    if any(each is None for each in operands):
        mask |= ~column.mask(size, lambda cells: np.diff(cells.index.codes.offsets) > 0)
    return ~mask if test in ("$ne", "$nin") else mask


def _having(cells: Cells, wanted: Any) -> Mask:
    index, mask = cells.index, np.zeros(len(cells.values), bool)
    spans = [(wanted, wanted)]
    if cells.field.kind in ("labels", "posted"):  # the paths below a label come together in the index
        spans.append((wanted + " > ", wanted + " >!"))
    for least, most in spans:
        firsts, ends = np.searchsorted(index.values, least), np.searchsorted(index.values, most, "right")
        for start, end in zip(index.starts[firsts], index.starts[ends], strict=True):
            mask[index.rows[start:end]] = True
    return mask


def _values(field: Field, operands: list[Any]) -> Any:
    """The operands as the index spells them."""
    if field.kind in ("number", "year", "date"):
        return np.unique([_number(field, operand) for operand in operands])
    if wrong := [operand for operand in operands if not isinstance(operand, str | Real | np.bool_)]:
        raise RecsysError(f"{field.name} holds labels, so give text or a number, not {wrong[0]!r:.60}")
    spell = canonical_id if field.kind == "id" else lambda operand: " ".join(str(operand).split())
    labels = [spell(operand).encode(errors="replace").decode() for operand in operands]
    labels += ["yes" if operand else "no" for operand in operands if isinstance(operand, bool)]
    return np.unique(np.asarray(comparable(field, pa.array(labels, pa.string()))))


def _number(field: Field, operand: Any) -> float:
    number, is_number = np.nan, isinstance(operand, Real | np.bool_)
    with suppress(RecsysError, OverflowError, ValueError):
        if is_number and field.kind != "date":
            number = float(operand)
        elif field.kind in ("date", "posted") and (is_number or isinstance(operand, str | date)):
            number = seconds(operand)[0]
    if np.isnan(number):
        form = " in ISO 8601 or Unix seconds" if field.kind == "date" else ""
        raise RecsysError(
            f"{field.name} holds {_HOLDS[field.kind]}{form}, and {operand!r:.60} does not compare"
        )
    return number

"""A table as it was read, and the rows of it that are bad."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.errors import RecsysError

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Fault:
    """Rows that cannot be used, and what is wrong with their `cells`, which are at position `column`."""

    rows: Mask
    column: int | None
    cells: pa.ChunkedArray
    problem: str


@dataclass(frozen=True)
class Table:
    """Columns of text or of their source's own types. `names` is None where there is no header."""

    origin: str
    names: list[str] | None
    columns: list[pa.ChunkedArray]
    places: range | NDArray[np.integer[Any]]  # where each row is in the source, counting from 1
    unit: str = "row"
    faults: list[Fault] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not (self.columns and len(self)):
            raise RecsysError(f"{self.origin} has no rows of data")

    def __len__(self) -> int:
        return len(self.places)

    def label(self, column: int) -> str:
        """A column as messages call it: by name, or else by position."""
        name = self.names[column] if self.names and column < len(self.names) else ""
        return repr(name) if name else str(column + 1)

    def fault(self, rows: Mask, column: int, problem: str) -> Fault:
        return Fault(rows, column, self.columns[column], problem)

    def good_rows(self, faults: list[Fault], skip: bool) -> Mask:
        """The rows without a fault. Unless bad rows may be skipped, the first is an error."""
        bad = np.zeros(len(self), bool)
        faults = [fault for fault in self.faults + faults if fault.rows.any()]
        for fault in faults:
            bad |= fault.rows
        if not faults or (skip and not bad.all()):
            return ~bad
        row = int(bad.argmax())
        fault = next(fault for fault in faults if fault.rows[row])
        value = fault.cells[row].as_py()
        shown = "" if value is None else f" (found {str(value)[:60]!r})"
        remedy = (
            "no row can be read" if bad.all() else f"--skip-bad-rows would skip {counted(bad.sum(), 'row')}"
        )
        place = f"{self.origin}, {self.unit} {self.places[row]}"
        if fault.column is not None:
            place += f", column {self.label(fault.column)}"
        raise RecsysError(f"{place}: {fault.problem}{shown}; {remedy}")


def counted(count: int | np.integer[Any], noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

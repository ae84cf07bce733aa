"""When ratings were given. Only their order matters, and dates are parsed only once it is needed."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import PADDING, contiguous
from recsys.data.options import DateOrder
from recsys.data.reader.cells import is_text, to_numbers
from recsys.data.reader.table import counted
from recsys.errors import RecsysError

_YEAR_LAST = r"^(?P<first>\d{1,2})[/.-] ?(?P<second>\d{1,2})[/.-] ?(?P<year>\d{4}|\d{2})\b"
_NO_TIME = ["", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "None"]


@dataclass(frozen=True)
class Times:
    """Numbers in any unit, Arrow dates or timestamps, or text."""

    values: pa.Array | pa.ChunkedArray
    origin: str = "the times"
    date_order: DateOrder | None = None

    @classmethod
    def of(cls, column: pa.ChunkedArray, origin: str, date_order: DateOrder | None) -> "Times":
        if is_text(column):
            with suppress(pa.ArrowInvalid):  # whole numbers take half the memory of their text
                column = column.cast(pa.int64())
        return cls(column, origin, date_order)

    def take(self, index: NDArray[np.integer[Any]]) -> "Times":
        return replace(self, values=self.values.take(index))

    def instants(self) -> NDArray[Any]:
        """Numbers that sort as the times do. Every rating must have a time."""
        instants, missing = self.instants_at(np.arange(len(self.values)))
        if missing.any():
            raise RecsysError(f"{self.origin}: there is no time for {counted(missing.sum(), 'rating')}")
        return instants

    def instants_at(self, rows: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Numbers that sort as the times of these rows do, and which of them are missing."""
        values = self._parse(rows) if is_text(self.values) else self.values.take(rows)
        if pa.types.is_date(values.type):
            values = values.cast(pa.timestamp("ms"))
        exact = pa.types.is_integer(values.type) or pa.types.is_timestamp(values.type)
        try:
            values = values.cast(pa.int64() if exact else pa.float64())
        except pa.ArrowException as error:
            raise RecsysError(f"{self.origin}: values of type {values.type} are not times") from error
        missing = np.asarray(values.is_null(nan_is_null=True))
        return _in_one_unit(np.asarray(values.fill_null(0)), missing), missing

    def _parse(self, rows: NDArray[np.int64]) -> pa.Array:
        # Every row is evidence for the order of day and month, but only `rows` must be readable.
        text = pc.utf8_trim(contiguous(self.values.cast(pa.large_string())), PADDING)
        text = pc.if_else(pc.is_in(text, pa.array(_NO_TIME)), None, text)
        for kind in (pa.int64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            with suppress(pa.ArrowInvalid):  # many times faster than pandas, but only for these strict forms
                return text.take(rows).cast(kind)
        wanted = self._year_first(text).take(rows).dictionary_encode()
        distinct = wanted.dictionary
        parsed = pa.array(to_numbers(distinct), from_pandas=True)
        if 2 * parsed.null_count >= len(parsed):
            # pandas would also read "now", "May" and "10:30" as dates.
            dated = pc.if_else(pc.match_substring_regex(distinct, r"\d{4}|\d\W+\w+\W+\d"), distinct, None)
            parsed = pa.array(pd.to_datetime(dated.to_pandas(), format="mixed", utc=True, errors="coerce"))
        parsed = parsed.take(wanted.indices)
        if (unread := np.asarray(pc.and_(parsed.is_null(), wanted.is_valid()))).any():
            value = self.values[rows[unread.argmax()]].as_py()
            raise RecsysError(f"{self.origin}: cannot read {value[:60]!r} as a time")
        return parsed

    def _year_first(self, text: pa.Array) -> pa.Array:
        """Rewrites dates such as 01/02/2024, all in one order: pandas would guess for each alone."""
        dates = text.filter(pc.match_substring_regex(text, _YEAR_LAST))
        if not len(dates):
            return text
        first, second, _ = (
            np.asarray(p.cast(pa.int16())) for p in pc.extract_regex(dates, _YEAR_LAST).flatten()
        )
        order = self.date_order or ("day-first" if first.max() > 12 else "month-first")
        if self.date_order is None and max(first.max(), second.max()) <= 12 and (first != second).any():
            raise RecsysError(
                f"{self.origin}: {dates[(first != second).argmax()].as_py()!r} could have the day or the "
                "month first; say which with --date-order day-first or --date-order month-first"
            )
        months = second if order == "day-first" else first
        if months.max() > 12:
            raise RecsysError(f"{self.origin}: {dates[months.argmax()].as_py()!r} is not a {order} date")
        text = pc.replace_substring_regex(
            text, _YEAR_LAST, r"\3-\2-\1" if order == "day-first" else r"\3-\1-\2"
        )
        text = pc.replace_substring_regex(text, r"^([0-6]\d-\d+-\d)", r"20\1")
        return pc.replace_substring_regex(text, r"^([7-9]\d-\d+-\d)", r"19\1")


def _in_one_unit(numbers: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
    """Merged exports may mix Unix seconds with milliseconds. From 1980 to 2100 the two cannot be confused."""
    seconds = (numbers > 3e8) & (numbers < 4.2e9)
    milliseconds = (numbers > 3e11) & (numbers < 4.2e12)
    if seconds.any() and milliseconds.any() and (seconds | milliseconds | missing).all():
        return np.where(seconds, numbers * 1000, numbers)
    return numbers

"""Times, however they are written, as Unix seconds. Files, Python and HTTP all read them here."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from time import time as now
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.ids import PADDING, contiguous
from recsys.data.options import DateOrder
from recsys.data.reader.cells import cast, to_numbers
from recsys.data.reader.table import is_text
from recsys.errors import RecsysError

Seconds = NDArray[np.float64]

_YEAR_LAST = r"^(?P<first>\d{1,2})[/.-] ?(?P<second>\d{1,2})[/.-] ?(?P<year>\d{4}|\d{2})\b"
_NO_TIME = ["", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N"]
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NEXT_UNIT_FROM = (1e11, 1e14, 1e17)  # the year 5138 in one unit is 1973 in the next
_SHEET_1970 = 25_569
# Dates written as one number, and what their year is multiplied by.
_RUN_TOGETHER = {"%Y%m%d": 10**4, "%Y%m%d%H%M": 10**8, "%Y%m%d%H%M%S": 10**10}
YEAR_1980, YEAR_2100 = 3e8, 4.2e9
MOST_AHEAD = 86_400  # seconds by which the time of an event may lead the clock
_is_iso = re.compile(
    r"(19|2[01])\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(Z|[+-]\d\d:?[0-5]\d)?)?", re.ASCII
).fullmatch
_PLAIN_OFFSETS = (
    (r"(?:GMT|UTC?) ?([+-]\d)", r"\1"),  # pandas would turn the sign, as POSIX does
    (r"(:\d\d.*[+-]\d\d?(?::?\d\d)?)(?: ?[(\[].*| \pL+| [+-]\d+)(?: m=.*)?$", r"\1"),  # the zone's name
    (r"(\dT[\d:.,]+) (\d\d(?::?\d\d)?)$", r"\1+\2"),  # in a URL, + stands for a space
)


def moment(value: object) -> float:
    """`seconds` of one value, which must not be missing. Usual forms are read here, far faster."""
    if type(value) is int or type(value) is float:
        if 2.2e7 < value < 1e11 or 0 <= value < 1.9e7:  # between these lie dates such as 20240131
            return float(value)
        if 2.2e11 < value < 1.9e13 or 1e14 <= value < 1e17:
            return float(value) / (1e3 if value < 1e14 else 1e6)
    elif type(value) is str and _is_iso(value):
        try:
            value = datetime.fromisoformat(value)
        except ValueError:
            raise RecsysError(f"cannot read {value!r} as a time") from None
    if type(value) is datetime and 1900 <= value.year < 2200:
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if pd.api.types.is_list_like(value) or np.isnan(time := seconds([value])[0]):
        raise RecsysError(f"cannot read {str(value)[:60]!r} as a time")
    return float(time)


def check_not_ahead(time: float) -> float:
    """For the time of an event. One from the future would be the latest for good."""
    if time > now() + MOST_AHEAD:
        raise RecsysError("the time of an event may be at most a day ahead")
    return time


def seconds(values: Any, date_order: DateOrder | None = None) -> Seconds:
    """Unix seconds for each number, date, datetime or text, and NaN for each that is missing.

    Numbers may be in seconds, milliseconds, microseconds or nanoseconds, or only an order, which they keep.
    """
    if not pd.api.types.is_list_like(values) and not isinstance(values, pa.Array | pa.ChunkedArray):
        values = [values]
    if isinstance(values, list | tuple) or getattr(values, "dtype", None) == np.dtype(object):
        values = [pd.Timestamp(value) if isinstance(value, np.datetime64) else value for value in values]
        if len({type(value) for value in values if value is not None}) > 1:  # Arrow would force one type
            return np.concatenate([seconds(value, date_order) for value in values])
    try:
        column = values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise RecsysError(f"cannot read the times: {error}") from None
    times, problem = readable_seconds(column, date_order)
    if problem:
        raise RecsysError(problem)
    return times


def readable_seconds(
    column: pa.Array | pa.ChunkedArray, date_order: DateOrder | None, name: str = ""
) -> tuple[Seconds, str | None]:
    """Like `seconds`, but a time that cannot be read is NaN too, and the first such is explained.

    Where the column's `name` says that they are dates, numbers may be a spreadsheet's count of days.
    """
    try:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        times = _from_text(column, date_order) if is_text(column) else _from_typed(column)
    except RecsysError as error:
        return np.full(len(column), np.nan), str(error)
    if "date" in name.lower():
        days = (times >= _SHEET_1970) & (times <= 2.5 * _SHEET_1970)
        if days.sum() > 0.9 * (times > 1).sum():  # a sheet counts an empty cell as day 0
            times = np.where(days, (times - _SHEET_1970) * 86_400, np.nan)
    if np.isfinite(times).all():
        return times, None
    times = np.where(np.isfinite(times), times, np.nan)
    if (unread := np.isnan(times) & is_given(column)).any():
        return times, f"cannot read {str(column[int(unread.argmax())])[:60]!r} as a time"
    return times, None


def is_given(column: pa.Array | pa.ChunkedArray) -> NDArray[np.bool_]:
    return ~np.asarray((_trimmed(column) if is_text(column) else column).is_null(nan_is_null=True))


def _trimmed(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    text = pc.utf8_trim(text, PADDING)
    return pc.if_else(pc.is_in(text, pa.array(_NO_TIME)), None, text)


def _from_typed(column: pa.Array | pa.ChunkedArray) -> Seconds:
    kind = column.type
    if pa.types.is_date(kind):
        return _from_typed(column.cast(pa.timestamp("ms")))
    if pa.types.is_timestamp(kind):
        return _divided(column.cast(pa.int64()), _PER_SECOND[kind.unit])
    if pa.types.is_decimal(kind) or pa.types.is_floating(kind) or pa.types.is_null(kind):
        column = column.cast(pa.float64())
    elif not pa.types.is_integer(kind):
        raise RecsysError(f"values of type {kind} are not times")
    least, most = pc.min_max(column).as_py().values()
    for form, year in _RUN_TOGETHER.items():
        if least is not None and least >= 0 and 1900 * year <= most <= 2100 * year:
            dates = pc.if_else(pc.greater(column, 0), column, None)  # 0 stands for no date
            with suppress(pa.ArrowInvalid):
                if pc.min(dates).as_py() >= 1900 * year:
                    return _from_typed(pc.strptime(dates.cast(pa.int64()).cast(pa.string()), form, "s"))
    if most is None or not most >= _NEXT_UNIT_FROM[0]:
        return to_numbers(column)
    return _divided(column, _units(to_numbers(column)))


def _units(numbers: Seconds) -> Any:
    """Counts to a second. Merged exports mix units, which shows if every time is then from 1980 to 2100."""
    units = np.array(list(_PER_SECOND.values()))
    first, last = units[np.digitize([np.nanmin(numbers), np.nanmax(numbers)], _NEXT_UNIT_FROM)]
    if first == last:
        return first
    own = units[np.digitize(numbers, _NEXT_UNIT_FROM)]
    times = (numbers / own)[numbers > 0]
    if ((times > YEAR_1980) & (times < YEAR_2100)).all():
        return own
    return units[np.digitize(np.nanmedian(numbers), _NEXT_UNIT_FROM)]


def _divided(counts: pa.Array | pa.ChunkedArray, per_second: Any) -> Seconds:
    if not pa.types.is_integer(counts.type) or np.any(per_second != 10**9):
        return np.asarray(to_numbers(counts) / per_second)
    microseconds, rest = np.divmod(np.asarray(counts.fill_null(0)), 1000)
    times = microseconds / 1e6
    if rest.any() and times.min() >= 0:
        # A float cannot tell nanoseconds apart, so each is made at least the next float after the last.
        _, first, position = np.unique(counts.fill_null(0), return_index=True, return_inverse=True)
        steps = np.arange(len(first))
        times = (np.maximum.accumulate(times[first].view(np.int64) - steps) + steps).view(float)[position]
    return np.where(counts.is_null(), np.nan, times)


def _from_text(text: pa.Array | pa.ChunkedArray, date_order: DateOrder | None) -> Seconds:
    for kind in (pa.int64(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):  # many times faster than pandas, but only for these strict forms
            return _from_typed(cast(text, kind))
    if (trimmed := _trimmed(text)).null_count > text.null_count:
        return _from_text(trimmed, date_order)
    encoded = contiguous(trimmed.dictionary_encode())
    distinct = _year_first(encoded.dictionary, date_order)
    for written, plain in _PLAIN_OFFSETS:
        distinct = pc.replace_substring_regex(distinct, written, plain)
    times = _from_typed(pa.array(to_numbers(distinct), from_pandas=True))
    # pandas would also read "now", "May" and "10:30" as dates.
    dated = np.isnan(times) & np.asarray(pc.match_substring_regex(distinct, r"\d{4}|\d\W+\w+\W+\d"))
    if dated.any():
        dates = pd.to_datetime(distinct.filter(dated).to_pandas(), format="mixed", utc=True, errors="coerce")
        if dates.notna().any():
            times = np.where(times > YEAR_1980, times, np.nan)  # a mere order has no place among dates
            times[dated] = _from_typed(pa.array(dates))
    return np.asarray(pa.array(times).take(encoded.indices))


def _year_first(text: pa.Array, date_order: DateOrder | None) -> pa.Array:
    """Rewrites dates such as 01/02/2024, all in one order: pandas would guess for each alone."""
    dates = text.filter(pc.match_substring_regex(text, _YEAR_LAST))
    if not len(dates):
        return text
    first, second, _ = (np.asarray(p.cast(pa.int16())) for p in pc.extract_regex(dates, _YEAR_LAST).flatten())
    order = date_order or ("day-first" if first.max() > 12 else "month-first")
    if date_order is None and max(first.max(), second.max()) <= 12 and (first != second).any():
        raise RecsysError(
            f"{dates[(first != second).argmax()].as_py()!r} could have the day or the month first; "
            "write it as year-month-day, or give --date-order day-first or --date-order month-first"
        )
    months = second if order == "day-first" else first
    if months.max() > 12:
        raise RecsysError(f"{dates[months.argmax()].as_py()!r} is not a {order} date")
    text = pc.replace_substring_regex(text, _YEAR_LAST, r"\3-\2-\1" if order == "day-first" else r"\3-\1-\2")
    text = pc.replace_substring_regex(text, r"^([0-6]\d-\d+-\d)", r"20\1")
    return pc.replace_substring_regex(text, r"^([7-9]\d-\d+-\d)", r"19\1")

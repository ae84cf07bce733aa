"""The type of a column. It is decided once, in training, and then reads each posted cell on its own."""

import math
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.options import DateOrder
from recsys.data.reader.names import normal
from recsys.data.side import attributes
from recsys.data.side.attributes import as_dates, as_labels, as_numbers, as_text, present, share
from recsys.data.times import YEAR_1980, readable_seconds, seconds
from recsys.errors import RecsysError

# "posted" is a field that the item table lacks: each cell is labels, and also a number if it reads as one.
# "year" is a number in a run before format 5, where a date stood for its year.
Kind = Literal["number", "date", "labels", "text", "vector", "id", "posted", "year"]
LIST = (list, tuple, np.ndarray)
_DESCRIPTION = (
    r"(desc|descriptions?|summary|synopsis|overview|^(abstract|plot|body|text|content|blurb))(html)?$"
)
_PROSE = r"^[^\[{(]\S*( \S+){4}|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{10}"  # five words, or the like
_TIME = r"(_at|At|[dD]ate|[tT]ime|[tT]imestamp)$"


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    separator: str = r"\|"
    date_order: DateOrder | None = None
    width: int = 1

    @classmethod
    def fit(cls, name: str, column: pa.Array, *, labels: bool = False) -> tuple["Field", pa.Array]:
        """A column's type, and its cells in that type. With `labels`, it is not taken for free text."""
        if len(column) and (numbers := as_numbers(name, column)) is not None:
            if numbers.ndim == 2:
                vectors = pa.FixedSizeListArray.from_arrays(numbers.ravel(), numbers.shape[1])
                return cls(name, "vector", width=numbers.shape[1]), vectors
            if re.search(_TIME, name) and (numbers > YEAR_1980).sum() > np.isfinite(numbers).sum() / 2:
                return cls(name, "date"), pa.array(readable_seconds(pa.array(numbers), None)[0])
            return cls(name, "number"), pa.array(numbers)
        if dates := as_dates(name, text := as_text(column)):
            return cls(name, "date", date_order=dates[1]), pa.array(dates[0])
        separator = attributes.separator(name, text)
        is_prose = share(text, _PROSE) > 0.5 and share(text, r"\|| > ") < 0.5
        if is_prose and separator == r"\|" and not labels:
            return cls(name, "text"), present(text)
        return cls(name, "labels", separator), as_labels(name, column)

    @property
    def is_description(self) -> bool:
        is_named_so = bool(re.search(_DESCRIPTION, normal(self.name)))
        return self.kind == "text" or (self.kind in ("labels", "posted") and is_named_so)

    def read(self, cells: Sequence[Any]) -> pa.Array:
        """Posted cells in this type. One that does not fit is missing."""
        if self.kind in ("number", "year", "date"):
            return pa.array(map(self._number, cells), pa.float64())
        if self.kind == "id":
            return pa.array(cells, pa.string())
        if self.kind == "vector":
            return pa.array(map(self._vector, cells), pa.list_(pa.float64(), self.width))
        if self.kind == "text":
            text = as_text(pa.array([" ".join(_texts(cell)) for cell in cells], pa.string()))
            return text if self.name == "title" else present(text)  # a film may be called "None"
        labels = as_labels(self.name, pa.array(map(self._labels, cells), pa.list_(pa.string())), posted=True)
        if self.kind == "labels":
            return labels
        numbers = pa.array(map(self._number, cells), pa.float64())
        return pa.StructArray.from_arrays([labels, numbers], ["labels", "number"])

    def _labels(self, cell: Any) -> list[str]:
        texts = _texts(cell)
        if not isinstance(cell, str):
            return texts
        is_list = re.match(attributes.BRACKETED, cell)
        return attributes.written_list(texts[0]) if is_list else re.split(self.separator, texts[0])

    def _number(self, cell: Any) -> float | None:
        if cell is None or isinstance(cell, (*LIST, Mapping)):
            return None
        text = _texts(cell)[0]
        if self.kind == "date" or (self.kind == "posted" and re.match(r"\d{4}-\d\d-\d\d", text)):
            with suppress(RecsysError, ValueError):
                if not re.fullmatch(r"\d{1,4}", text):  # a year, which is no count of seconds
                    return _finite(seconds(text, self.date_order)[0])
            return None
        if self.kind == "year" and (year := re.search(r"^(\d{4})[/.-]\d+[/.-]|\w\W+\w+\W+(\d{4})\b", text)):
            return float(year[1] or year[2])
        with suppress(ValueError):
            return _finite(float({"true": "1", "false": "0"}.get(text, text)))
        return None if self.kind == "posted" else _amount(text)

    def _vector(self, cell: Any) -> list[float | None] | None:
        parts = re.split(r"[\s,;|]+", cell.strip("[](){}\t\r\n ")) if isinstance(cell, str) else cell
        with suppress(TypeError, ValueError, OverflowError):
            if (vector := np.array(parts, float)).shape == (self.width,):
                return list(map(_finite, vector.tolist()))
        return None


def untyped(cells: Sequence[Any]) -> pa.Array:
    """Posted cells as a file would hold them, for training to decide their type."""
    if any(isinstance(cell, LIST) for cell in cells):
        return pa.array(map(_texts, cells), pa.list_(pa.string()))
    return pa.array([" ".join(_texts(cell)) for cell in cells], pa.string())


def _texts(cell: Any) -> list[str]:
    """The labels in any JSON value. A record stands for its name."""
    if isinstance(cell, LIST):
        return [text for part in cell for text in _texts(part)]
    if isinstance(cell, Mapping):
        return _texts(cell.get("name"))
    if isinstance(cell, bool | np.bool_):
        return [str(cell).lower()]
    if isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    return [] if cell is None else [str(cell).encode(errors="replace").decode()]


def _finite(number: float) -> float | None:
    return float(number) if math.isfinite(number) else None


@lru_cache(4096)
def _amount(text: str) -> float | None:
    numbers = as_numbers("", pa.array([text]))
    return None if numbers is None or numbers.ndim == 2 else _finite(numbers[0])


def years_in(titles: pa.Array) -> pa.Array:
    """The year of `Title (1995)`."""
    return pc.extract_regex(titles, r"\((?P<year>(?:18|19|20)\d\d)\)[^()]*$").flatten()[0].cast(pa.float64())

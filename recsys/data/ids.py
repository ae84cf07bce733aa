"""Ids are the user's labels; rows are our positions. This module maps one to the other."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from itertools import accumulate
from numbers import Number
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.errors import RecsysError

Id: TypeAlias = str | int
Ids: TypeAlias = "Sequence[Any] | NDArray[Any] | pd.Series[Any] | pd.Index[Any] | pa.Array | pa.ChunkedArray"

PADDING = " \t\r\n\N{NO-BREAK SPACE}"
GUEST = "guest-session:"  # before the id of a session, so that session 5 is not user 5
_WHOLE_FLOAT = re.compile(r"^(0|-?[1-9][0-9]*)\.0+$")
# Up to this many ids, Arrow's cost per call outweighs its speed per id.
_FEW = 256


def canonical_id(value: object) -> str:
    """The one spelling of an id: 5, 5.0, "5" and "5.0" are all "5", while "007" stays as it is."""
    if isinstance(value, str):
        text = value.strip(PADDING)
        return whole[1] if "." in text and (whole := _WHOLE_FLOAT.match(text)) else text
    if type(value) is int or isinstance(value, np.integer | UUID):
        return str(value)
    if isinstance(value, float | np.floating) and math.isfinite(value):
        if abs(np.spacing(value)) > 1:
            raise RecsysError(f"the id {value} has lost digits as a float; store ids as integers or text")
        return str(int(value)) if value.is_integer() else str(value)
    if isinstance(value, bytes):
        if (text := value.decode(errors="surrogateescape")).isprintable():
            return canonical_id(text)
        return str(UUID(bytes=value)) if len(value) == 16 else value.hex()
    if isinstance(value, Decimal) and value.is_finite():
        return canonical_id(f"{value:f}")  # not 0E-10
    if isinstance(value, Number) and not isinstance(value, bool | float | np.floating):
        return canonical_id(str(value))
    raise RecsysError(f"{value!r} is not an id; ids are text or numbers")


def canonical_ids(ids: Ids) -> pa.Array:
    """`canonical_id` of each id, as an Arrow string array."""
    codes, spellings = _factorize(ids)
    return spellings.take(codes)


class Vocabulary:
    """Distinct canonical ids, each at a fixed row. An unknown id maps to `len(vocabulary)`."""

    def __init__(self, ids: pa.Array | pa.ChunkedArray) -> None:
        self.ids: pa.Array = contiguous(ids).cast(pa.string())

    @classmethod
    def encode(cls, ids: Ids) -> tuple["Vocabulary", NDArray[np.int32]]:
        """The vocabulary of `ids`, and the row of each. Shorter ids come first, so numbers are in order."""
        array = as_arrow(ids)
        if pa.types.is_signed_integer(array.type) and len(array) and not array.null_count:
            least, most = pc.min_max(array).as_py().values()
            if least >= 0 and most <= 4 * len(array) + 1_000_000:
                return cls._encode_numbers(array, most)
        codes, spellings = _factorize(array)
        distinct = spellings.dictionary_encode()  # "5" and "5.0" meet here
        keys = pa.table({"length": pc.binary_length(distinct.dictionary), "id": distinct.dictionary})
        order = pc.sort_indices(keys, [("length", "ascending"), ("id", "ascending")]).to_numpy()
        occurs = np.zeros(len(spellings), bool)  # a categorical may list ids that it never uses
        occurs[codes] = True
        order = order[np.isin(order, distinct.indices.to_numpy()[occurs], kind="table")]
        rank = np.zeros(len(keys), np.int32)
        rank[order] = np.arange(len(order))
        return cls(distinct.dictionary.take(order)), rank[distinct.indices.to_numpy()][codes]

    @classmethod
    def _encode_numbers(
        cls, ids: pa.Array | pa.ChunkedArray, most: int
    ) -> tuple["Vocabulary", NDArray[np.int32]]:
        """The same result without hashing or sorting, which saves a fifth of the time to read ratings."""
        chunks = [np.asarray(chunk) for chunk in (ids.chunks if isinstance(ids, pa.ChunkedArray) else [ids])]
        occurs = np.zeros(most + 1, bool)
        for chunk in chunks:
            occurs[chunk] = True
        rank = np.cumsum(occurs, dtype=np.int32) - 1
        rows = np.empty(len(ids), np.int32)
        for chunk, end in zip(chunks, accumulate(map(len, chunks)), strict=True):
            rank.take(chunk, out=rows[end - len(chunk) : end], mode="clip")  # "raise" would buffer `out`
        return cls(pa.array(np.flatnonzero(occurs))), rows

    def __len__(self) -> int:
        return len(self.ids)

    def row(self, id: Id) -> int:
        return self._index.get(canonical_id(id), len(self))

    def rows(self, ids: Ids) -> NDArray[np.int64]:
        if isinstance(ids, list | tuple) and len(ids) <= _FEW:
            return self._look_up([canonical_id(id) for id in ids])
        codes, spellings = _factorize(ids)
        # Arrow hashes the whole vocabulary on each call, which pays only for a batch of like size.
        if len(spellings) < max(_FEW, len(self) // 8):
            return self._look_up(spellings.to_pylist())[codes]
        found: NDArray[np.int32] = pc.index_in(spellings, self.ids).fill_null(len(self)).to_numpy()
        return found.astype(np.int64)[codes]

    def labels(self, rows: Sequence[int] | NDArray[np.integer[Any]]) -> pa.Array:
        return self.ids.take(np.asarray(rows, dtype=np.int64))

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """This vocabulary with its rows unchanged, followed by the ids that only `other` has."""
        new = other.ids.filter(pc.invert(pc.is_in(other.ids, self.ids)))
        return Vocabulary(pa.concat_arrays([self.ids, new])) if len(new) else self

    @cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self.ids.to_numpy(zero_copy_only=False).tolist(), range(len(self)), strict=True))

    def _look_up(self, spellings: list[str]) -> NDArray[np.int64]:
        find, unknown = self._index.get, len(self)
        return np.array([find(spelling, unknown) for spelling in spellings], dtype=np.int64)


def as_arrow(ids: Ids) -> pa.Array | pa.ChunkedArray:
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        return plain(ids) if ids.type == pa.uuid() else ids
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        raise RecsysError(f"expected a list of ids, not {ids!r}")
    with suppress(pa.ArrowException, OverflowError, TypeError):  # mixed types, or integers beyond 64 bits
        if not pa.types.is_nested((array := pa.array(ids)).type):
            return as_arrow(array)
    return pa.array([canonical_id(id) for id in ids], pa.string())


def _factorize(ids: Ids) -> tuple[NDArray[np.int32], pa.Array]:
    """Codes into an array of canonical ids, so that the work of spelling is done once per distinct id."""
    encoded = contiguous(as_arrow(ids).dictionary_encode())
    if encoded.null_count:
        raise RecsysError(f"the id at position {pc.index(encoded.is_null(), True).as_py()} is missing")
    return encoded.indices.cast(pa.int32()).to_numpy(), _spell(encoded.dictionary)


def _spell(values: pa.Array) -> pa.Array:
    if pa.types.is_integer(values.type):
        return values.cast(pa.string())
    if values.type in (pa.string(), pa.large_string(), pa.string_view()):
        text = pc.utf8_trim(values.cast(pa.string()), PADDING)
        if pc.any(pc.match_substring(text, ".0")).as_py():
            return pc.replace_substring_regex(text, _WHOLE_FLOAT.pattern, r"\1")
        return text
    scalars = values.to_numpy() if pa.types.is_floating(values.type) else values.to_pylist()
    return pa.array([canonical_id(value) for value in scalars], pa.string())


def plain(array: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """A column with its categories, UUIDs and every kind of text as ordinary strings."""
    column = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.uuid(), pa.binary(16)):
        encoded = contiguous(column.cast(pa.binary(16)).dictionary_encode())
        spellings = pa.array([str(UUID(bytes=id)) for id in encoded.dictionary.to_pylist()], pa.string())
        return pa.chunked_array([spellings.take(encoded.indices)])
    if column.type in (pa.large_string(), pa.string_view(), pa.binary(), pa.null()) and column.nbytes < 2**31:
        with suppress(pa.ArrowInvalid):  # bytes that are not text
            return column.cast(pa.string())
    return column


def contiguous(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(array, pa.Array):
        return array
    return array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()

"""The columns of a side table as numbers for the model."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.data.reader.cells import to_numbers
from recsys.data.reader.names import TAGS, normal

MOST_FEATURES = 64
_CODES = ("id", "code", "zip", "isbn")  # a column whose name ends so holds labels, even if they are digits
_MISSING = pa.array(["", "-", "?", "na", "n/a", "nan", "none", "null", "\\n", "(no genres listed)"])
_AMOUNT = r"^(?P<currency>\p{Sc}?) ?(?P<amount>-?\d[\d.,]*) ?(?P<unit>[\pL\p{Sc}%]*)$"
_DATE = r"^(?:(?P<leading>\d{4})[/.-]\d\d?[/.-]\d|\w+[/., -]+\w+[/., -]+(?P<trailing>\d{4})(?:$|\s+\d))"


@dataclass(frozen=True)
class _Feature:
    """A column of the matrix, stored sparsely until it is sure of a place."""

    name: str
    rows: NDArray[np.int64]
    values: NDArray[np.float64] | float


def feature_matrix(
    count: int, numbers: dict[str, NDArray[np.float64]], labels: dict[str, pa.Array]
) -> tuple[NDArray[np.float32], list[str]]:
    """Standardised numbers and a 0/1 column for each label, the most widely present first."""
    features = [feature for name, values in numbers.items() for feature in _standardised(name, values)]
    features += [feature for name, lists in labels.items() for feature in _indicators(name, lists)]
    features = sorted(features, key=lambda feature: (-len(feature.rows), feature.name))[:MOST_FEATURES]
    matrix = np.zeros((count, len(features)), np.float32)
    for position, feature in enumerate(features):
        matrix[feature.rows, position] = feature.values
    return matrix, [feature.name for feature in features]


def as_numbers(name: str, text: pa.Array) -> NDArray[np.float64] | None:
    """A column's numbers, its amounts in one unit or the years of its dates, if most cells are such."""
    if normal(name).endswith(_CODES) or normal(name) in TAGS:
        return None
    enough = pc.count(_present(text)).as_py() // 2 + 1
    if np.isfinite(numbers := to_numbers(text)).sum() >= enough:
        return numbers
    currency, amounts, unit = pc.extract_regex(text, _AMOUNT).flatten()
    one_unit = pc.count_distinct(pc.binary_join_element_wise(currency, unit, "")).as_py() == 1
    if one_unit and np.isfinite(numbers := to_numbers(amounts)).sum() >= enough:
        return numbers
    years = to_numbers(pc.binary_join_element_wise(*pc.extract_regex(text, _DATE).flatten(), ""))
    return years if np.isfinite(years).sum() >= enough else None


def as_labels(name: str, text: pa.Array) -> pa.Array:
    """Each cell as a list of labels. `|` separates them; so do `,` and `;` in a column of genres or tags."""
    by_comma = normal(name) in TAGS and not has_bars(text)
    lists = pc.split_pattern_regex(text.fill_null(""), r"\s*[,;]\s*" if by_comma else r"\s*\|\s*")
    labels = _present(lists.flatten())
    rows = pc.list_parent_indices(lists).filter(labels.is_valid()).to_numpy()
    offsets = np.searchsorted(rows, np.arange(len(text) + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, labels.drop_null())


def has_bars(text: pa.Array) -> bool:
    return bool(pc.any(pc.match_substring(text, "|")).as_py())


def _present(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), _MISSING), None, text)


def _standardised(name: str, values: NDArray[np.float64]) -> list[_Feature]:
    """A missing number counts as the mean. Outliers are clipped, so that none rules its row's profile."""
    rows = np.flatnonzero(np.abs(values) < 1e100)
    known = values[rows]
    if not len(rows) or known.min() == known.max():
        return []
    return [_Feature(name, rows, ((known - known.mean()) / known.std()).clip(-4, 4))]


def _indicators(name: str, lists: pa.Array) -> list[_Feature]:
    typed = pc.utf8_normalize(lists.flatten(), "NFKC")
    encoded = pc.utf8_rtrim(pc.utf8_lower(typed), ".").dictionary_encode()  # "Drama" and "drama." are one
    codes, rows = encoded.indices.to_numpy(), pc.list_parent_indices(lists).to_numpy()
    counts = np.bincount(codes, minlength=1)
    common = [code for code in np.argsort(-counts, kind="stable")[:MOST_FEATURES] if counts[code] > 1]
    # Identifiers and free text have no labels that many rows share.
    if len(np.unique(rows[np.isin(codes, common)])) < 0.25 * len(np.unique(rows)):
        return []
    features = [_Feature(f"{name}={encoded.dictionary[code]}", rows[codes == code], 1.0) for code in common]
    return [feature for feature in features if len(feature.rows) != len(lists)]

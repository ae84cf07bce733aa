"""The whole rating matrix, by user and by item, laid out for the cache and shared among processes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import torch
from torch import Tensor

from recsys.model import cluster
from recsys.model.rows import Rows, row_starts

# Products over this many ratings keep their operands in the cache, and their temporaries off fresh pages.
BAND = 2**20


class UserRows(Rows):
    """Each process holds some of the users, with all of their ratings."""

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        step = math.ceil(len(self) / (4 * len(self.values) // BAND + 1))
        firsts = range(0, len(self), step)
        return _joined([self.span(at, at + step).dots(left[at : at + step], right) for at in firsts])

    def over_rows(self, partial: Tensor) -> Tensor:
        return cluster.total(partial)


@dataclass(frozen=True)
class ItemRows(Rows):
    """Each process holds all of the items, with some of their ratings.

    The users are cut into bands whose vectors fit the cache. `starts` runs over the items once for each band.
    """

    bands: int

    def __len__(self) -> int:
        return super().__len__() // self.bands

    @cached_property
    def counts(self) -> Tensor:
        return cluster.total(self.starts.diff().view(self.bands, -1).sum(0)).float()[:, None]

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        weighted = self if weights is None else replace(self, values=weights)
        sums = (band.sum(table, None if weights is None else band.values) for band in weighted._by_band())
        return cluster.total(reduce(Tensor.add_, sums))

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        return _joined([band.dots(left, right) for band in self._by_band()])

    def row_of_entries(self) -> Tensor:
        return super().row_of_entries().remainder_(len(self))

    def _by_band(self) -> Iterator[Rows]:
        return (self.span(band * len(self), (band + 1) * len(self)) for band in range(self.bands))


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)


class Matrix(NamedTuple):
    """The same ratings, grouped both ways."""

    users: Rows
    items: Rows


class Matrices(NamedTuple):
    """Some events, which tell who saw what, and the rated ones among them."""

    seen: Matrix
    rated: Matrix


class SortedEvents:
    """Events sorted once, so that any subset becomes a `Matrix` without sorting again."""

    def __init__(self, users: Tensor, items: Tensor, values: Tensor, shape: tuple[int, int]) -> None:
        self._by_user = users.long().mul_(shape[1]).add_(items).argsort().int()
        users, items, values = (part.index_select(0, self._by_user) for part in (users, items, values))
        # Every band costs a pass over the items, so it must hold many ratings for each of them.
        bands = max(len(values) // max(BAND, 16 * shape[1]), 1)
        slots = (users // math.ceil(shape[0] / bands)).mul_(shape[1]).add_(items)
        by_item = slots.argsort(stable=True)
        self._by_item = self._by_user.index_select(0, by_item)
        item_starts = row_starts(slots.bincount(minlength=bands * shape[1]))
        self.whole = Matrix(
            UserRows(row_starts(users.bincount(minlength=shape[0])), items, values),
            ItemRows(item_starts, users.index_select(0, by_item), values.index_select(0, by_item), bands),
        )

    def where(self, keep: Tensor) -> Matrix:
        """The ratings under a mask, which follows the order that they were given in."""
        return Matrix(
            self.whole.users.where(keep.index_select(0, self._by_user)),
            self.whole.items.where(keep.index_select(0, self._by_item)),
        )

    def per_event(self, per_entry: Tensor, keep: Tensor) -> Tensor:
        """Turns a value for each entry of `where(keep).users` into one for each event, NaN if not kept."""
        events = self._by_user[keep.index_select(0, self._by_user)]
        return per_entry.new_full(keep.shape, torch.nan).index_put_((events,), per_entry)

"""The whole rating matrix, by user and by item, laid out for the cache and shared among processes."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import NamedTuple

import torch
from torch import Tensor

from recsys.compute import cluster
from recsys.compute.rows import Rows, grouped, joined, row_starts

# The vectors of the users behind this many events stay in the cache while the items sum over them.
BAND = 2**20
LEAST_BAND_PER_ITEM = 16  # every band costs a pass over the items, so it must hold many events for each


class UserRows(Rows):
    """Each process holds some of the users, with all of their ratings."""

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
        return joined([band.dots(left, right) for band in self._by_band()])

    def blocks(self) -> list[tuple[slice, Rows]]:
        return [(slice(None), self)]

    def row_of_entries(self) -> Tensor:
        return super().row_of_entries().remainder_(len(self))

    def _by_band(self) -> Iterator[Rows]:
        return (self.span(band * len(self), (band + 1) * len(self)) for band in range(self.bands))


class Matrix(NamedTuple):
    """The same ratings, grouped both ways."""

    users: Rows
    items: Rows


class Matrices(NamedTuple):
    """Some events, which tell who saw what, and the rated ones among them."""

    seen: Matrix
    rated: Matrix


class SortedEvents:
    """Events sorted once both ways, so that any subset becomes a `Matrix` without sorting again.

    It keeps only the two orders. `events` holds them by user, with their items in any order.
    """

    def __init__(self, events: Rows, users: Tensor, items: int) -> None:
        self._events, self._users = events, users
        bands = max(len(users) // max(BAND, LEAST_BAND_PER_ITEM * items), 1)
        step = math.ceil(len(events) / bands)
        self._by_user, self._by_item, counts = torch.empty_like(users), torch.empty_like(users), []
        for first_user in range(0, len(events), step):
            band, first = events.span(first_user, first_user + step), int(events.starts[first_user])
            span = slice(first, first + len(band.columns))
            by_item = band.columns.argsort(stable=True) + first
            self._by_item[span] = by_item
            self._by_user[span] = grouped(by_item, users)
            counts.append(band.columns.bincount(minlength=items))
        self._item_starts, self._bands = row_starts(torch.cat(counts)), len(counts)

    def where(self, keep: Tensor) -> Matrix:
        """The events under a mask [events]."""
        return Matrix(
            UserRows(*self._entries(keep, self._by_user, self._events.starts, self._events.columns)),
            ItemRows(*self._entries(keep, self._by_item, self._item_starts, self._users), self._bands),
        )

    def per_event(self, per_entry: Tensor, keep: Tensor) -> Tensor:
        """Turns a value for each entry of `where(keep).users` into one for each event, NaN if not kept."""
        values, done = per_entry.new_full(keep.shape, torch.nan), 0
        for order in self._by_user.split(BAND):  # at once, it would be a large training's peak of memory
            events = order[keep.index_select(0, order)]
            values[events] = per_entry[done : done + len(events)]
            done += len(events)
        return values

    def _entries(
        self, keep: Tensor, order: Tensor, starts: Tensor, columns: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        kept = keep.index_select(0, order).nonzero()[:, 0]
        events = order.index_select(0, kept)
        kept_starts = torch.searchsorted(kept, starts.long(), out_int32=True)
        return kept_starts, columns.index_select(0, events), self._events.values.index_select(0, events)

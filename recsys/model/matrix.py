"""The sparse rating matrix, and the two products that all of the solver's work comes down to."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.model import cluster

warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")


@dataclass(frozen=True)
class Rows:
    """Ratings grouped by row: row `r` holds the entries `starts[r]` to `starts[r + 1]`."""

    starts: Tensor
    columns: Tensor
    values: Tensor

    @classmethod
    def single(cls, columns: Tensor, values: Tensor) -> "Rows":
        return cls(torch.tensor([0, len(values)], dtype=torch.int32), columns.int(), values)

    def __len__(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def counts(self) -> Tensor:
        """The number of ratings in each row, as [rows, 1]."""
        return self.complete(self.starts.diff().float()[:, None])

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        """For each row, the weighted sum of its columns' vectors: [columns, k] to [rows, k]."""
        # On a CPU this is up to five times faster than torch's sparse product.
        sums = F.embedding_bag(
            self.columns, table.contiguous(), self.starts,
            mode="sum", per_sample_weights=weights, include_last_offset=True,
        )  # fmt: skip
        return self.complete(sums)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """For each entry, `left[row] · right[column]`."""
        shape = (len(left), len(right))
        pattern = torch.sparse_csr_tensor(
            self.starts, self.columns, self.values, shape, check_invariants=False
        )
        return torch.sparse.sampled_addmm(pattern, left.contiguous(), right.contiguous().T, beta=0).values()  # type: ignore[no-any-return]

    def minus(self, offsets: Tensor) -> "Rows":
        """The same entries, each less its column's offset."""
        return replace(self, values=self.values - offsets.contiguous().index_select(0, self.columns))

    def row_of_entries(self) -> Tensor:
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self.values))

    def row(self, row: int) -> "Rows":
        entries = slice(*self.starts[row : row + 2].tolist())
        return Rows.single(self.columns[entries], self.values[entries])

    def take(self, rows: Tensor) -> "Rows":
        """These rows, in this order."""
        firsts = self.starts.index_select(0, rows)
        lengths = self.starts.index_select(0, rows + 1) - firsts
        starts = row_starts(lengths)
        entries = (firsts - starts[:-1]).repeat_interleave(lengths)
        entries += torch.arange(len(entries), dtype=entries.dtype)
        return Rows(starts, self.columns.index_select(0, entries), self.values.index_select(0, entries))

    def where(self, keep: Tensor) -> "Rows":
        kept = keep.nonzero()[:, 0]
        starts = torch.searchsorted(kept, self.starts.long(), out_int32=True)
        return type(self)(starts, self.columns.index_select(0, kept), self.values.index_select(0, kept))

    def complete(self, row_sums: Tensor) -> Tensor:
        """Completes sums within rows with the entries that other processes hold."""
        return row_sums

    def over_rows(self, partial: Tensor) -> Tensor:
        """Completes a sum across rows with the rows that other processes hold."""
        return partial


class FullRow(Rows):
    """One row with an entry in every column, for which dense products are much quicker."""

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        return table.sum(0, keepdim=True) if weights is None else weights[None] @ table

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        return right @ left[0]


class UserRows(Rows):
    """Each process holds some of the users, with all of their ratings."""

    def over_rows(self, partial: Tensor) -> Tensor:
        return cluster.total(partial)


class ItemRows(Rows):
    """Each process holds all of the items, with some of their ratings."""

    def complete(self, row_sums: Tensor) -> Tensor:
        return cluster.total(row_sums)


class Matrix(NamedTuple):
    """The same ratings, grouped both ways."""

    users: Rows
    items: Rows


class SortedRatings:
    """Ratings sorted once, so that any subset becomes a `Matrix` without sorting again."""

    def __init__(self, users: Tensor, items: Tensor, values: Tensor, shape: tuple[int, int]) -> None:
        self._by_user = users.argsort(stable=True).int()
        users, items, values = (part.index_select(0, self._by_user) for part in (users, items, values))
        by_item = items.argsort(stable=True)
        self._by_item = self._by_user[by_item]
        self.whole = Matrix(
            UserRows(row_starts(users.bincount(minlength=shape[0])), items, values),
            ItemRows(row_starts(items.bincount(minlength=shape[1])), users[by_item], values[by_item]),
        )

    def where(self, keep: Tensor) -> Matrix:
        """The ratings under a mask, which follows the order that they were given in."""
        return Matrix(
            self.whole.users.where(keep.index_select(0, self._by_user)),
            self.whole.items.where(keep.index_select(0, self._by_item)),
        )

    def by_user(self, per_rating: Tensor) -> Tensor:
        """Puts one value per rating in the order of the users' entries."""
        return per_rating.index_select(0, self._by_user)


def row_starts(counts: Tensor) -> Tensor:
    return F.pad(counts.cumsum(0), (1, 0)).int()

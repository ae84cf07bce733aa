"""Ratings grouped by row, and the two products that all of the solver's work comes down to."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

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
        return self.starts.diff().float()[:, None]

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        """For each row, the weighted sum of its columns' vectors: [columns, k] to [rows, k]."""
        # On a CPU this is up to five times faster than torch's sparse product.
        return F.embedding_bag(
            self.columns, table.contiguous(), self.starts,
            mode="sum", per_sample_weights=weights, include_last_offset=True,
        )  # fmt: skip

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """For each entry, `left[row] · right[column]`."""
        shape = (len(left), len(right))
        pattern = torch.sparse_csr_tensor(
            self.starts, self.columns, self.values, shape, check_invariants=False
        )
        return torch.sparse.sampled_addmm(pattern, left.contiguous(), right.contiguous().T, beta=0).values()  # type: ignore[no-any-return]

    def minus(self, offsets: Tensor) -> "Rows":
        """The same entries, each less its column's offset."""
        return replace(self, values=offsets.neg().index_select(0, self.columns).add_(self.values))

    def tally(self, codes: Tensor, table: Tensor) -> Tensor:
        """For each row, the sum of `table[code]` over its entries, given one code per entry."""
        return replace(self, columns=codes).sum(table)

    def row_of_entries(self) -> Tensor:
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self.values))

    def row(self, row: int) -> "Rows":
        entries = slice(*self.starts[row : row + 2].tolist())
        return Rows.single(self.columns[entries], self.values[entries])

    def span(self, first: int, end: int) -> "Rows":
        """The rows from `first` up to `end`, without a copy of their entries."""
        starts = self.starts[first : end + 1]
        entries = slice(int(starts[0]), int(starts[-1]))
        return Rows(starts - entries.start, self.columns[entries], self.values[entries])

    def take(self, rows: Tensor) -> "Rows":
        """These rows, in this order."""
        firsts = self.starts.index_select(0, rows)
        lengths = self.starts.index_select(0, rows + 1) - firsts
        starts = row_starts(lengths)
        entries = (firsts - starts[:-1]).repeat_interleave(lengths)
        entries += torch.arange(len(entries), dtype=entries.dtype)
        return Rows(starts, self.columns.index_select(0, entries), self.values.index_select(0, entries))

    def where(self, keep: Tensor) -> Self:
        kept = keep.nonzero()[:, 0]
        starts = torch.searchsorted(kept, self.starts.long(), out_int32=True)
        columns, values = self.columns.index_select(0, kept), self.values.index_select(0, kept)
        return replace(self, starts=starts, columns=columns, values=values)

    def over_rows(self, partial: Tensor) -> Tensor:
        """Completes a sum across rows with the rows that other processes hold."""
        return partial


class FullRow(Rows):
    """One row with an entry in every column, for which dense products are much quicker."""

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        return table.sum(0, keepdim=True) if weights is None else weights[None] @ table

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        return right @ left[0]

    def tally(self, codes: Tensor, table: Tensor) -> Tensor:
        return self.sum(table.index_select(0, codes))


def row_starts(counts: Tensor) -> Tensor:
    return F.pad(counts.cumsum(0), (1, 0)).int()

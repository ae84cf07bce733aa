"""Ratings grouped by row, and the two products that all of the solver's work comes down to."""

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.compute.threads import side_by_side

warnings.filterwarnings("ignore", message="Sparse CSR tensor support is in beta")

# Work on blocks of about this size keeps its temporaries in the cache, and their memory bounded.
BLOCK_ENTRIES, BLOCK_ROWS = 2**18, 2**13


@dataclass(frozen=True)
class Rows:
    """Ratings grouped by row: row `r` holds the entries `starts[r]` to `starts[r + 1]`."""

    starts: Tensor
    columns: Tensor
    values: Tensor

    def __len__(self) -> int:
        return self.starts.shape[0] - 1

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
        """For each entry, `left[row] · right[column]`. Torch requires each row's columns to be sorted."""
        parts, checked = [], torch.sparse.check_sparse_tensor_invariants.is_enabled()
        for span, block in self.blocks():
            some = left[span].contiguous()
            shape = some.shape[0], right.shape[0]
            pattern = torch.sparse_csr_tensor(
                block.starts, block.columns, block.values, shape, check_invariants=checked
            )
            parts.append(torch.sparse.sampled_addmm(pattern, some, right.contiguous().T, beta=0).values())
        return joined(parts)

    def blocks(self) -> list[tuple[slice, "Rows"]]:
        """The rows in a few runs, each with its place among them."""
        count = min(max(self.values.shape[0] // BLOCK_ENTRIES, len(self) // BLOCK_ROWS), len(self))
        if count <= 1:
            return [(slice(None), self)]
        step = math.ceil(len(self) / count)
        return [(slice(at, at + step), self.span(at, at + step)) for at in range(0, len(self), step)]

    def by_blocks(self, work: Callable[[slice, "Rows"], Sequence[Tensor]]) -> Sequence[Tensor]:
        """The tables [rows, k] that `work` makes, block by block."""
        first, *others = self.blocks()
        first_parts = work(*first)
        if not others:
            return first_parts
        tables = [part.new_empty(len(self), part.shape[1]) for part in first_parts]

        def fill(span: slice, parts: Sequence[Tensor]) -> None:
            for table, part in zip(tables, parts, strict=True):
                table[span] = part

        fill(first[0], first_parts)
        side_by_side(lambda block: fill(block[0], work(*block)), others)
        return tables

    def sorted(self) -> tuple["Rows", Tensor]:
        """The same rows with their columns in order, and the position [entries] that each entry came from."""
        by_column = self.columns.argsort(stable=True)
        order = grouped(by_column, self.row_of_entries())
        columns, values = self.columns.index_select(0, order), self.values.index_select(0, order)
        return Rows(self.starts, columns, values), order

    def transposed(self, columns: int) -> "Rows":
        order = self.columns.argsort(stable=True)
        starts = row_starts(self.columns.bincount(minlength=columns))
        return Rows(starts, self.row_of_entries()[order], self.values[order])

    def minus(self, offsets: Tensor) -> "Rows":
        """The same entries, each less its column's offset."""
        return replace(self, values=offsets.index_select(0, self.columns).neg_().add_(self.values))

    def tally(self, codes: Tensor, table: Tensor) -> Tensor:
        """For each row, the sum of `table[code]` over its entries, given one code per entry."""
        return replace(self, columns=codes).sum(table)

    def row_of_entries(self) -> Tensor:
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self.values))

    def span(self, first: int, end: int) -> "Rows":
        """The rows from `first` up to `end`, without a copy of their entries."""
        starts = self.starts[first : end + 1]
        entries = slice(int(starts[0]), int(starts[-1]))
        return Rows(starts - entries.start, self.columns[entries], self.values[entries])

    def take(self, rows: Tensor) -> "Rows":
        """These rows, in this order."""
        starts, entries = locate(self.starts, rows)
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
    """One row with an entry in every column, in order. Dense products make its fold-in quicker."""

    def sum(self, table: Tensor, weights: Tensor | None = None) -> Tensor:
        return table.sum(0, keepdim=True) if weights is None else weights[None] @ table

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        return right @ left[0]

    def tally(self, codes: Tensor, table: Tensor) -> Tensor:
        return self.sum(table.index_select(0, codes))


def joined(parts: list[Tensor]) -> Tensor:
    """`torch.cat`, without a copy of a single part."""
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def locate(starts: Tensor, rows: Tensor, lengths: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The new starts of these rows, and the positions of their entries: all, or the first `lengths`."""
    firsts = starts.index_select(0, rows)
    if lengths is None:
        lengths = starts.index_select(0, rows + 1) - firsts
    new_starts = row_starts(lengths)
    entries = (firsts - new_starts[:-1]).repeat_interleave(lengths)
    entries += torch.arange(len(entries), dtype=entries.dtype, device=entries.device)
    return new_starts, entries


def grouped(order: Tensor, rows: Tensor) -> Tensor:
    """The positions in `order`, sorted by `rows[position]`. Within a row they keep their order."""
    return order.index_select(0, rows.index_select(0, order).argsort(stable=True))


def history_order(users: Tensor, times: Tensor | None) -> Tensor:
    """The order [events] by user, oldest first. Events without a time come first. Ties keep their order."""
    if times is None:
        return users.argsort(stable=True)
    # Torch sorts integers four times faster. A float's bits are in its order, or in reverse if negative.
    bits = times.nan_to_num(-torch.inf).view(torch.int64)
    bits[bits < 0] ^= torch.iinfo(torch.int64).max
    return grouped(bits.argsort(stable=True), users)


def row_starts(counts: Tensor) -> Tensor:
    return F.pad(counts.cumsum(0), (1, 0)).int()

"""Events as tensors, grouped by user. Every input of the model is computed from these and a moment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recsys.model.compiled import Array
from recsys.model.rows import Rows, history_order, row_starts

LONGEST_TIME = 2**34  # seconds on either side of 1970, about 500 years


def timeline(owners: Tensor, times: Tensor) -> Tensor:
    """Integers that sort by owner and then by time, and count whole seconds within one owner."""
    seconds = times.nan_to_num(-LONGEST_TIME).clamp_(-LONGEST_TIME, LONGEST_TIME).floor_().long()
    return seconds.add_(owners.long(), alpha=4 * LONGEST_TIME)


@dataclass(frozen=True)
class Histories:
    """History `h` is the events from `starts[h]` up to `starts[h + 1]`, oldest first, one for each item.

    A rating is in the user's units, and NaN for an unrated event. A time is in Unix seconds, and NaN where
    there is none; such events come first. An item that is new since training has a row past the tables' end.
    """

    starts: Tensor  # int32 [histories + 1]
    items: Tensor  # int32 [events]
    ratings: Tensor  # float32 [events]
    times: Tensor  # float64 [events]
    weights: Tensor  # float32 [events]

    @classmethod
    def of(
        cls, users: Tensor, items: Tensor, ratings: Tensor, times: Tensor, weights: Tensor, count: int
    ) -> "Histories":
        """Groups events, given in any order, into `count` histories."""
        order = history_order(users, times)
        starts = row_starts(users.bincount(minlength=count))
        return cls(starts, items.int(), ratings, times, weights).gather(starts, order)

    @classmethod
    def joined(cls, parts: Sequence["Histories"]) -> "Histories":
        if len(parts) == 1:
            return parts[0]
        starts = row_starts(torch.cat([part.lengths for part in parts]))
        return cls(starts, *map(torch.cat, zip(*(part.columns for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Tensor:
        return self.starts.diff()

    def owners(self) -> Tensor:
        """The history that each event belongs to."""
        return torch.repeat_interleave(self.lengths, output_size=len(self.items))

    def take(self, histories: Tensor | Array) -> "Histories":
        """These histories, in this order. For the CPU only: numpy does this in half of torch's time."""
        histories, bounds = np.asarray(histories), self.starts.numpy()
        firsts, starts = bounds[histories], np.zeros(len(histories) + 1, np.int32)
        lengths = bounds[histories + 1] - firsts
        lengths.cumsum(out=starts[1:])
        events = np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths)
        columns = (torch.from_numpy(column.numpy()[events]) for column in self.columns)
        return Histories(torch.from_numpy(starts), *columns)

    def where(self, keep: Tensor) -> "Histories":
        """The same histories, with only the events under a mask."""
        kept = keep.nonzero()[:, 0]
        return self.gather(torch.searchsorted(kept, self.starts.long(), out_int32=True), kept)

    def rows(self) -> Rows:
        return Rows(self.starts, self.items, self.ratings)

    @property
    def columns(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.items, self.ratings, self.times, self.weights

    def gather(self, starts: Tensor, events: Tensor) -> "Histories":
        return Histories(starts, *(column.index_select(0, events) for column in self.columns))

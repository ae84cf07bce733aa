"""Events as tensors, grouped by user. Every input of the model is computed from these and a moment."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from recsys.compute.compiled import Array, compiled
from recsys.compute.rows import Rows, row_starts
from recsys.compute.threads import scratch


@dataclass(frozen=True)
class Histories:
    """History `h` is the events from `starts[h]` up to `starts[h + 1]`, oldest first. An item may recur.

    A rating is in the user's units, and NaN for an unrated event. A time is in Unix seconds, and NaN where
    there is none; such events come first. An item that is new since training has a row past the tables' end.
    """

    starts: Tensor  # int32 [histories + 1]
    items: Tensor  # int32 [events]
    ratings: Tensor  # float32 [events]
    times: Tensor  # float64 [events]
    weights: Tensor  # float32 [events]
    kinds: Tensor  # int16 [events]: as `lists.feedback.kind_code` numbers them
    sessions: Tensor  # int64 [events]: 0 for none

    @classmethod
    def of(cls, owners: Array, columns: Sequence[Array], count: int) -> "Histories":
        """Groups events, given in any order, into `count` histories. Events of one time keep their order."""
        order = np.lexsort((np.where(np.isnan(columns[2]), -np.inf, columns[2]), owners))
        starts = owners[order].searchsorted(np.arange(count + 1)).astype(np.int32)
        return cls(*map(torch.from_numpy, (starts, *(column[order] for column in columns))))

    @classmethod
    def whole(cls, columns: Sequence[Array]) -> "Histories":
        """All of the events as one history, in their own order."""
        writable = (np.require(column, requirements="W") for column in columns)  # torch warns of any other
        return cls(torch.tensor([0, len(columns[0])], dtype=torch.int32), *map(torch.from_numpy, writable))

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

    def take(self, histories: Tensor | Array, lengths: Array | None = None) -> "Histories":
        """These histories in this order, each whole or cut to its first `lengths` events.

        For the CPU only: numpy does this in half of torch's time.
        """
        histories, bounds = np.asarray(histories), self.starts.numpy()
        firsts, starts = bounds[histories], np.zeros(len(histories) + 1, np.int32)
        lengths = bounds[histories + 1] - firsts if lengths is None else lengths
        lengths.cumsum(out=starts[1:])
        events = np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths)
        columns = (torch.from_numpy(column.numpy()[events]) for column in self.columns)
        return Histories(torch.from_numpy(starts), *columns)

    def where(self, keep: Tensor | Array) -> "Histories":
        """The same histories, with only the events under a mask."""
        kept = torch.as_tensor(keep).nonzero()[:, 0]
        return self.gather(torch.searchsorted(kept, self.starts.long(), out_int32=True), kept)

    def firsts(self, among: Array) -> Array:
        """Of the events under a mask, each history's first with each item. For the CPU only."""
        found, items = among.copy(), self.items.numpy()
        _clear_repeats(self.starts, items, found, scratch(items.max(initial=0) + 1))
        return found

    def one_for_each_pair(self, among: Array) -> Array:
        """What the rating model sees: each rating, and for any other pair the first event under a mask."""
        rated = ~self.ratings.isnan().numpy()
        if rated.all():
            return rated
        keys = pair_keys(self.owners().numpy(), self.items.numpy())
        chosen: Array = rated | (self.firsts(among & ~rated) & ~np.isin(keys, keys[rated]))
        return chosen

    def rows(self) -> Rows:
        return Rows(self.starts, self.items, self.ratings)

    @property
    def columns(self) -> tuple[Tensor, ...]:
        return self.items, self.ratings, self.times, self.weights, self.kinds, self.sessions

    def gather(self, starts: Tensor, events: Tensor) -> "Histories":
        return Histories(starts, *(_selected(column, events) for column in self.columns))


def pair_keys(owners: Array, items: Array, *further: Array) -> Array:
    """One integer for each pair. With further columns, a hash of the pair and of those."""
    keys: Array = owners.astype(np.int64) << 32 | items
    for column in further:
        keys = (keys ^ keys >> 29) * 0x5851F42D4C957F2D + column.astype(np.float64).view(np.int64)
    return keys


def _selected(column: Tensor, events: Tensor) -> Tensor:
    """A column that the data lacks is one value, repeated without taking memory. It stays so."""
    is_constant = column.stride() == (0,) and len(column) > 1
    return column[:1].expand(len(events)) if is_constant else column.index_select(0, events)


@compiled
def _clear_repeats(starts: Array, items: Array, mask: Array, seen: Array) -> None:
    for history in range(len(starts) - 1):
        for event in range(starts[history], starts[history + 1]):
            if mask[event]:
                mask[event] = not seen[items[event]]
                seen[items[event]] = 1
        for event in range(starts[history], starts[history + 1]):
            seen[items[event]] = 0

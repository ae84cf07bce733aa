"""Events that came after training, packed so that a user's whole set is one immutable `bytes`.

Ten million events then take 260 MB, and a thread can read a user's events while another replaces them.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from recsys.model.histories import Histories, timeline
from recsys.model.rows import row_starts

Entries = NDArray[np.void]
Mask = NDArray[np.bool_]
Index = NDArray[np.int64]

ENTRY = np.dtype(
    [
        ("item", "i4"),
        ("rating", "f4"),
        ("time", "f8"),
        ("weight", "f4"),
        ("surprise", "f4"),
        ("counted", "?"),  # whether its item's fitted count holds it already
        ("use", "u1"),
    ]
)
FRESH, ALREADY_FITTED, OFF_SCALE = range(3)  # the values of "use"


def new_entries(items: Any, ratings: Any, times: Any, weights: Any) -> Entries:
    """Fresh entries. Their `surprise` is NaN, which makes them no news for their items."""
    entries = np.zeros(len(items), ENTRY)
    entries["item"], entries["rating"], entries["surprise"] = items, ratings, np.nan
    entries["time"] = np.nan if times is None else times
    entries["weight"] = 1 if weights is None else weights
    return entries


def unpack(packed: Sequence[bytes]) -> tuple[Index, Entries]:
    """The entries of several users, and for each the position of its user."""
    lengths = [len(one) // ENTRY.itemsize for one in packed]
    return np.arange(len(packed)).repeat(lengths), np.frombuffer(b"".join(packed), ENTRY)


def uses(packed: bytes) -> bytes:
    """Each entry's last byte. Read without numpy, which saves a third of a batch of 5,000 changed users."""
    return packed[ENTRY.itemsize - 1 :: ENTRY.itemsize]


def pack(owners: Index, entries: Entries, count: int) -> list[bytes]:
    whole = entries.take(owners.argsort(kind="stable")).tobytes()
    ends = (np.bincount(owners, minlength=count).cumsum() * ENTRY.itemsize).tolist()
    return [whole[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def concatenate(first: Entries, second: Entries) -> Entries:
    return np.frombuffer(first.tobytes() + second.tobytes(), ENTRY)  # numpy's own is 10 times slower


def pair_keys(owners: NDArray[Any], items: NDArray[Any]) -> Index:
    return np.asarray((owners.astype(np.int64) << 32) | items)


def same_pairs(old_keys: Index, new_keys: Index) -> tuple[Index, Index]:
    """The positions in each array of the keys that both have. The new keys are few, and distinct."""
    if not len(new_keys):
        return new_keys, new_keys
    order = new_keys.argsort()
    nearest = order.take(new_keys[order].searchsorted(old_keys), mode="clip")
    in_old = np.flatnonzero(new_keys[nearest] == old_keys)
    return in_old, nearest[in_old]


def overlay(old_keys: Index, old_rated: Mask, new_keys: Index, new_rated: Mask) -> tuple[Mask, Mask]:
    """Which old and new events stay. A pair's new one wins, but only a rating replaces a rating."""
    return _winners(old_rated, new_rated, *same_pairs(old_keys, new_keys))


def _winners(old_rated: Mask, new_rated: Mask, in_old: Index, in_new: Index) -> tuple[Mask, Mask]:
    stands = old_rated[in_old] & ~new_rated[in_new]
    keep_old, keep_new = np.ones(len(old_rated), bool), np.ones(len(new_rated), bool)
    keep_old[in_old[~stands]] = keep_new[in_new[stands]] = False
    return keep_old, keep_new


def keep_weights(old_owners: Index, old: Entries, new_owners: Index, new: Entries) -> None:
    """Raises each new weight to its pair's old one, so that one more play does not wipe out the count."""
    in_old, in_new = same_pairs(pair_keys(old_owners, old["item"]), pair_keys(new_owners, new["item"]))
    new["weight"][in_new] = np.maximum(new["weight"][in_new], old["weight"][in_old])


def rated(ratings: NDArray[Any]) -> Mask:
    return np.asarray(~np.isnan(ratings))


def laid_over(fitted: Histories, owners: Index, entries: Entries) -> Histories:
    """The histories with these entries in them, each in its place in time."""
    fitted_owners = fitted.owners().numpy()
    # By item too, so that events at one time have the same order on every worker.
    order = np.lexsort((entries["item"], np.nan_to_num(entries["time"], nan=-np.inf), owners))
    owners, entries = owners[order], entries.take(order)
    fitted_keys = pair_keys(fitted_owners, fitted.items.numpy())
    in_fitted, in_new = same_pairs(fitted_keys, pair_keys(owners, entries["item"]))
    keep = _winners(rated(fitted.ratings.numpy()), rated(entries["rating"]), in_fitted, in_new)
    # One more play must not wipe out the count of the earlier ones.
    entries["weight"][in_new] = np.maximum(entries["weight"][in_new], fitted.weights.numpy()[in_fitted])
    new_columns = (entries[name] for name in ("item", "rating", "time", "weight"))
    columns = [
        np.concatenate([old.numpy(), new]) for old, new in zip(fitted.columns, new_columns, strict=True)
    ]
    everyone, kept = np.concatenate([fitted_owners, owners]), np.flatnonzero(np.concatenate(keep))
    keys = timeline(torch.from_numpy(everyone), torch.from_numpy(columns[2])).numpy()
    kept = kept[keys[kept].argsort(kind="stable")]  # merges two sorted runs
    starts = row_starts(torch.from_numpy(np.bincount(everyone[kept], minlength=len(fitted))))
    return Histories(starts, *(torch.from_numpy(column[kept]) for column in columns))

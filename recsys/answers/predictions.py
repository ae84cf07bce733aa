"""Ids and moments in, ratings out."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.compute.rows import row_starts
from recsys.data.ids import Ids, as_arrow, canonical_id
from recsys.errors import RecsysError
from recsys.rating.rater import Tastes
from recsys.state.log import EventLog, User
from recsys.state.snapshot import Snapshot

USERS_PER_FOLD_IN = 512  # keeps a pass in the cache, and lets other threads run between passes


class Pairs(NamedTuple):
    """Pairs to predict, with all that was known of them when they were asked for.

    `users` holds the user of each position whose history has changed since training.
    """

    user_rows: Array
    item_rows: Array
    moments: Array
    bias_updates: Array
    item_counts: Array
    users: dict[int, User]

    @classmethod
    def of(
        cls,
        snapshot: Snapshot,
        user_ids: Ids,
        item_ids: Ids,
        times: Any = None,
        users: Mapping[int, User] | None = None,
    ) -> "Pairs":
        """`times` are in seconds, and a missing one is now. `users` replaces the user at some positions."""
        user_rows, item_rows = snapshot.model.users.rows(user_ids), snapshot.catalogue.rows(item_ids)
        if len(user_rows) != len(item_rows):
            raise RecsysError(f"there are {len(user_rows)} user ids but {len(item_rows)} item ids")
        if everyone := _touched_users(snapshot.log, user_ids, user_rows) | dict(users or {}):
            user_rows[list(everyone)] = [user.row for user in everyone.values()]
        changed = {at: user for at, user in everyone.items() if user.changed}
        return cls._of_rows(snapshot, user_rows, item_rows, times, changed)

    @classmethod
    def of_lists(
        cls, snapshot: Snapshot, users: Sequence[User], moments: Array, owners: Array, items: Array
    ) -> "Pairs":
        """Each of the `items` goes with the user and the moment at its entry of `owners`."""
        rows = np.array([user.row for user in users], np.int64)
        positions = np.flatnonzero(np.array([user.changed for user in users], bool)[owners])
        changed = dict(zip(positions.tolist(), (users[at] for at in owners[positions].tolist()), strict=True))
        return cls._of_rows(snapshot, rows[owners], items, moments[owners], changed)

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> "Pairs":
        *columns, _ = zip(*parts, strict=True)
        firsts = np.cumsum([0, *(len(part.moments) for part in parts)]).tolist()
        users = {
            at + n: user for at, part in zip(firsts, parts, strict=False) for n, user in part.users.items()
        }
        return cls._make([*map(np.concatenate, columns), users])

    @classmethod
    def _of_rows(
        cls, snapshot: Snapshot, user_rows: Array, item_rows: Array, times: Any, users: dict[int, User]
    ) -> "Pairs":
        moments = np.full(len(item_rows), time.time())
        if times is not None:
            if (times := np.asarray(times, np.float64)).size not in (1, len(moments)):
                raise RecsysError(f"there are {times.size} times for {len(moments)} pairs")
            moments = np.where(np.isnan(times), moments, times)
        updates = snapshot.biases.of(item_rows, snapshot.model)
        return cls(user_rows, item_rows, moments, updates, snapshot.item_counts[item_rows], users)


class Estimates(NamedTuple):
    """One entry per pair, in the user's units. `probabilities` is [pairs, levels]."""

    rating: NDArray[np.float64]
    std: NDArray[np.float64]
    probabilities: NDArray[np.float32]
    user_known: NDArray[np.bool_]
    item_known: NDArray[np.bool_]


@torch.inference_mode()
def estimate(snapshot: Snapshot, pairs: Pairs) -> Estimates:
    """`pairs` from an earlier snapshot of the same model are answered as they were at that one."""
    model, users = snapshot.model, pairs.users
    rater, user_known = model.require_rater(), model.user_counts.numpy()[pairs.user_rows] > 0
    owners, *others = map(torch.from_numpy, pairs[:4])
    if len(users) < len(owners) or not users:
        probabilities = rater.probabilities(rater.fitted_tastes(model.histories), owners, *others)
    else:
        probabilities = torch.empty(len(rater.network.head.levels), len(owners))
    if users:
        positions = torch.tensor(list(users))
        distinct = {user: place for place, user in enumerate(dict.fromkeys(users.values()))}
        owners = torch.tensor([distinct[user] for user in users.values()])
        tastes, theirs = _tastes(snapshot.log, list(distinct)), (part[positions] for part in others)
        probabilities[:, positions] = rater.probabilities(tastes, owners, *theirs)
        user_known[positions.numpy()] = True
    levels, scale = rater.network.head.levels, rater.network.scale
    mean = levels @ probabilities
    variance = (levels.square() @ probabilities - mean.square()).clamp(min=0)
    rating, std = scale.restore(mean).numpy(), variance.sqrt().double().numpy() * scale.deviation
    return Estimates(rating, std, probabilities.numpy().T, user_known, pairs.item_counts > 0)


def _touched_users(log: EventLog, user_ids: Ids, rows: Array) -> dict[int, User]:
    """The users whose row of the tables may be out of date, by position."""
    if not len(positions := np.flatnonzero(log.touched[rows])):
        return {}
    if isinstance(user_ids, list):
        ids = [user_ids[position] for position in positions]
    else:
        ids = as_arrow(user_ids).take(positions).to_pylist()
    by_id = {id: log.user(canonical_id(id)) for id in set(ids)}
    return dict(zip(positions.tolist(), map(by_id.__getitem__, ids), strict=True))


def _tastes(log: EventLog, users: list[User]) -> Tastes:
    """Folds in those who have not been yet, together."""
    waiting = [user for user in users if user.taste is None or user.fitted is not log.model.histories]
    for first in range(0, len(waiting), USERS_PER_FOLD_IN):
        _fold_in(log, waiting[first : first + USERS_PER_FOLD_IN])
    parts = list(zip(*(user.taste or () for user in users), strict=True))
    starts = row_starts(torch.tensor([len(residuals) for residuals in parts[2]]))
    embeddings, mean_residuals, residuals, *columns = (
        torch.from_numpy(np.concatenate(part)) for part in parts
    )
    return Tastes(embeddings, mean_residuals, Histories(starts, *columns), residuals)


def _fold_in(log: EventLog, users: list[User]) -> None:
    histories = log.histories(users)
    histories = histories.where(histories.one_for_each_pair(log.model.feedback.encounters(histories)))
    tastes = log.model.require_rater().folded_tastes(histories, torch.tensor([user.row for user in users]))
    by_user = [tastes.embeddings.numpy(), tastes.mean_residuals.numpy()]
    by_event = [column.numpy() for column in (tastes.residuals, *histories.columns)]
    starts = histories.starts.tolist()
    for n, user in enumerate(users):
        events = slice(starts[n], starts[n + 1])
        user.taste = (*(part[n : n + 1] for part in by_user), *(part[events] for part in by_event))

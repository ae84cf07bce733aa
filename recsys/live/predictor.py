"""The part of a model that predicts: ids and moments in, ratings out."""

import time
from collections.abc import Mapping, Sequence, Sized
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from recsys.config import validated
from recsys.data.dataset import read_pairs
from recsys.data.ids import Id, Ids, as_arrow, canonical_ids
from recsys.data.options import ReadOptions
from recsys.data.times import seconds
from recsys.errors import RecsysError
from recsys.keywords import checked
from recsys.live.biographer import Biographer
from recsys.live.entries import Index, Mask
from recsys.live.users import GivenEvents, GivenRatings, User
from recsys.model.histories import Histories
from recsys.model.network import RatingNetwork
from recsys.model.rater import Rater, Tastes
from recsys.model.rows import row_starts

USERS_PER_FOLD_IN = 512  # keeps a pass in the cache, and lets other threads run between passes


class Questions(NamedTuple):
    """Pairs, with all that was known of them when they were asked. Later events do not change the answers.

    `users` holds the user of each position whose history has changed since training.
    """

    user_rows: Index
    item_rows: Index
    moments: NDArray[np.float64]
    news: NDArray[np.float32]
    item_counts: Index
    users: dict[int, User]

    @classmethod
    def joined(cls, parts: Sequence["Questions"]) -> "Questions":
        *columns, _ = zip(*parts, strict=True)
        firsts = np.cumsum([0, *(len(part.moments) for part in parts)]).tolist()
        users = {
            at + n: user for at, part in zip(firsts, parts, strict=False) for n, user in part.users.items()
        }
        return cls._make([*map(np.concatenate, columns), users])


class Estimates(NamedTuple):
    """One entry per pair, in the user's units. `probabilities` is [pairs, levels]."""

    rating: NDArray[np.float64]
    std: NDArray[np.float64]
    probabilities: NDArray[np.float32]
    user_known: Mask
    item_known: Mask


class Predictor(Biographer):
    @property
    def rater(self) -> Rater:
        if self.fitted.rater is None:
            raise RecsysError(
                "this model was trained without ratings, so it predicts none. It can only recommend, "
                "and its lists can have no distribution and no order by rating"
            )
        return self.fitted.rater

    @property
    def folds_in(self) -> bool:
        """Whether new ratings move a user's factors. With learned embeddings they move the bias and mood."""
        return self.fitted.rater is not None and self.fitted.rater.fold_in is not None

    def module(self) -> RatingNetwork:
        """A plain `nn.Module` from rows of `users` and of `items` to the timeless rating."""
        return self.rater.network

    @checked(*ReadOptions.model_fields)
    def predict(
        self, user_ids: "Ids | Id | pd.DataFrame | None", item_ids: "Ids | Id | None" = None, *,
        times: Any = None, ratings: GivenRatings | None = None, events: GivenEvents | None = None,
        distribution: bool = False, **reading: Any,
    ) -> pd.DataFrame:  # fmt: skip
        """One row per pair, in order. A single id or time goes with every pair, and no time means now.

        The pairs are two lists, or one DataFrame, whose columns are found as in training. `ratings` and
        `events` are laid over one user, who may be new. `distribution` adds each level's chance.
        """
        index = None
        if isinstance(user_ids, pd.DataFrame) and item_ids is None:
            index, (user_ids, item_ids, own_times) = user_ids.index, _pairs_of(user_ids, reading)
            times = own_times if times is None else times
        elif item_ids is None or reading:
            raise RecsysError(
                "give user ids and item ids, or else one DataFrame and any options for reading it"
            )
        times = None if times is None else seconds(times)
        users, items = map(as_arrow, _paired("" if user_ids is None else user_ids, item_ids, times))
        given, unknown_items = None, []
        if ratings is not None or events is not None:
            if len(ids := canonical_ids(users).unique().to_pylist()) > 1:
                raise RecsysError("ratings belong to one user, but several user ids were given")
            user = self.user(next(iter(ids), None), ratings, events)
            given, unknown_items = dict.fromkeys(range(len(users)), user), user.unknown_items
        found = self.estimate(users, items, times, given)

        columns: dict[str, Any] = {"user_id": _echoed(users), "item_id": _echoed(items)}
        columns |= {name: getattr(found, name) for name in ("rating", "std", "user_known", "item_known")}
        if distribution:
            names = (np.format_float_positional(level, trim="-") for level in self.module().scale.levels)
            columns |= {f"p_{name}": p for name, p in zip(names, found.probabilities.T, strict=True)}
        answer = pd.DataFrame(columns, copy=False)
        if index is not None and len(index) == len(answer):
            answer.index = index
        answer.attrs["unknown_items"] = unknown_items
        return answer

    def estimate(
        self, user_ids: Ids, item_ids: Ids, times: Any = None, users: Mapping[int, User] | None = None
    ) -> Estimates:
        """`predict` without pandas. `times` are in seconds. `users` replaces the user at some positions."""
        return self.answer(self.ask(user_ids, item_ids, times, users))

    def ask(
        self, user_ids: Ids, item_ids: Ids, times: Any = None, users: Mapping[int, User] | None = None
    ) -> Questions:
        user_rows, item_rows = self.users.rows(user_ids), self.catalogue.rows(item_ids)
        if len(user_rows) != len(item_rows):
            raise RecsysError(f"there are {len(user_rows)} user ids but {len(item_rows)} item ids")
        return self.ask_rows(
            user_rows, item_rows, times, self._touched_users(user_ids, user_rows) | dict(users or {})
        )

    def ask_rows(
        self, user_rows: Index, item_rows: Index, times: Any, users: Mapping[int, User]
    ) -> Questions:
        """`users` must have every position whose user is changed or forgotten, and replaces its row."""
        moments = np.full(len(item_rows), time.time())
        if times is not None:
            if (times := np.asarray(times, np.float64)).size not in (1, len(moments)):
                raise RecsysError(f"there are {times.size} times for {len(moments)} pairs")
            moments = np.where(np.isnan(times), moments, times)
        if users:
            user_rows = user_rows.copy()
            user_rows[list(users)] = [user.row for user in users.values()]
        totals = self.totals
        item_rows = np.where(item_rows < len(totals.events), item_rows, self.catalogue.unknown)
        changed = {at: user for at, user in users.items() if user.changed or user.model is not self._token}
        return Questions(
            user_rows, item_rows, moments, totals.news(item_rows), totals.events[item_rows], changed
        )

    @torch.inference_mode()
    def answer(self, questions: Questions) -> Estimates:
        rater, users = self.rater, questions.users
        owners, *pairs = map(torch.from_numpy, questions[:4])
        user_known = self.user_counts[questions.user_rows] > 0
        if len(users) < len(owners) or not users:
            probabilities = rater.probabilities(rater.fitted_tastes(self.fitted.histories), owners, *pairs)
        else:
            probabilities = torch.empty(len(rater.network.head.levels), len(owners))
        if users:
            positions = torch.tensor(list(users))
            distinct = {user: place for place, user in enumerate(dict.fromkeys(users.values()))}
            owners = torch.tensor([distinct[user] for user in users.values()])
            some_pairs = (part[positions] for part in pairs)
            probabilities[:, positions] = rater.probabilities(
                self._tastes(list(distinct)), owners, *some_pairs
            )
            user_known[positions.numpy()] = True
        rating, std = self._mean_and_std(probabilities)
        return Estimates(rating, std, probabilities.numpy().T, user_known, questions.item_counts > 0)

    def _touched_users(self, user_ids: Ids, rows: Index) -> dict[int, User]:
        """The users whose row of the tables may be out of date, by position."""
        if not len(positions := np.flatnonzero(self._touched[rows])):
            return {}
        if isinstance(user_ids, list):
            ids = [user_ids[position] for position in positions]
        else:
            ids = as_arrow(user_ids).take(positions).to_pylist()
        by_id = {id: self.user(id) for id in set(ids)}
        return dict(zip(positions.tolist(), map(by_id.__getitem__, ids), strict=True))

    def _tastes(self, users: list[User]) -> Tastes:
        """Folds in those who have not been yet, together."""
        waiting = [user for user in users if user.taste is None or user.model is not self._token]
        for first in range(0, len(waiting), USERS_PER_FOLD_IN):
            self._fold_in(waiting[first : first + USERS_PER_FOLD_IN])
        parts = list(zip(*(user.taste or () for user in users), strict=True))
        starts = row_starts(torch.tensor([len(residuals) for residuals in parts[2]]))
        embeddings, mean_residuals, residuals, *columns = (torch.from_numpy(np.concatenate(p)) for p in parts)
        return Tastes(embeddings, mean_residuals, Histories(starts, *columns), residuals)

    def _fold_in(self, users: list[User]) -> None:
        histories = self.histories(users)
        tastes = self.rater.folded_tastes(histories, torch.tensor([user.row for user in users]))
        by_user = [tastes.embeddings.numpy(), tastes.mean_residuals.numpy()]
        by_event = [column.numpy() for column in (tastes.residuals, *histories.columns)]
        starts = histories.starts.tolist()
        for n, user in enumerate(users):
            events = slice(starts[n], starts[n + 1])
            user.taste = (*(part[n : n + 1] for part in by_user), *(part[events] for part in by_event))

    def _mean_and_std(self, probabilities: Tensor) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Of distributions [levels, pairs], in the user's units."""
        levels, scale = self.rater.network.head.levels, self.rater.network.scale
        mean = levels @ probabilities
        variance = (levels.square() @ probabilities - mean.square()).clamp(min=0)
        return scale.restore(mean).numpy(), variance.sqrt().double().numpy() * scale.deviation


def _pairs_of(frame: pd.DataFrame, reading: Mapping[str, Any]) -> tuple[Any, Any, Any]:
    """The reader gives ids as text. A column of integers with the same ids is used in its place."""
    if frame.empty:
        return [], [], None
    users, items, times = read_pairs(frame, validated(ReadOptions, reading))
    integers = [pa.array(column) for _, column in frame.select_dtypes("integer").items()]
    users, items = (
        next((column for column in integers if column.cast(pa.string()).equals(ids)), ids)
        for ids in (users, items)
    )
    return users, items, times


def _echoed(ids: pa.Array) -> Any:
    """Integers stay integers, so that an answer joins with the table that it came from."""
    if pa.types.is_integer(ids.type):
        return np.array(ids)
    return pd.array(ids if ids.type in (pa.string(), pa.large_string()) else canonical_ids(ids), "str")


def _paired(users: Any, items: Any, times: Any) -> tuple[Any, Any]:
    one_user, one_item = (isinstance(ids, str) or not isinstance(ids, Sized) for ids in (users, items))
    lengths = [
        len(ids) for ids, one in ((users, one_user), (items, one_item), (times, times is None)) if not one
    ]
    count = lengths[0] if lengths else 1
    return [users] * count if one_user else users, [items] * count if one_item else items

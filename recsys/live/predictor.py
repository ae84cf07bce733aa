"""Ids in, ratings out: the half of a recommender that predicts, for known users and for newcomers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from recsys.answers import frame
from recsys.data.catalogue import Catalogue
from recsys.data.events import Events
from recsys.data.ids import Id, Ids, Vocabulary, as_arrow, canonical_id, canonical_ids
from recsys.errors import RecsysError
from recsys.model.fitted import Fitted, Tastes
from recsys.model.histories import Histories
from recsys.model.rows import Rows
from recsys.model.solver.fold_in import FoldIn
from recsys.runs.record import Record

GivenRatings = Mapping[Any, float] | Iterable[tuple[Id, float] | Mapping[str, Any]]
"""`{item_id: rating}`, a list of such pairs, or records or a DataFrame with `item_id` and `rating`."""


class Estimates(NamedTuple):
    """One entry per pair, in the user's units. `probabilities` is [pairs, levels]."""

    rating: NDArray[np.float64]
    std: NDArray[np.float64]
    probabilities: NDArray[np.float32]
    user_known: NDArray[np.bool_]
    item_known: NDArray[np.bool_]


@dataclass(frozen=True)
class User:
    """One user as one model sees them, with any new ratings folded in. `Predictor.user` makes these."""

    id: str | None
    row: int
    taste: Tastes
    ratings: Rows
    hidden: NDArray[np.int64]
    unknown_items: list[str]

    @property
    def known(self) -> bool:
        return len(self.ratings.values) > 0


class Predictor:
    """It never changes once built, so threads can share it."""

    def __init__(self, fitted: Fitted, record: Record, users: Vocabulary, catalogue: Catalogue) -> None:
        self.fitted, self.record, self.scale = fitted, record, record.scale
        self.users, self.items, self.catalogue = users, catalogue.ids, catalogue
        self.user_counts, self.item_counts = fitted.user_counts.numpy(), fitted.item_counts.numpy()

    @property
    def folds_in(self) -> bool:
        return self.fitted.fold_in is not None

    def predict(
        self, user_ids: "Ids | Id | None", item_ids: "Ids | Id", *,
        ratings: GivenRatings | None = None, distribution: bool = False,
    ) -> pd.DataFrame:  # fmt: skip
        """One row per pair, in order. A single id is paired with each id of the other side.

        `ratings` are folded into one user, who may be new. `distribution` adds a column for each level.
        """
        users, items = map(as_arrow, _paired("" if user_ids is None else user_ids, item_ids))
        folded, unknown_items = None, []
        if ratings is not None:
            if len(ids := canonical_ids(users).unique().to_pylist()) > 1:
                raise RecsysError("ratings belong to one user, but several user ids were given")
            user = self.user(next(iter(ids), None), ratings)
            folded, unknown_items = dict.fromkeys(range(len(users)), user), user.unknown_items
        found = self.estimate(users, items, folded)
        columns: dict[str, Any] = {"user_id": _echoed(users), "item_id": _echoed(items)}
        columns |= {name: getattr(found, name) for name in ("rating", "std", "user_known", "item_known")}
        if distribution:
            columns |= {
                f"p_{level:g}": p for level, p in zip(self.scale.levels, found.probabilities.T, strict=True)
            }
        return frame(columns, unknown_items)

    @torch.inference_mode()
    def estimate(self, user_ids: Ids, item_ids: Ids, users: Mapping[int, User] | None = None) -> Estimates:
        """`predict` without pandas. `users` replaces the user at some positions with a folded-in one."""
        user_rows, item_rows = self.users.rows(user_ids), self.items.rows(item_ids)
        if len(user_rows) != len(item_rows):
            raise RecsysError(f"there are {len(user_rows)} user ids but {len(item_rows)} item ids")
        found = self.estimate_rows(user_rows, item_rows)
        if users:
            positions = np.fromiter(users, np.int64)
            distinct = {id(user): user for user in users.values()}
            row_of = {key: row for row, key in enumerate(distinct)}
            tastes = Tastes(*map(torch.cat, zip(*(user.taste for user in distinct.values()), strict=True)))
            rows = torch.tensor([row_of[id(user)] for user in users.values()])
            probabilities = self.fitted.probabilities(tastes, rows, torch.from_numpy(item_rows[positions]))
            found.rating[positions], found.std[positions] = self.mean_and_std(probabilities)
            found.probabilities[positions] = probabilities.T.numpy()
            found.user_known[positions] = [user.known for user in users.values()]
        return found

    @torch.inference_mode()
    def estimate_rows(self, users: NDArray[np.int64], items: NDArray[np.int64]) -> Estimates:
        probabilities = self.fitted.probabilities(
            self.fitted.tastes, torch.from_numpy(users), torch.from_numpy(items)
        )
        known = self.user_counts[users] > 0, self.item_counts[items] > 0
        return Estimates(*self.mean_and_std(probabilities), probabilities.numpy().T, *known)

    def mean_and_std(self, probabilities: Tensor) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Of distributions [levels, pairs], in the user's units."""
        mean, square = self._powers @ probabilities
        std = square.addcmul_(mean, mean, value=-1).clamp_(min=0).sqrt_().double().mul_(self.scale.deviation)
        return self.scale.restore(mean).numpy(), std.numpy()

    @torch.inference_mode()
    def user(
        self, user_id: Id | None, ratings: GivenRatings | None = None, *, hidden: Iterable[Id] = ()
    ) -> User:
        """A user, with `ratings` laid over their history. `hidden` items are never recommended to them."""
        name = None if user_id is None else canonical_id(user_id)
        row = len(self.users) if name is None else self.users.row(name)
        taste = Tastes(*(table[row : row + 1] for table in self.fitted.tastes))
        user = User(name, row, taste, self.fitted.history.row(row), self.catalogue.known_rows(hidden), [])
        return self._fold_in(user, given) if (given := _by_item(ratings)) else user

    def check_ratings(self, values: Iterable[float]) -> None:
        low, high = self.scale.low, self.scale.high
        for value in values:
            if not low <= value <= high:
                raise RecsysError(f"the rating {value:g} is off this model's scale, {low:g} to {high:g}")

    def solver_for(self, purpose: str) -> FoldIn:
        if self.fitted.fold_in is None:
            raise RecsysError(f"{purpose} needs solved embeddings, and this model's are learned")
        return self.fitted.fold_in

    def fitted_ratings(self) -> Events:
        history = self.fitted.history
        users, items = history.row_of_entries().numpy(), history.columns.numpy()
        return Events(self.users, self.items, users, items, history.values.numpy())

    def standardised(self, ratings: Rows) -> Rows:
        return replace(ratings, values=self.scale.standardise(ratings.values))

    def _fold_in(self, user: User, given: dict[str, float]) -> User:
        solver = self.solver_for("folding in ratings")
        self.check_ratings(given.values())
        rows = self.items.rows(list(given))
        known = rows < len(self.items)
        user = replace(
            user, unknown_items=[item for item, found in zip(given, known, strict=True) if not found]
        )
        old_rows, old_values = user.ratings.columns.numpy(), user.ratings.values.numpy()
        rows, values = rows[known], np.array(list(given.values()), np.float32)[known]
        # The first of each item wins, and the new ratings come first.
        items, first = np.unique(np.concatenate([rows, old_rows]), return_index=True)
        values = np.concatenate([values, old_values])[first]
        if np.array_equal(values, old_values[old_rows.argsort()]):
            return user
        ratings = Rows.single(torch.from_numpy(items), torch.from_numpy(values))
        neighbourhoods, anchors = self.fitted.neighbourhoods, self.fitted.mean_residuals.shape[1]
        untimed, weights = torch.full((len(items),), torch.nan).double(), torch.ones(len(items))
        history = Histories(ratings.starts, ratings.columns, ratings.values, untimed, weights)
        taste = solver.embed(history, torch.tensor([user.row]), self.scale, neighbourhoods, anchors)[:2]
        return replace(user, taste=Tastes(*taste), ratings=ratings)

    @cached_property
    def _powers(self) -> Tensor:
        levels = self.fitted.network.head.levels
        return torch.stack([levels, levels.square()])


def _by_item(ratings: Any) -> dict[str, float]:
    if isinstance(ratings, pd.DataFrame):
        ratings = ratings.to_dict("records")
    entries = (
        ratings.items() if isinstance(ratings, Mapping | pd.Series) else () if ratings is None else ratings
    )
    try:
        pairs = [(e["item_id"], e["rating"]) if isinstance(e, Mapping) else e for e in entries]
        return {canonical_id(item): float(rating) for item, rating in pairs}
    except (KeyError, TypeError, ValueError) as error:
        raise RecsysError(
            f"ratings must be like {{item_id: rating}}, with a number for each: {error}"
        ) from None


def _echoed(ids: pa.Array) -> pa.Array:
    """Integers stay integers, so that an answer joins with the table that it came from."""
    as_given = pa.types.is_integer(ids.type) or ids.type in (pa.string(), pa.large_string())
    return ids if as_given else canonical_ids(ids)


def _paired(users: Any, items: Any) -> tuple[Any, Any]:
    if np.isscalar(users):
        users = [users] * (1 if np.isscalar(items) else len(items))
    return users, [items] * len(users) if np.isscalar(items) else items

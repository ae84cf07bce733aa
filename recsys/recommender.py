"""What users hold: a predictor that also ranks, explains and saves itself."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray
from torch import Tensor

from recsys.answers import frame
from recsys.data.events import Events
from recsys.data.ids import Id, Vocabulary, canonical_id
from recsys.errors import RecsysError
from recsys.live.predictor import GivenRatings, Predictor, User
from recsys.metrics import places
from recsys.model.fitted import Ranking, Tastes
from recsys.model.rows import Rows, row_starts
from recsys.runs import files as run_files
from recsys.runs import folder as run_folder

RankBy = Literal["interest", "rating"]
CELLS_PER_PASS = 2**21  # users × items that are scored at once


class Recommender(Predictor):
    version = "unsaved"
    test_ratings: Events | None = None
    scored: pa.Table | None = None
    """With `fit_test`: the test rows, and the answers that they got before they were fitted."""

    def save(
        self, run: str | os.PathLike[str], extras: Mapping[str, str] | None = None, *, stage: bool = False
    ) -> Path:
        """Adds a version to the run folder: the current one, unless it is staged. `extras` are text files."""
        with run_folder.new_version(run, extras or {}, stage) as (staging, folder):
            run_files.write(staging, self, self.test_ratings, self.scored)
        self.version = folder.name
        return folder

    def describe(self) -> dict[str, Any]:
        """The record without its learning curves, ready for JSON."""
        return self.record.model_dump(mode="json", exclude={"history"})

    @torch.inference_mode()
    def recommend(
        self,
        user_id: Id | User | None = None,
        n: int = 10,
        *,
        ratings: GivenRatings | None = None,
        rank_by: RankBy = "interest",
        reasons: int = 0,
        distribution: bool = False,
        **filters: Any,
    ) -> pd.DataFrame:
        """The best `n` items that the user has not rated, or all that are eligible if they are fewer.

        `ratings` are folded in first. `reasons` is how many of the user's own ratings to name for each item.
        The filters are those of `eligible`.
        """
        if isinstance(user_id, User) and ratings is not None:
            raise RecsysError("give the ratings to `user`, which folds them in")
        user = user_id if isinstance(user_id, User) else self.user(user_id, ratings)
        eligible = self.eligible(**filters)
        eligible[user.hidden] = False
        if user.id is not None:
            eligible[self._held_out.row(self._tested_users.row(user.id)).columns] = False
        interest = self._interest(user.ratings, eligible)
        ranking = self._top_n(user.taste, torch.zeros(1, dtype=torch.int64), interest, n, rank_by)

        columns = self._columns(ranking, rank_by) | {"user_known": np.full(len(ranking.items), user.known)}
        if distribution:
            columns["probabilities"] = ranking.probabilities.T.tolist()
        if reasons:
            columns["reasons"] = self._reasons(user, ranking.items, reasons)
        return frame(columns, user.unknown_items)

    def recommend_all(
        self, n: int = 10, *, rank_by: RankBy = "interest", **filters: Any
    ) -> Iterator[pd.DataFrame]:
        """Every user's list, a few hundred users at a time, so that memory stays bounded."""
        users = self.all_users
        for first, ranking in self.rankings(users, n, self.eligible(**filters), rank_by, hide_test=True):
            owners = ranking.users.numpy()
            ids = users.labels(first + owners)
            ranks = places(owners) + 1
            known = self.user_counts[np.minimum(first + owners, len(self.users))] > 0
            yield frame(
                {"user_id": ids, "rank": ranks, **self._columns(ranking, rank_by), "user_known": known}
            )

    def rankings(
        self, users: Vocabulary, n: int, eligible: Tensor, rank_by: RankBy, *, hide_test: bool
    ) -> Iterator[tuple[int, Ranking]]:
        """Lists for many users, in passes. A pass's `users` count from the position that comes with it."""
        rows = torch.from_numpy(self.users.rows(users.ids))
        tested = torch.from_numpy(self._tested_users.rows(users.ids))
        step = min(max(CELLS_PER_PASS // len(eligible), 16), 2048)
        for first in range(0, len(users), step):
            with torch.inference_mode():
                part = rows[first : first + step]
                interest = self._interest(self.fitted.history.take(part), eligible)
                if hide_test:
                    _rule_out(interest, self._held_out.take(tested[first : first + step]))
                ranking = self._top_n(self.fitted.tastes, part, interest, n, rank_by)
            yield first, ranking

    def eligible(
        self, include: Iterable[Id] | None = None, exclude: Iterable[Id] | None = None,
        tag: str | None = None, min_ratings: int = 0,
    ) -> Tensor:  # fmt: skip
        """Which rows of the item table pass the filters. The last, for unknown ids, never does."""
        passes = self.item_counts[:-1] >= min_ratings
        if include is not None:
            passes &= self.catalogue.among(include)
        if exclude is not None:
            passes &= ~self.catalogue.among(exclude)
        if tag is not None:
            passes &= self.catalogue.tagged(tag)
        return torch.from_numpy(np.append(passes, False))

    @torch.inference_mode()
    def similar_items(self, item_id: Id, n: int = 10) -> pd.DataFrame:
        """The items most like this one, by who rates them and how."""
        if (row := self.items.row(item_id)) == len(self.items):
            raise RecsysError(f"the model has no item {canonical_id(item_id)!r}")
        similarity = self.fitted.similarity(row)[:-1]
        similarity[row] = -torch.inf
        scores, rows = similarity.topk(min(_positive(n), len(self.items) - 1))
        return frame(self.catalogue.describe(rows.numpy()) | {"score": scores.double().numpy()})

    def search_items(self, query: str, n: int = 10) -> pd.DataFrame:
        """The most rated items whose title has every word of the query."""
        rows = np.flatnonzero(self.catalogue.matching(query))
        rows = rows[np.argsort(-self.item_counts[rows], kind="stable")[: _positive(n)]]
        return frame(self.catalogue.describe(rows) | {"ratings": self.item_counts[rows]})

    def history(self, user_id: Id) -> pd.DataFrame:
        """The user's ratings that the model was fitted on."""
        ratings = self.fitted.history.row(self.users.row(user_id))
        return frame(self.catalogue.describe(ratings.columns.numpy()) | {"rating": _as_typed(ratings.values)})

    @cached_property
    def all_users(self) -> Vocabulary:
        """The model's users, then those whose every rating was held out."""
        return self.users.extended(self._tested_users)

    def _interest(self, ratings: Rows, eligible: Tensor) -> Tensor:
        interest = self.fitted.interest.scores(self.standardised(ratings))
        return _rule_out(interest, ratings).masked_fill_(~eligible, -1)

    def _top_n(self, tastes: Tastes, users: Tensor, interest: Tensor, n: int, rank_by: RankBy) -> Ranking:
        if rank_by not in ("interest", "rating"):
            raise RecsysError(f"rank_by must be interest or rating, not {rank_by!r}")
        first_liked = self.scale.first_liked if rank_by == "interest" else None
        return self.fitted.top_n(tastes, users, interest, _positive(n), first_liked)

    def _columns(self, ranking: Ranking, rank_by: RankBy) -> dict[str, Any]:
        rating, std = self.mean_and_std(ranking.probabilities)
        score = ranking.scores.double().numpy() if rank_by == "interest" else rating
        return self.catalogue.describe(ranking.items.numpy()) | {"rating": rating, "std": std, "score": score}

    def _reasons(self, user: User, items: Tensor, count: int) -> list[list[dict[str, Any]]]:
        solver, rated = self.solver_for("giving reasons"), user.ratings
        if not (user.known and len(items)):
            return [[] for _ in items]
        neighbourhoods, anchors = self.fitted.neighbourhoods, self.fitted.mean_residuals.shape[1]
        shares = solver.contributions(self.standardised(rated), user.row, items, neighbourhoods, anchors)
        shares, best = (shares * self.scale.deviation).topk(min(_positive(count), shares.shape[1]))
        columns = self.catalogue.describe(rated.columns[best.view(-1)].numpy())
        columns |= {
            "rating": _as_typed(rated.values[best.view(-1)]),
            "contribution": shares.view(-1).tolist(),
        }
        found, each = pa.table(columns).to_pylist(), best.shape[1]
        return [
            [r for r in found[at : at + each] if r["contribution"] > 0] for at in range(0, len(found), each)
        ]

    @cached_property
    def _tested_users(self) -> Vocabulary:
        return self.test_ratings.users if self.test_ratings else Vocabulary(pa.array([], pa.string()))

    @cached_property
    def _held_out(self) -> Rows:
        """The test ratings of each of `_tested_users`, and a last, empty row for everyone else."""
        test = self.test_ratings or Events.from_ids([], [], [])
        users = torch.tensor(test.user_rows)
        items = torch.from_numpy(self.items.rows(test.items.ids)[test.item_rows])
        order = users.argsort()
        starts = row_starts(users.bincount(minlength=len(test.users) + 1))
        return Rows(starts, items[order], torch.tensor(test.ratings)[order])


def load(run: str | os.PathLike[str], version: str | None = None) -> Recommender:
    """Opens a run folder's current version, or a named one."""
    folder = run_folder.verified_version(run, version)
    fitted, record, users, catalogue, test_ratings = run_files.read(folder)
    model = Recommender(fitted, record, users, catalogue)
    model.version, model.test_ratings = folder.name, test_ratings
    model.scored = run_files.read_scored(folder)
    return model


def _rule_out(interest: Tensor, rated: Rows) -> Tensor:
    interest[rated.row_of_entries(), rated.columns] = -1
    return interest


def _positive(count: int) -> int:
    if count < 1:
        raise RecsysError(f"ask for at least 1, not {count}")
    return count


def _as_typed(ratings: Tensor) -> NDArray[np.float64]:
    """Single-precision ratings as they were written: 0.1, not 0.10000000149."""
    return ratings.numpy().astype(str).astype(np.float64)

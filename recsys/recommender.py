"""What users hold: a model that predicts, lists and takes in events, and can be scored, saved and loaded."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from pandas.util import hash_array

from recsys.answers import items as item_answers
from recsys.answers import users as user_answers
from recsys.answers import vectors
from recsys.answers.frames import all_lists, frame, one_list, predictions
from recsys.answers.lists import ListRequest
from recsys.answers.requests import (
    AudienceOptions,
    ListOptions,
    OwnEvents,
    Page,
    SimilarOptions,
    from_keywords,
    from_records,
)
from recsys.answers.shown import record_list
from recsys.compute.compiled import Array
from recsys.config import Network, validated
from recsys.data.catalogue import Catalogue
from recsys.data.dataset import Source, load_dataset
from recsys.data.events import Events
from recsys.data.ids import Id, Ids, Vocabulary, canonical_id, canonical_ids
from recsys.data.options import ReadOptions
from recsys.data.times import check_not_ahead
from recsys.errors import RecsysError
from recsys.evaluation.assessment import Assessment, assess
from recsys.keywords import checked
from recsys.paths import default_store
from recsys.rating.network import RatingNetwork
from recsys.rating.scale import Scale
from recsys.runs import files as run_files
from recsys.runs import folder as run_folder
from recsys.runs.folder import RunPath
from recsys.runs.model import Model
from recsys.runs.record import Record
from recsys.state.log import User
from recsys.state.snapshot import Snapshot

_FIELDS = {"user_id", "item_id", "rating", "time", "weight", "kind", "session_id"}


class Recommender:
    """A thin front to a snapshot. Changes take turns, and each replaces it. Questions never wait."""

    def __init__(self, model: Model | Snapshot, run: RunPath | None = None, store: str | None = None) -> None:
        self._store = store
        self.snapshot = model if isinstance(model, Snapshot) else Snapshot.of(model)
        self.version, self._run, self._writing = self.snapshot.model.version, run, threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        """A lock cannot be pickled or copied."""
        return type(self), (self.snapshot, self._run, self._store), {"version": self.version}

    def __repr__(self) -> str:
        record, sizes = self.record, f"{len(self.users):,} users and {len(self.items):,} items"
        lines = [
            f"Recommender {self.version}: {len(self.snapshot.model.histories.items):,} events of {sizes}"
        ]
        if self.scale is not None:
            kind = f"{record.config.embeddings} embeddings of {record.dim}"
            lines.append(f"  ratings from {self.scale.low:g} to {self.scale.high:g}; {kind}")
        if record.test is not None:
            lines.append(
                f"  test MSE {record.test.mse:.4f}, against {record.test.baseline_mse:.4f} for biases"
            )
        if record.lists is not None and (test := record.lists.test) is not None:
            popular = test.popularity.ndcg_at_10
            lines.append(f"  test nDCG@10 {test.ndcg_at_10:.4f}, against {popular:.4f} for popular items")
        return "\n".join(lines)

    @property
    def record(self) -> Record:
        return self.snapshot.model.record

    @property
    def scale(self) -> Scale | None:
        return self.record.scale

    @property
    def users(self) -> Vocabulary:
        return self.snapshot.model.users

    @property
    def items(self) -> Vocabulary:
        return self.catalogue.fitted

    @property
    def catalogue(self) -> Catalogue:
        return self.snapshot.catalogue

    @property
    def test_events(self) -> Events | None:
        return self.snapshot.model.test

    def module(self) -> RatingNetwork:
        """A plain `nn.Module` from rows of `users` and of `items` to the timeless rating."""
        return self.snapshot.model.require_rater().network

    def describe(self) -> dict[str, Any]:
        return self.record.public()

    def user(self, user_id: Id | None, ratings: Any = None, events: Any = None) -> User:
        """A user as of now. `ratings` and unrated `events` follow their history, and are not kept.

        `ratings` is `{item_id: rating}`, or records or a DataFrame of `item_id`, `rating` and `time`.
        `events` is item ids, the newest last, or the same of `item_id`, `kind`, `time` and `weight`.
        """
        own = from_keywords(OwnEvents, {"ratings": ratings, "events": events})
        return user_answers.user_of(self.snapshot, None if user_id is None else canonical_id(user_id), own)

    def user_ids(self) -> list[str]:
        return user_answers.user_ids(self.snapshot)

    def history(self, user_id: Id) -> pd.DataFrame:
        """All of a user's events, oldest first. `source` is `fitted`, `held_out`, or `stored` if observed."""
        return user_answers.history(self.snapshot, canonical_id(user_id))

    def stored(self, user_id: Id) -> pd.DataFrame:
        """The user's events that have been observed since training."""
        return user_answers.history(self.snapshot, canonical_id(user_id), only_stored=True)

    @checked(*ReadOptions.model_fields)
    def predict(
        self, user_ids: "Ids | Id | pd.DataFrame | None", item_ids: "Ids | Id | None" = None, *,
        times: Any = None, ratings: Any = None, events: Any = None, distribution: bool = False,
        **reading: Any,
    ) -> pd.DataFrame:  # fmt: skip
        """One row per pair, in order. A single id or time goes with every pair, and no time means now.

        The pairs are two lists, or one DataFrame, whose columns are found as in training. `ratings` and
        `events` belong to one user, who may be new. `distribution` adds each level's chance.
        """
        given = {"ratings": ratings, "events": events}
        own = None if ratings is None and events is None else from_keywords(OwnEvents, given)
        return predictions(self.snapshot, user_ids, item_ids, times, own, distribution, reading)

    @checked(*(name for name in ListOptions.model_fields if name != "n"), "tags")
    def recommend(
        self,
        user_id: Id | User | None = None,
        n: int = 10,
        *,
        ratings: Any = None,
        events: Any = None,
        placement: str | None = None,
        **options: Any,
    ) -> pd.DataFrame:
        """The best `n` items, or all that are eligible if they are fewer. `ListOptions` has the options."""
        if isinstance(user_id, User) and (ratings is not None or events is not None):
            raise RecsysError("give the ratings and events to `user`, which adds them to the history")
        user = user_id if isinstance(user_id, User) else self.user(user_id, ratings, events)
        asked = from_keywords(ListOptions, {"n": n, **options})
        answer = one_list(self._with_lists(), ListRequest(user, asked))
        if placement is not None:
            items = answer["item_id"].tolist()
            answer.attrs["list_id"] = record_list(self._store, user.id, self.version, placement, items)
        return answer

    def recommend_all(self, n: int = 10, **options: Any) -> Iterator[pd.DataFrame]:
        """Every user's list, some users at a time, so that memory stays bounded."""
        return all_lists(self._with_lists(), from_keywords(ListOptions, {"n": n, **options}))

    def similar_items(self, item_id: Id, n: int = 10, **options: Any) -> pd.DataFrame:
        """The items nearest to this one or, with `by="together"`, those that share its orders or visits."""
        asked = from_keywords(SimilarOptions, {"n": n, **options})
        return frame(item_answers.similar_items(self._with_lists(), canonical_id(item_id), asked))

    def audience(self, item_id: Id, n: int = 10, **options: Any) -> pd.DataFrame:
        """The users who are likeliest to choose this item. The options are `offset` and `seen`."""
        asked = from_keywords(AudienceOptions, {"n": n, **options})
        return frame(item_answers.audience(self._with_lists(), canonical_id(item_id), asked))

    def search_items(self, query: str, n: int = 10, **options: Any) -> pd.DataFrame:
        """Available items by title, or else by id, best match first. `attrs["total"]` counts them all."""
        page = from_keywords(Page, {"n": n, **options})
        columns, total = item_answers.search_items(self.snapshot, str(query), page)
        return frame(columns, total=total)

    def item_embeddings(self) -> pd.DataFrame:
        """A vector for each item, indexed by id. Their cosines are the scores of `similar_items`."""
        return vectors.item_embeddings(self._with_lists())

    def user_embeddings(self) -> pd.DataFrame:
        """A vector for each user, indexed by id, that points at the vectors of the items that they liked."""
        return vectors.user_embeddings(self._with_lists())

    def observe(self, events: Source | Events | list[Mapping[str, Any]], **reading: Any) -> None:
        """Takes in events at once, as posting them to the service does. `save` leaves them out.

        A list of dicts is checked as a request is. A DataFrame or a file is read as for training.
        """
        read = events if isinstance(events, Events) else self.read(events, **reading)
        self.snapshot.check_ratings(read.ratings)
        if read.times is not None:
            check_not_ahead(np.fmax.reduce(read.times, initial=-np.inf))
        self._change(lambda snapshot: snapshot.with_events(_as_stored(read, snapshot)))

    def read(self, data: Source | list[Mapping[str, Any]], **reading: Any) -> Events:
        """The events of a DataFrame, records or a file, on this model's scale. Options are as for `train`."""
        if isinstance(data, list) and all(isinstance(each, Mapping) for each in data):
            records = cast("list[Mapping[str, Any]]", data)
            if not reading and all({"user_id", "item_id"} <= each.keys() <= _FIELDS for each in records):
                return from_records(records)
            data = pd.DataFrame(records)
        if self.scale is not None and self.scale.low < self.scale.high:  # a few ratings cannot show a scale
            reading = {"scale": (self.scale.low, self.scale.high)} | reading
        dataset = load_dataset(cast(Source, data), self.record.like_training(validated(ReadOptions, reading)))
        if dataset.future:
            raise RecsysError(f"the time of an event may be at most a day ahead, and {dataset.future}")
        return dataset.events

    def update_items(self, items: Iterable[Mapping[str, Any]] | pd.DataFrame) -> None:
        """Adds or changes items: each has `item_id`, and any of `title`, `tags`, `features`, `available`."""
        if isinstance(items, pd.DataFrame):
            items = [row.dropna().to_dict() for _, row in items.astype(object).iterrows()]  # type: ignore[misc]
        self.catalogue.check(changes := list(items))
        self._change(lambda snapshot: snapshot.with_items(changes))

    def forget(self, user_ids: "Ids | Id") -> None:
        """Makes these users strangers. `save` then leaves out all that the model holds of them."""
        ids = canonical_ids([user_ids] if np.isscalar(user_ids) else cast("Ids", user_ids)).to_pylist()
        self._change(lambda snapshot: snapshot.without_users(ids))

    @checked(*ReadOptions.model_fields)
    def evaluate(
        self, data: Source | None = None, *, drop_seen: bool = False, ranking: bool = False,
        k: int | Sequence[int] = (), lists: Source | None = None, replay: bool = False,
        against: "Recommender | str | None" = None, max_mse: float | None = None,
        min_ndcg: float | None = None, **reading: Any,
    ) -> Assessment:  # fmt: skip
        """Scores the events of a DataFrame or file, or else the model's test rows, as `recsys evaluate` does.

        The test rows are scored by the model as it was trained. In `data`, observed pairs count as seen.
        `against` is another model, or the name of a version in this model's run, or "current".
        """
        if isinstance(against, str):
            if self._run is None:
                raise RecsysError("this model is in no run folder, so give against=recsys.load(run, version)")
            version = None if against == "current" else against
            against = Recommender(run_files.read(self._run, version, self.record.network))
        return assess(
            self.snapshot, with_lists, data, validated(ReadOptions, reading),
            drop_seen=drop_seen, ranking=ranking, k=np.atleast_1d(k).tolist(), lists=lists, replaying=replay,
            against=against.snapshot.model if against else None, max_mse=max_mse, min_ndcg=min_ndcg,
        )  # fmt: skip

    def save(self, run: RunPath, extras: Mapping[str, str] | None = None, *, stage: bool = False) -> Path:
        """Adds a version to the run folder: the current one, unless it is staged. `extras` are text files."""
        model, erased = self.snapshot.model, self.snapshot.log.erased
        with run_folder.new_version(run, extras or {}, stage) as (staging, folder):
            run_files.write(staging, model.without_users(erased) if erased else model)
        self.version, self._run = folder.name, run
        return folder

    def _change(self, move_on: Callable[[Snapshot], Snapshot]) -> None:
        with self._writing:
            self.snapshot = move_on(self.snapshot)

    def _with_lists(self) -> Snapshot:
        if self.snapshot.list_state is None:
            self._change(with_lists)
        return self.snapshot


def with_lists(snapshot: Snapshot) -> Snapshot:
    """Ready to make lists. Those of a model that was saved without any are fitted now."""
    if snapshot.list_state is not None:
        return snapshot
    if snapshot.model.pipeline is not None:
        return snapshot.with_lists()
    from recsys.training.ranking import fit_lists  # most loads need not wait for the training code

    return snapshot.with_lists(fit_lists(snapshot.model))


def _as_stored(events: Events, snapshot: Snapshot) -> Events:
    """As a store keeps them: dated, not in the future, and without a dated event that has come before."""
    given, now = np.full(len(events), np.nan) if events.times is None else events.times, time.time()
    earlier, _ = snapshot.later_events(events.compact().users.ids.to_pylist())
    again = ~events.rated & np.isfinite(given)
    if len(earlier) and again.any():
        again &= np.isin(_identities(events), _identities(earlier))
        events, given = events.take(~again), given[~again]
    return replace(events, times=np.where(given <= now, given, now + 1e-6 * np.arange(len(events))))


def _identities(events: Events) -> Array:
    """Events of one time that differ in their order or their amount are no retries of each other."""
    sessions = np.zeros(len(events), np.int64) if events.sessions is None else events.sessions
    weights = np.ones(len(events), np.float32) if events.weights is None else events.weights
    return hash_array(hash_array(events.fingerprints()) + hash_array(weights)) + hash_array(sessions)


@checked()
def load(
    run: RunPath, version: str | None = None, *,
    store: str | None = None, network: Network | str | None = None,
) -> Recommender:  # fmt: skip
    """Opens a run folder's current version, or a named one. Users who were erased are strangers to it.

    With `store`, it takes in all that the store holds, as the service does. Give your own `network` again.
    """
    snapshot = Snapshot.of(run_files.read(run, version, network))
    if store is None and not (beside := default_store(Path(run))).exists():
        return Recommender(snapshot, run)
    from recsys.state.following import Following, without_erased  # SQLAlchemy is slow to import
    from recsys.store import RatingStore

    with closing(RatingStore(beside if store is None else store)) as opened:
        if store is None:
            return Recommender(without_erased(snapshot, opened.erasures()), run)
        following = Following(opened, snapshot)
        following.catch_up()
    return Recommender(following.replicas[0].snapshot, run, store)

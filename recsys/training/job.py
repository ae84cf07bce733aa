"""A job is the data and the options of one training, with the test rows set apart."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.config import Config, validated
from recsys.data.dataset import Dataset, Source, load_dataset
from recsys.data.events import Events
from recsys.data.options import ReadOptions
from recsys.data.splits import Index, split
from recsys.errors import RecsysError
from recsys.evaluation.held_out import unseen
from recsys.model import cluster
from recsys.model.scale import Scale
from recsys.runs.record import Counts

log = logging.getLogger(__name__)

MOST_RATINGS = 2**31 - 1  # positions among them are 32-bit


@dataclass(frozen=True)
class Job:
    """`train` and `validation` divide `known`, the non-test rows, whose vocabularies become the model's."""

    config: Config
    dataset: Dataset
    counts: Counts
    scale: Scale
    known: Events
    train: Index
    validation: Index
    test: Events | None
    own_users: range
    """The rows of the user table whose ratings this process holds."""

    def with_rows(self, known: Events, train: Index, validation: Index) -> "Job":
        """The same job on other non-test rows, with the same vocabularies, as for a fold."""
        return replace(self, known=known, train=train, validation=validation)


def prepare(
    data: Source,
    *,
    test: Source | None = None,
    items: Source | None = None,
    users: Source | None = None,
    store: str | None = None,
    drop_seen: bool = False,
    **options: Any,
) -> Job:
    """Reads and splits the data. `options` are those of `Config` and `ReadOptions`."""
    reading = validated(ReadOptions, {n: options.pop(n) for n in ReadOptions.model_fields if n in options})
    config = validated(Config, options)
    if test is not None and options.get("test_fraction"):
        raise RecsysError("test_fraction does not apply: the test rows come from the test file")
    if test is None and drop_seen:
        raise RecsysError("drop_seen does not apply: there is no test file")

    dataset = load_dataset(data, reading, items=items, users=users)
    pa.default_memory_pool().release_unused()  # the text of a large file, before training needs the room
    log.info("%s", dataset.summary())
    ratings, stored = dataset.ratings, None if store is None else _stored_ratings(store)
    counts = Counts(
        ratings=len(ratings), users=len(ratings.users), items=len(ratings.items),
        duplicates=dataset.duplicates, skipped=dataset.skipped, stored=len(stored or ()),
    )  # fmt: skip
    if stored:
        ratings = ratings.take(~ratings.pairs_in(stored))

    config = config if test is None else config.replace(test_fraction=0)
    parts = split(ratings, config.split, config.validation_fraction, config.test_fraction, config.seed)
    held = ratings.take(parts.test).compact() if len(parts.test) else None
    roles = np.zeros(len(ratings), np.int8)
    roles[parts.validation], roles[parts.test] = 1, 2
    known, validating = replace(ratings, times=None).take(roles < 2), roles[roles < 2] == 1
    if stored:
        known, validating = known.overlaid(stored), np.pad(validating, (0, len(stored)))
    known = _with_described_ids(known.compact(), dataset)
    if test is not None:
        held = unseen(load_dataset(test, reading).ratings, known, drop_seen)

    if len(known) > MOST_RATINGS:
        raise RecsysError(f"a model holds at most {MOST_RATINGS:,} ratings, and there are {len(known):,}")

    scale, own_users = Scale.of(known.ratings), _own_users(known)
    if cluster.size() > 1:
        mine = (known.user_rows >= own_users.start) & (known.user_rows < own_users.stop)
        log.warning("Process %d holds %d of %d ratings", cluster.rank(), mine.sum(), len(known))
        known, validating, held = known.take(mine), validating[mine], None if cluster.rank() else held
        dataset = replace(dataset, ratings=known)
    train, validation = np.flatnonzero(~validating), np.flatnonzero(validating)
    return Job(config, dataset, counts, scale, known, train, validation, held, own_users)


def _stored_ratings(store: str) -> Events | None:
    from recsys.store.database import read_ratings  # SQLAlchemy is slow to import

    frame = cluster.from_first(lambda: read_ratings(store))
    log.info("Read %d stored ratings, all for training", len(frame))
    return Events.from_ids(frame["user_id"], frame["item_id"], frame["rating"]) if len(frame) else None


def _with_described_ids(ratings: Events, dataset: Dataset) -> Events:
    """An id with side features and no ratings gets a row of its own too."""
    users = ratings.users.extended(dataset.users.ids) if dataset.users else ratings.users
    items = ratings.items.extended(dataset.items.ids) if dataset.items else ratings.items
    return replace(ratings, users=users, items=items)


def _own_users(known: Events) -> range:
    """Cuts the user table, with its last row for unknown ids, into runs of about as many ratings each."""
    rows = len(known.users) + 1
    if cluster.size() == 1:
        return range(rows)
    running = np.bincount(known.user_rows).cumsum()
    cuts = [*np.searchsorted(running, np.arange(cluster.size()) * len(known) / cluster.size(), "right"), rows]
    if len(set(cuts)) < len(cuts):
        raise RecsysError(f"there are too few users to share among {cluster.size()} processes")
    return range(cuts[cluster.rank()], cuts[cluster.rank() + 1])

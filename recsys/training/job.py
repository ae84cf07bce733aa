"""A job is the data and the options of one training, with the test rows set apart."""

import logging
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.config import Config
from recsys.data.dataset import Dataset, Source, load_dataset
from recsys.data.events import Events
from recsys.data.options import ReadOptions
from recsys.data.splits import Index, Mask, split
from recsys.errors import RecsysError
from recsys.evaluation.held_out import unseen
from recsys.model import cluster
from recsys.model.scale import Scale
from recsys.runs.record import Counts
from recsys.training.options import ConfigSource, Options
from recsys.training.stored import Stored

log = logging.getLogger(__name__)

MOST_EVENTS = 2**31 - 1  # positions among them are 32-bit


@dataclass(frozen=True)
class Job:
    """`train` and `validation` divide `known`, the non-test rows, whose vocabularies become the model's."""

    config: Config
    reading: ReadOptions
    files: dict[str, Any]
    """The paths that were given as `test`, `items` and `users`, and `drop_seen`, for a config file."""
    dataset: Dataset
    """For its name and its side tables. Its events are those of `known`, so that the rest can be freed."""
    counts: Counts
    scale: Scale | None
    known: Events
    train: Index
    validation: Index
    own_users: range
    """The rows of the user table whose events this process holds."""
    test: Events | None = None
    whole: "Job | None" = None
    """With `fit_test`, the job that follows this one: the test rows are among its known ones."""

    def with_rows(self, known: Events, train: Index, validation: Index) -> "Job":
        """The same job on other non-test rows, with the same vocabularies, as for a fold."""
        return replace(self, known=known, train=train, validation=validation)


def prepare(
    data: Source, config: ConfigSource | None = None, *, store: str | Stored | None = None, **keywords: Any
) -> Job:
    """Reads and splits the data. The keywords are the options of `recsys train`, and win over `config`."""
    options = Options.of(config, keywords)
    config, reading = options.config, options.reading
    dataset = load_dataset(data, reading, items=options.items, users=options.users)
    pa.default_memory_pool().release_unused()  # the text of a large file, before training needs the room
    if config.split != "random" and dataset.unread_times:
        raise RecsysError(dataset.unread_times)

    stored = store if isinstance(store, Stored) else Stored() if store is None else Stored.read(store)
    stored = stored.checked(dataset.events, reading)
    log.info("%s", dataset.summary() + stored.summary())
    counts, dataset = _counts(dataset, stored), stored.applied_to(dataset)
    events = dataset.events
    counts.events = len(events)

    parts = split(events, config.split, config.validation_fraction, config.test_fraction, config.split_seed)
    if options.test is None:
        test = events.take(parts.test).compact()
    else:
        test = stored.without_erased(load_dataset(options.test, reading).events)
        test = unseen(test, events, options.drop_seen)

    job = _job(options, dataset, counts, events.take(~parts.test), parts.validation[~parts.test])
    if config.fit_test and len(test):
        log.info("A second fit will follow the first, to take in the test rows")
        events = events if options.test is None else events.overlaid(test)
        parts = split(events, config.split, config.validation_fraction, 0, config.split_seed)
        job = replace(job, whole=_job(options, dataset, counts, events, parts.validation))
    return replace(job, test=test) if len(test) and cluster.rank() == 0 else job


def _job(options: Options, dataset: Dataset, counts: Counts, known: Events, validating: Mask) -> Job:
    if len(known) > MOST_EVENTS:
        raise RecsysError(f"a model holds at most {MOST_EVENTS:,} events, and there are {len(known):,}")
    known = _with_described_ids(known.compact(), dataset)
    scale, own_users = _scale(known, options.config, options.reading), _own_users(known)
    if cluster.size() > 1:
        mine = (known.user_rows >= own_users.start) & (known.user_rows < own_users.stop)
        log.warning("Process %d holds %d of %d ratings", cluster.rank(), mine.sum(), len(known))
        known, validating = known.take(mine), validating[mine]
    return Job(
        options.config, options.reading, options.paths(), replace(dataset, events=known), counts, scale,
        known, np.flatnonzero(~validating), np.flatnonzero(validating), own_users,
    )  # fmt: skip


def _counts(dataset: Dataset, stored: Stored) -> Counts:
    read, rated = dataset.events, int(dataset.events.rated.sum())
    return Counts(
        ratings=rated, unrated=len(read) - rated, users=len(read.users), items=len(read.items),
        duplicates=dataset.duplicates, skipped=dataset.skipped,
        stored=len(stored.events or ()), erasures=len(stored.erasures or ()),
    )  # fmt: skip


def _scale(known: Events, config: Config, reading: ReadOptions) -> Scale | None:
    if known.rated.any():
        return Scale.of(known.ratings, reading.scale, config.liked_from)
    if config.liked_from is not None:
        raise RecsysError("liked_from does not apply: there are no ratings")
    if not config.lists:
        raise RecsysError("with no ratings and no lists, there is nothing to train")
    return None


def _with_described_ids(events: Events, dataset: Dataset) -> Events:
    """An id with side features and no events gets a row of its own too."""
    users = events.users.extended(dataset.users.ids) if dataset.users else events.users
    items = events.items.extended(dataset.items.ids) if dataset.items else events.items
    return replace(events, users=users, items=items)


def _own_users(known: Events) -> range:
    """Cuts the user table, with its last row for unknown ids, into runs of about as many events each."""
    rows = len(known.users) + 1
    if cluster.size() == 1:
        return range(rows)
    running = np.bincount(known.user_rows).cumsum()
    cuts = [*np.searchsorted(running, np.arange(cluster.size()) * len(known) / cluster.size(), "right"), rows]
    if len(set(cuts)) < len(cuts):
        raise RecsysError(f"there are too few users to share among {cluster.size()} processes")
    return range(cuts[cluster.rank()], cuts[cluster.rank() + 1])

"""A job is the data and the options of one training, with the test rows set apart."""

import logging
import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.config import Config, validated
from recsys.data.dataset import Dataset, Source, load_dataset
from recsys.data.events import Events
from recsys.data.options import ReadOptions
from recsys.data.splits import Index, Mask, split
from recsys.errors import RecsysError
from recsys.evaluation.held_out import unseen
from recsys.model import cluster
from recsys.model.scale import Scale
from recsys.runs.record import Counts
from recsys.training.options import FILES, ConfigSource, given_options
from recsys.training.stored import stored_events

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
    data: Source, config: ConfigSource | None = None, *, store: str | None = None, **keywords: Any
) -> Job:
    """Reads and splits the data. The keywords are the options of `recsys train`, and win over `config`."""
    options = given_options(config, keywords)
    sources = {name: options.pop(name, None) for name in FILES}
    drop_seen = options.pop("drop_seen", False)
    reading = validated(ReadOptions, {n: options.pop(n) for n in ReadOptions.model_fields if n in options})
    config = validated(Config, options)
    if sources["test"] is not None:
        if options.get("test_fraction"):
            raise RecsysError("test_fraction does not apply: the test rows come from the test file")
        config = config.replace(test_fraction=0)
    elif drop_seen:
        raise RecsysError("drop_seen does not apply: there is no test file")
    files: dict[str, Any] = {n: os.fspath(s) for n, s in sources.items() if isinstance(s, str | os.PathLike)}
    if drop_seen and "test" in files:
        files["drop_seen"] = True

    dataset = load_dataset(data, reading, items=sources["items"], users=sources["users"])
    pa.default_memory_pool().release_unused()  # the text of a large file, before training needs the room
    if config.split != "random" and dataset.unread_times:
        raise RecsysError(dataset.unread_times)
    stored = None if store is None else stored_events(store, dataset.events, reading)
    log.info("%s", dataset.summary())
    events = dataset.events.overlaid(stored) if stored else dataset.events
    counts = _counts(dataset, events, len(stored or ()))

    parts = split(events, config.split, config.validation_fraction, config.test_fraction, config.split_seed)
    if sources["test"] is not None:
        test = unseen(load_dataset(sources["test"], reading).events, events, drop_seen)
    else:
        test = events.take(parts.test).compact()

    def job_of(known: Events, validating: Mask) -> Job:
        if len(known) > MOST_EVENTS:
            raise RecsysError(f"a model holds at most {MOST_EVENTS:,} events, and there are {len(known):,}")
        known, scale = _with_described_ids(known.compact(), dataset), _scale(known, config, reading)
        own_users = _own_users(known)
        if cluster.size() > 1:
            mine = (known.user_rows >= own_users.start) & (known.user_rows < own_users.stop)
            log.warning("Process %d holds %d of %d ratings", cluster.rank(), mine.sum(), len(known))
            known, validating = known.take(mine), validating[mine]
        rows = np.flatnonzero(~validating), np.flatnonzero(validating)
        return Job(
            config, reading, files, replace(dataset, events=known), counts, scale, known, *rows, own_users
        )

    job = job_of(events.take(~parts.test), parts.validation[~parts.test])
    if config.fit_test and len(test):
        events = events if sources["test"] is None else events.overlaid(test)
        parts = split(events, config.split, config.validation_fraction, 0, config.split_seed)
        job = replace(job, whole=job_of(events, parts.validation))
    return replace(job, test=test) if len(test) and cluster.rank() == 0 else job


def _counts(dataset: Dataset, events: Events, stored: int) -> Counts:
    read, rated = dataset.events, int(dataset.events.rated.sum())
    return Counts(
        ratings=rated, unrated=len(read) - rated, users=len(read.users), items=len(read.items),
        duplicates=dataset.duplicates, skipped=dataset.skipped, stored=stored, events=len(events),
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

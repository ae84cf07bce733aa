"""A job is the data and the options of one training, with the test rows set apart."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from numpy.typing import NDArray

from recsys.compute import cluster
from recsys.compute.histories import Histories, pair_keys
from recsys.compute.rows import history_order
from recsys.config import Config
from recsys.data.dataset import Dataset, Source, load_dataset
from recsys.data.events import Events
from recsys.data.kinds import Kinds
from recsys.data.options import ReadOptions
from recsys.data.splits import Index, Mask, Split, split, time_boundary
from recsys.data.times import Seconds
from recsys.errors import RecsysError
from recsys.evaluation.held_out import unseen
from recsys.lists.feedback import LEAST_SHARE, Feedback
from recsys.rating.scale import Scale
from recsys.runs.record import Counts, TestRows
from recsys.training import shares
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
    """By user and, with `config.time`, oldest first."""
    train: Index
    validation: Index
    own_users: range
    """The rows of the user table whose events this process holds."""
    kinds: Kinds
    repeats: bool
    stored: Stored
    """For its erasures and its cursor. Its events are among the others."""
    test: Events | None = None
    test_rows: TestRows = "held_out"
    whole: "Job | None" = None
    """With `fit_test`, the job that follows this one: the test rows are among its known ones."""

    def with_rows(self, known: Events, train: Index, validation: Index) -> "Job":
        """The same job on some of its non-test rows, in the same order, as for a fold."""
        return replace(self, known=known, train=train, validation=validation, test=None, test_rows="held_out")


def prepare(
    data: Source, config: ConfigSource | None = None, *, store: str | Stored | None = None, **keywords: Any
) -> Job:
    """Reads and splits the data. The keywords are the options of `recsys train`, and win over `config`."""
    options = Options.of(config, keywords)
    config, reading = options.config, options.reading
    dataset = shares.read(data, options)
    pa.default_memory_pool().release_unused()  # the text of a large file, before training needs the room
    if config.split not in (None, "random") and dataset.unread_times:
        raise RecsysError(dataset.unread_times)

    stored = _stored(store).checked(dataset.events, reading)
    log.info("%s", dataset.summary() + stored.summary())
    counts = _counts(dataset, stored)
    own_share = replace(stored, events=shares.own(stored.events)) if stored.events else stored
    dataset = own_share.applied_to(dataset)
    events = dataset.events
    counts.events = cluster.count(len(events))
    shares.check_enough(events)

    kinds = cluster.decided(
        events.kinds, lambda each: Kinds.of(_joined(each), reading.goal, reading.negative)
    )
    repeats, ordered = _lists_repeat(events, kinds, config), _is_ordered(events, config)
    # Lists from ordered events are of what comes next, so they are tested on that.
    usual_split = "user" if ordered and not cluster.count(int(events.rated.sum())) else "random"
    config = config.replace(split=config.split or usual_split)
    options, stored = replace(options, config=config), replace(stored, events=None, items=[])
    make_job = partial(_job, options, dataset, counts, kinds, repeats, stored)

    parts = _split(events, config, config.test_fraction, repeats)
    if options.test is None:
        test = events.take(parts.test).compact()
    else:
        given = stored.without_erased(load_dataset(options.test, reading).events)
        fitted = events.take(events.pairs_in(given)).compact()
        unfitted = cluster.decided(
            fitted, lambda each: unseen(given, Events.joined(each), repeats, options.drop_seen)
        )
        test = shares.own(unfitted)

    job = make_job(events, ~parts.test, parts.validation)
    if job.scale is None:
        _check_without_ratings(config, ordered)
    if not cluster.count(len(test)):
        return job
    if job.scale is None and counts.ratings and not config.fit_test:
        log.warning("Every rating is in the test rows, so the model has none; --fit-test takes them in")
    test_rows: TestRows = "held_out" if options.test is None else "separate"
    if job.scale is None and not counts.ratings and (config.fit_test or options.test is None):
        test_rows = "fitted"  # lists take in more events without a second training
    elif config.fit_test:
        log.info("A second fit will follow the first, to take in the test rows")
        events = events if options.test is None else Events.joined([events, test]).with_latest_ratings()
        parts = _split(events, config, 0, repeats)
        job = replace(job, whole=make_job(events, ~parts.test, parts.validation))
    all_tests = Events.joined(cluster.collected(test))
    return replace(job, test=None if cluster.rank() else all_tests, test_rows=test_rows)


def _stored(store: str | Stored | None) -> Stored:
    if store is None:
        return Stored()
    return store if isinstance(store, Stored) else Stored.read(str(store))


def _joined(kinds: "list[pd.Categorical | None]") -> "pd.Categorical | None":
    given = [each for each in kinds if each is not None]
    return pd.api.types.union_categoricals(given) if given else None


def _lists_repeat(events: Events, kinds: Kinds, config: Config) -> bool:
    """Whether lists may hold what the user has had. The summary says what was chosen."""
    repeats, reason = config.repeats, ""
    if repeats is None:
        repeats = _come_back(events, kinds)
        reason = "people come back to items, so " if repeats else "people seldom come back to an item, so "
    log.info(
        "  repeats: %slists %s the user has had", reason, "may hold what" if repeats else "hold nothing that"
    )
    return repeats


def _come_back(events: Events, kinds: Kinds) -> bool:
    """To rate an item again is not coming back, nor is a second line of one order."""
    again, feedback = events.take(events.repeated()), Feedback(kinds=kinds)
    met = feedback.encounters(Histories.whole(feedback.columns(again, again.item_rows)))
    again = again.take(met & ~again.rated)
    occasions = np.arange(len(again)) if again.sessions is None else again.sessions
    if again.times is not None:
        occasions = np.where(np.isnan(again.times), occasions, again.times)
    pairs = again.user_rows, again.item_rows
    returns = len(pd.unique(pair_keys(*pairs, occasions))) - len(pd.unique(pair_keys(*pairs)))
    return cluster.count(returns) > LEAST_SHARE * cluster.count(len(events))


def _is_ordered(events: Events, config: Config) -> bool:
    """Whether most events have a time that the model may use, and not all the same one."""
    if events.times is None or not config.time:
        dated = 0
    else:
        times = events.times[np.isfinite(events.times)]
        dated = len(times) if len(times) and times.min() < times.max() else 0
    return cluster.count(dated) > cluster.count(len(events)) / 2


def _check_without_ratings(config: Config, ordered: bool) -> None:
    if not config.lists:
        raise RecsysError("with no ratings and no lists, there is nothing to train")
    if config.embeddings == "learned" and not ordered:
        raise RecsysError(
            "--embeddings learned does not apply: without ratings it trains a sequence network, "
            "which needs the events' times"
        )
    # By value, since a run's config file names every option.
    for name in ("liked_from", "sweeps", "loss", *(["dim"] if config.embeddings == "solved" else [])):
        if getattr(config, name) != Config.model_fields[name].default:
            raise RecsysError(f"--{name.replace('_', '-')} does not apply: there are no ratings")


def _split(events: Events, config: Config, test_fraction: float, repeats: bool) -> Split:
    def boundary(times: Seconds, fraction: float) -> float:
        return cluster.decided(times, lambda each: time_boundary(np.concatenate(each), fraction))

    kind, seed = config.split or "random", config.split_seed
    return split(events, kind, config.validation_fraction, test_fraction, seed, boundary, repeats)


def _job(
    options: Options,
    dataset: Dataset,
    counts: Counts,
    kinds: Kinds,
    repeats: bool,
    stored: Stored,
    events: Events,
    keep: Mask,
    validating: Mask,
) -> Job:
    if (count := cluster.count(int(keep.sum()))) > MOST_EVENTS:
        raise RecsysError(f"a model holds at most {MOST_EVENTS:,} events, and there are {count:,}")
    if not cluster.count(int((keep & ~validating & events.rated).sum())):
        # The only ratings are the latest events, and are needed to train.
        validating = validating & ~events.rated
    times = torch.tensor(events.times) if options.config.time and events.times is not None else None
    order = history_order(torch.tensor(events.user_rows), times).numpy()
    order = order[keep[order]]
    known, own_users = shares.numbered(events.take(order).compact(), dataset.users, dataset.items)
    scale = cluster.decided(known.ratings, lambda each: _scale(np.concatenate(each), options))
    train, validation = np.flatnonzero(~validating[order]), np.flatnonzero(validating[order])
    return Job(
        options.config, options.reading, options.paths(), replace(dataset, events=known), counts, scale,
        known, train, validation, own_users, kinds, repeats, stored,
    )  # fmt: skip


def _counts(dataset: Dataset, stored: Stored) -> Counts:
    read, count = dataset.events, cluster.count
    rated = count(int(read.rated.sum()))
    return Counts(
        ratings=rated, unrated=count(len(read)) - rated,
        users=count(len(read.users)), items=len(shares.united(read.items)),
        duplicates=count(dataset.duplicates), skipped=dataset.skipped,
        stored=len(stored.events or ()), erasures=len(stored.erasures or ()),
    )  # fmt: skip


def _scale(ratings: NDArray[np.float32], options: Options) -> Scale | None:
    if np.isnan(ratings).all():
        return None
    return Scale.of(ratings, options.reading.scale, options.config.liked_from)

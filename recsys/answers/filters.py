"""From a request's filters and rules, by name, to the masks that the pipeline takes."""

from collections.abc import Callable
from functools import partial

import numpy as np

from recsys.answers.fields import as_list
from recsys.answers.requests import BoostRule, Filters, ListOptions, OwnEvents, Page
from recsys.answers.vectors import item_vectors
from recsys.compute.compiled import Array
from recsys.errors import about
from recsys.lists.candidates import Eligible
from recsys.lists.pipeline import FEW_EVENTS
from recsys.lists.popularity import AUDIENCE
from recsys.lists.rules import Boost, Cap, Rules
from recsys.state.lists import Value, cached
from recsys.state.snapshot import Snapshot

QUICK_SIZE, SMALL_CATALOGUE = 256, 20_000  # in items
# The options in which requests may differ, and still share their rules.
OWN_OPTIONS = {*OwnEvents.model_fields, *Page.model_fields}
OWN_OPTIONS |= {"user_id", "exclude", "time", "reasons", "distribution", "placement"}


def shared_options(options: ListOptions) -> str:
    """Requests with the same text can be answered in one pass."""
    if not (names := options.model_fields_set - OWN_OPTIONS):
        return ""
    return repr([(name, getattr(options, name)) for name in sorted(names)])


def is_quick(snapshot: Snapshot, options: ListOptions) -> bool:
    """Whether a list is sure to take no time in proportion to the catalogue, and little of any other kind."""
    named = len(options.include or ()) + len(options.exclude or ())
    size = named + options.offset + options.n * (1 + options.reasons)
    if size > QUICK_SIZE or options.rank_by == "rating" or options.at_most or options.explore:
        return False
    is_filtered = options.tag or options.where or options.min_ratings
    is_new_filter = is_filtered and _key(options) not in snapshot.filters
    visits_all = is_new_filter or options.boost or options.time is not None or options.include is not None
    return not visits_all or len(snapshot.catalogue) <= SMALL_CATALOGUE


def eligible(snapshot: Snapshot, filters: Filters) -> Eligible:
    """The available items that pass the filters, apart from `exclude`."""
    found = snapshot.eligible
    if filters.tag or filters.where or filters.min_ratings:
        found = cached(snapshot.filters, _key(filters), partial(_filtered, snapshot, filters))
    if filters.include is not None:
        found = found.narrowed(_mask(snapshot.catalogue.known_rows(filters.include), len(found.mask)))
    return found


def rules_of(snapshot: Snapshot, options: ListOptions) -> Rules:
    passing, catalogue, caps = eligible(snapshot, options), snapshot.catalogue, []

    def derived(name: str, make: Callable[[], Value]) -> Value:
        """Kept with the filter. What `include` leaves is seldom asked for twice."""
        return cached(snapshot.filters, (_key(options), name), make) if options.include is None else make()

    def with_few_events() -> Eligible:
        return passing.narrowed(snapshot.lists.popularity.totals[:, AUDIENCE] < FEW_EVENTS)

    with about("at_most"):
        for field, most in (options.at_most or {}).items():
            caps.append(Cap(partial(catalogue.labels, field), most))
            caps[-1].labels(np.zeros(0, np.int64))  # a wrong name is refused even if no item is eligible
    with about("boost"):
        boosts = [
            derived(repr(rule), partial(_boost, snapshot, passing, rule)) for rule in options.boost or ()
        ]
    return Rules(
        passing,
        options.seen,
        rank_all=options.include is not None,
        boosts=boosts,
        caps=caps,
        explore=options.explore,
        new=derived("new", with_few_events) if options.explore else None,
        diversity=options.diversity,
        vectors=partial(item_vectors, snapshot),
    )


def _key(filters: Filters) -> str:
    return repr((filters.tag, filters.where, filters.min_ratings))


def _filtered(snapshot: Snapshot, filters: Filters) -> Eligible:
    catalogue, mask = snapshot.catalogue, np.ones(len(snapshot.catalogue), bool)
    if filters.min_ratings:
        mask &= snapshot.item_counts >= filters.min_ratings
    with about("tag"):
        for tag in as_list(filters.tag or []):
            mask &= _mask(catalogue.tagged(tag), len(mask))
    with about("where"):
        return snapshot.eligible.narrowed(mask & catalogue.matching(filters.where) if filters.where else mask)


def _boost(snapshot: Snapshot, passing: Eligible, rule: BoostRule) -> Boost:
    mask = snapshot.catalogue.matching(rule.where)
    return Boost(mask, rule.by, passing.narrowed(mask if rule.by > 1 else ~mask))


def _mask(rows: Array, size: int) -> Array:
    mask = np.zeros(size, bool)
    mask[rows] = True
    return mask

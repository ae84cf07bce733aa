"""Questions about one item: what resembles it, what goes with it, and who would choose it."""

from typing import Any

import numpy as np
import pyarrow.compute as pc

from recsys.answers.filters import eligible
from recsys.answers.lists import leaves_out_seen
from recsys.answers.requests import AudienceOptions, Page, SimilarOptions
from recsys.answers.vectors import item_vectors
from recsys.compute.compiled import Array
from recsys.data.ids import GUEST
from recsys.data.search import TitleSearch
from recsys.errors import RecsysError, about
from recsys.lists.audience import affinities, audience_scores
from recsys.lists.retrievers.neighbours import Together
from recsys.state.lists import cached
from recsys.state.snapshot import Snapshot


class UnknownItemError(RecsysError):
    field = "item_id"


def similar_items(snapshot: Snapshot, item_id: str, options: SimilarOptions) -> dict[str, Any]:
    row, mask = _row(snapshot, item_id), eligible(snapshot, options).mask.copy()
    mask[[row, *snapshot.catalogue.known_rows(options.exclude or [])]] = False
    with about("by"):
        rows, scores = (_together if options.by == "together" else _alike)(snapshot, row)
    rows, scores = rows[mask[rows]], scores[mask[rows]]
    best = _page(scores, snapshot.lists.popularity.ranks[rows], options)
    return snapshot.catalogue.describe(rows[best]) | {"score": scores[best].astype(float)}


def audience(snapshot: Snapshot, item_id: str, options: AudienceOptions) -> dict[str, Any]:
    """The users who are likeliest to choose the item. Guests cannot be written to, and are left out."""
    model, log, row = snapshot.model, snapshot.log, _row(snapshot, item_id)
    by_item = affinities(snapshot.lists.pipeline, row, len(snapshot.catalogue))
    ids = sorted(log.later_users())
    histories = model.histories, log.histories([log.user(id) for id in ids])
    fitted, later = (
        audience_scores(each, by_item, row, model.feedback, snapshot.lists.popularity, options.seen)
        for each in histories
    )
    fitted[model.users.rows([*ids, *log.erased])] = np.nan
    if leaves_out_seen(options.seen, model) and (test := model.held_out) is not None:
        tested = test.users.labels(test.user_rows[test.item_rows == test.items.row(item_id)])
        had = set(tested.to_pylist()) - log.erased
        fitted[model.users.rows(list(had))] = np.nan
        later[np.array([id in had for id in ids], bool)] = np.nan
    scores = np.append(fitted[:-1], later)
    is_guest = np.append(pc.starts_with(model.users.ids, GUEST), [id.startswith(GUEST) for id in ids])
    scores[is_guest.astype(bool)] = np.nan
    rows = np.flatnonzero(~np.isnan(scores))
    rows = rows[_page(scores[rows], rows, options)].tolist()
    first = len(model.users)
    named = [ids[at - first] if at >= first else model.users.ids[at].as_py() for at in rows]
    return {"user_id": named, "score": scores[rows].astype(float)}


def search_items(snapshot: Snapshot, query: str, page: Page) -> tuple[dict[str, Any], int]:
    """A page of the available items that match, and the number of all of them."""
    catalogue, counts = snapshot.catalogue, snapshot.item_counts
    rows = _search_index(snapshot).find(query, counts)
    rows = rows[catalogue.available[rows] & (catalogue.described[rows] | (counts[rows] > 0))]
    shown = rows[page.offset : page.offset + page.n]
    return catalogue.describe(shown) | {"ratings": counts[shown]}, len(rows)


def _search_index(snapshot: Snapshot) -> TitleSearch:
    """Made from the last one, so that only the names that have changed are parsed again."""
    catalogue, index = snapshot.log.derived.get("search") or (None, TitleSearch([]))
    if catalogue is not snapshot.catalogue:
        named = snapshot.catalogue.describe(np.arange(len(snapshot.catalogue)))
        pairs = zip(named["item_id"], named.get("title", named["item_id"]), strict=True)
        index = index.renamed([title or id for id, title in pairs])
        snapshot.log.derived["search"] = snapshot.catalogue, index
    return index


def _row(snapshot: Snapshot, item_id: str) -> int:
    catalogue = snapshot.catalogue
    if not (catalogue.described[row := catalogue.row(item_id)] or snapshot.item_counts[row]):
        raise UnknownItemError(f"the model has no item {item_id!r}")
    return row


def _alike(snapshot: Snapshot, row: int) -> tuple[Array, Array]:
    rows = np.arange(len(snapshot.catalogue))
    vectors = cached(snapshot.lists.by_items, "vectors", lambda: item_vectors(snapshot, rows))
    if row >= len(vectors) or not vectors[row].any():
        return rows[:0], np.zeros(0)
    cosines = np.zeros(len(rows), np.float32)  # an item that only later events have named has no vector
    cosines[: len(vectors)] = vectors[: len(rows)] @ vectors[row]
    return rows, cosines.round(6).clip(max=1)


def _together(snapshot: Snapshot, row: int) -> tuple[Array, Array]:
    table = snapshot.lists.pipeline.retrievers.get("together")
    if not isinstance(table, Together):
        raise RecsysError(
            "this model's data shows no orders or visits; train with --session-column, or with times"
        )
    items, near = (column.take(row, 0, mode="clip") for column in (table.items, table.near))
    return items[near > 0], near[near > 0]


def _page(scores: Array, ranks: Array, page: Page) -> Array:
    """The positions of a page of the best. Equal scores keep one order, or an entry could be on two pages."""
    end, positions = page.offset + page.n, np.arange(len(scores))
    if end < len(scores):
        positions = np.flatnonzero(scores >= np.partition(scores, -end)[-end])
    best: Array = positions[np.lexsort((ranks[positions], -scores[positions]))][page.offset : end]
    return best

"""One vector for each item and user, whose cosines say what is alike. Variety uses them too."""

import numpy as np
import pandas as pd
import torch

from recsys.answers.users import user_ids
from recsys.compute.compiled import Array
from recsys.compute.rows import Rows
from recsys.lists.retrievers.base import rows_of
from recsys.lists.retrievers.factors import Factors, unit
from recsys.lists.retrievers.words import Words
from recsys.state.lists import cached
from recsys.state.snapshot import Snapshot

# The length of each part of a vector.
LENGTHS = {"audiences": 1.0, "opinions": 0.6, "features": 0.8, "vectors": 0.8, "words": 0.5}
POPULARITY = 0.45
WORD_COLUMNS = 64
# An export pads these parts, whose widths follow the data, so that one more genre does not change its width.
EXPORTED_WIDTHS = {"opinions": 72, "features": 96}
USERS_PER_PASS = 4096


def item_vectors(snapshot: Snapshot, items: Array, padded: bool = False) -> Array:
    """Of length 1 [items, width], or zero for an item with neither fitted events nor a description."""
    model, parts = snapshot.model, {}
    counts = rows_of(model.item_counts.numpy(), items)[:, None]
    for name, retriever in snapshot.lists.pipeline.retrievers.items():
        if name in LENGTHS and isinstance(retriever, Factors):
            parts[name] = rows_of(retriever.vectors, items)
        elif isinstance(retriever, Words):
            parts[name] = retriever.projected(items, WORD_COLUMNS)
    if model.rater is not None:
        network = model.rater.network
        factors = network.head.layout.factors(network.items.weight).numpy()
        parts["opinions"] = rows_of(factors, items) * (counts > 0)
    for name, width in EXPORTED_WIDTHS.items():
        if padded and name in parts:
            parts[name] = np.pad(parts[name], ((0, 0), (0, -parts[name].shape[1] % width)))
    vectors = np.hstack([LENGTHS[name] * unit(part) for name, part in parts.items()])
    # A rare item resembles a popular one by chance. Popularity as an angle keeps the two apart.
    most = cached(snapshot.lists.by_items, "most", lambda: float(model.item_counts.max().log1p()))
    angles = np.pi * np.log1p(counts) / most
    popularity = np.hstack([np.cos(angles), np.sin(angles)]) * np.linalg.norm(vectors, axis=1, keepdims=True)
    popularity *= counts > 0  # or new items would resemble each other for being new
    return unit(np.hstack([vectors, POPULARITY * popularity], dtype=np.float32))


def item_embeddings(snapshot: Snapshot) -> pd.DataFrame:
    """Items that nothing places are left out: an index of cosines refuses a vector of zeros."""
    vectors = item_vectors(snapshot, np.arange(len(snapshot.catalogue)), padded=True)
    rows = np.flatnonzero(vectors.any(1))
    return pd.DataFrame(vectors[rows], pd.Index(snapshot.catalogue.describe(rows)["item_id"], name="item_id"))


def user_embeddings(snapshot: Snapshot) -> pd.DataFrame:
    """The direction of the items that each user liked or chose, or else of those that everybody did."""
    items = item_vectors(snapshot, np.arange(len(snapshot.catalogue)), padded=True)
    log, ids = snapshot.log, user_ids(snapshot)
    usual, parts = snapshot.item_counts.astype(np.float32) @ items, [items[:0]]
    if not usual.any():  # nothing places any item
        usual[-1] = 1
    for first in range(0, len(ids), USERS_PER_PASS):
        histories = log.histories([log.user(id) for id in ids[first : first + USERS_PER_PASS]])
        strengths = torch.from_numpy(snapshot.model.feedback.strengths(histories))
        by_user = Rows(histories.starts, histories.items, strengths)
        sums = by_user.sum(torch.from_numpy(items), strengths).numpy()
        parts.append(unit(np.where(sums.any(1, keepdims=True), sums, usual)))
    return pd.DataFrame(np.concatenate(parts), pd.Index(ids, name="user_id"), copy=False)

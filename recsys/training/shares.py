"""Under torchrun, each process reads and holds the events of its own users: its share.

A single process has all of them, and nothing here changes anything.
"""

import logging
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pandas.util import hash_array

from recsys.compute import cluster
from recsys.data.dataset import Dataset, Source, load_dataset
from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.data.side import SideTable
from recsys.data.splits import Mask
from recsys.errors import RecsysError
from recsys.training.options import Options

log = logging.getLogger(__name__)


def read(data: Source, options: Options) -> Dataset:
    """This process's share of the data. It goes through every part, and keeps no more than one whole."""
    keep = _is_own if cluster.size() > 1 else None
    return load_dataset(data, options.reading, items=options.items, users=options.users, keep=keep)


def own(events: Events) -> Events:
    """This process's share of events that every process has."""
    if cluster.size() == 1:
        return events
    return events.take(_is_own(events.users.ids)[events.user_rows]).compact()


def check_enough(events: Events) -> None:
    if cluster.size() > 1 and cluster.count(not len(events)):
        raise RecsysError(f"there are too few users to share among {cluster.size()} processes")


def numbered(
    share: Events, user_table: SideTable | None, item_table: SideTable | None
) -> tuple[Events, range]:
    """The share with the model's vocabularies, and the run of rows that its users have in the user table.

    An id with side features and no events gets a row too. The unknown user's row is the last process's.
    """
    check_enough(share)
    users, items = share.users, united(share.items)
    if user_table:
        described = user_table.ids.ids
        users = users.extended(Vocabulary(described.filter(_is_own(described))))
    if item_table:
        items = items.extended(item_table.ids)
    if cluster.size() == 1:
        return replace(share, users=users, items=items), range(len(users) + 1)

    log.warning("Process %d holds %d of %d events", cluster.rank(), len(share), cluster.count(len(share)))
    each = cluster.decided(users.ids, list)
    first, is_last = sum(map(len, each[: cluster.rank()])), cluster.rank() == cluster.size() - 1
    renumbered = replace(
        share,
        users=Vocabulary(pa.concat_arrays(each)),
        items=items,
        user_rows=share.user_rows + first,
        item_rows=items.rows(share.items.ids).astype(np.int32)[share.item_rows],
    )
    return renumbered, range(first, first + len(users) + is_last)


def united(ids: Vocabulary) -> Vocabulary:
    """The ids that any process has."""
    if cluster.size() == 1:
        return ids
    return cluster.decided(ids.ids, lambda each: Vocabulary.encode(pa.concat_arrays(each))[0])


def _is_own(user_ids: pa.Array) -> Mask:
    """By a hash of each id, so that the processes agree without a word."""
    encoded = user_ids.dictionary_encode()
    hashes = hash_array(encoded.dictionary.to_numpy(zero_copy_only=False), categorize=False)
    is_own: Mask = (hashes % cluster.size() == cluster.rank())[encoded.indices.to_numpy()]
    return is_own

"""The lists that were shown. A list names its user only by a digest, so no id outlives it."""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from recsys.data.ids import Id, canonical_id
from recsys.errors import RecsysError
from recsys.store.connection import FLOAT, INTEGER, TEXT, Transaction
from recsys.store.erasures import digests
from recsys.store.reading import Reader
from recsys.store.schema import DAY_US, FORMAT_VERSION, now_us
from recsys.store.writing import microseconds

MOST_LISTS = 1_000_000
KEPT_DAYS = 90
_TEXTS = ("list_id", "version", "placement", "experiment")
_COLUMNS = dict.fromkeys([*_TEXTS, "user_id", "user_digest", "item_ids"], TEXT) | {"time_us": FLOAT}


class ShownList(NamedTuple):
    list_id: str
    user_id: Id | None
    version: str
    placement: str
    experiment: str | None
    time: float
    """Unix seconds."""
    item_ids: Sequence[Id]


def write_lists(now: Reader, lists: Sequence[ShownList]) -> None:
    if (times := microseconds([shown.time for shown in lists])).null_count:
        raise RecsysError("A list must have a time.")
    user_ids = ["" if shown.user_id is None else canonical_id(shown.user_id) for shown in lists]
    columns = {name: [getattr(shown, name) for shown in lists] for name in _TEXTS} | {
        "digest": pa.array(digests(now.digest_key, user_ids), mask=np.array([not id for id in user_ids])),
        "time_us": times,
        "item_ids": [json.dumps([canonical_id(id) for id in shown.item_ids]) for shown in lists],
    }
    now.transaction.execute_over(
        columns,
        f"""INSERT INTO recsys_lists ({", ".join(columns)}) SELECT * FROM {{given}}
        WHERE (time_us <= (SELECT time_us FROM recsys_erasures WHERE digest = given.digest)) IS NOT TRUE
        ON CONFLICT (time_us, list_id) DO NOTHING""",
    )
    newest = now.transaction.execute("SELECT coalesce(max(number), 0) FROM recsys_lists").scalar_one()
    now.transaction.execute(f"DELETE FROM recsys_lists WHERE number <= {newest - MOST_LISTS}")


def drop_expired_lists(transaction: Transaction) -> None:
    transaction.execute(f"DELETE FROM recsys_lists WHERE time_us < {now_us() - KEPT_DAYS * DAY_US}")


def read_lists(now: Reader, since_time: float | None) -> pd.DataFrame:
    earliest = max(now_us() - KEPT_DAYS * DAY_US, round((since_time or 0) * 1e6))
    source = f"""(
        SELECT recsys_lists.*, user_id, CAST(digest AS TEXT) AS user_digest
        FROM recsys_lists LEFT JOIN recsys_users USING (digest) WHERE time_us >= {earliest}) AS shown"""
    table = pa.schema(_COLUMNS).empty_table()
    if now.format_version == FORMAT_VERSION:
        table = now.transaction.table(_COLUMNS, source).sort_by([("time_us", "ascending")])
    frame: pd.DataFrame = table.to_pandas().assign(
        time=np.asarray(table["time_us"]) / 1e6,
        user_digest=table["user_digest"].cast(INTEGER).to_pandas(types_mapper={INTEGER: pd.Int64Dtype()}.get),
        item_ids=[json.loads(ids) for ids in table["item_ids"].to_pylist()],
    )
    return frame[[*ShownList._fields, "user_digest"]]

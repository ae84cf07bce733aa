"""The files of one version of a run. docs/run-folder.md describes them."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch

from recsys.data.catalogue import Catalogue
from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.model.fitted import Fitted
from recsys.runs.migrations import migrated
from recsys.runs.record import Record
from recsys.runs.tensors import flatten, rebuild

# A mapped file is shared by all workers, but overwriting it kills them. Small models need not take that risk.
MAPPED_FROM_BYTES = 64 * 2**20


class Parts(NamedTuple):
    fitted: Fitted
    record: Record
    users: Vocabulary
    catalogue: Catalogue
    test: Events | None
    scored: pa.Table | None


def write(folder: Path, parts: Parts) -> None:
    safetensors.torch.save_file(dict(flatten(parts.fitted)), folder / "model.safetensors")
    (folder / "record.json").write_text(parts.record.model_dump_json(indent=1), encoding="utf-8")
    pq.write_table(pa.table({"user_id": parts.users.ids}), folder / "users.parquet")
    pq.write_table(parts.catalogue.table, folder / "items.parquet")
    if parts.test is not None:
        pq.write_table(parts.test.to_table(), folder / "test.parquet", row_group_size=len(parts.test))
    if parts.scored is not None:
        pq.write_table(parts.scored, folder / "scored.parquet", row_group_size=len(parts.scored))


def read(folder: Path) -> Parts:
    record = read_record(folder)
    weights, test = folder / "model.safetensors", folder / "test.parquet"
    mapped = weights.stat().st_size >= MAPPED_FROM_BYTES
    tensors = safetensors.torch.load_file(weights) if mapped else safetensors.torch.load(weights.read_bytes())
    return Parts(
        rebuild(migrated(tensors), record),
        record,
        read_users(folder),
        Catalogue(_table(folder / "items.parquet")),
        Events.from_table(_table(test)) if test.exists() else None,
        read_scored(folder),
    )


def read_record(folder: Path) -> Record:
    return Record.model_validate_json((folder / "record.json").read_bytes())


def read_users(folder: Path) -> Vocabulary:
    return Vocabulary(_table(folder / "users.parquet")["user_id"])


def read_scored(folder: Path) -> pa.Table | None:
    return _table(path) if (path := folder / "scored.parquet").exists() else None


def _table(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read()

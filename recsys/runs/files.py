"""The files of one version of a run. docs/run-folder.md describes them."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch

from recsys.config import Network, imported
from recsys.data.catalogue import Catalogue
from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.errors import RecsysError
from recsys.runs.folder import RunPath, verified_version
from recsys.runs.migrations import migrated, migrated_tensors
from recsys.runs.model import Model
from recsys.runs.record import Record
from recsys.runs.tensors import flatten, rebuild

# A mapped file is shared by all workers, but overwriting it kills them. Small models need not take that risk.
MAPPED_FROM_BYTES = 64 * 2**20


def write(folder: Path, model: Model) -> None:
    safetensors.torch.save_file(flatten(model), folder / "model.safetensors")
    (folder / "record.json").write_text(model.record.model_dump_json(indent=1), encoding="utf-8")
    pq.write_table(pa.table({"user_id": model.users.ids}), folder / "users.parquet")
    pq.write_table(model.catalogue.table, folder / "items.parquet")
    if model.test is not None:
        pq.write_table(model.test.to_table(), folder / "test.parquet", row_group_size=len(model.test))
    if model.scored is not None:
        pq.write_table(model.scored, folder / "scored.parquet", row_group_size=len(model.scored))


def read(run: RunPath, version: str | None = None, network: Network | str | None = None) -> Model:
    """A version just as it was saved, by default the current one. Only one that needs `network` uses it."""
    folder = verified_version(run, version)
    record, weights = read_record(folder), folder / "model.safetensors"
    if record.own_network:
        if network is None:
            raise RecsysError(f"{folder} has a network of its own: give the same --network as in training")
        record.network = imported(network)
    mapped = weights.stat().st_size >= MAPPED_FROM_BYTES
    tensors = safetensors.torch.load_file(weights) if mapped else safetensors.torch.load(weights.read_bytes())
    test, scored = (
        _table(path) if path.exists() else None
        for path in (folder / "test.parquet", folder / "scored.parquet")
    )
    is_old = "histories.kinds" not in tensors
    parts = rebuild(migrated_tensors(tensors) if is_old else tensors, record)
    events = None if test is None else Events.from_table(test)
    model = Model(record, read_users(folder), read_catalogue(folder), *parts, events, scored, folder.name)
    return migrated(model) if is_old else model


def read_catalogue(folder: Path) -> Catalogue:
    return Catalogue(_table(folder / "items.parquet"))


def read_record(folder: Path) -> Record:
    return Record.model_validate_json((folder / "record.json").read_bytes())


def read_users(folder: Path) -> Vocabulary:
    return Vocabulary(_table(folder / "users.parquet")["user_id"])


def _table(path: Path) -> pa.Table:
    with pq.ParquetFile(path) as file:
        return file.read()

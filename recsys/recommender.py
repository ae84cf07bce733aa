"""What users hold: a model that predicts, lists and takes in events, and can be scored, saved and loaded."""

import os
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from recsys.config import validated
from recsys.data.dataset import Source
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError
from recsys.evaluation.assessment import Assessment, assess
from recsys.keywords import checked
from recsys.live.entries import Index
from recsys.live.listing import Lister
from recsys.data.search import TitleSearch
from recsys.runs import files as run_files
from recsys.runs import folder as run_folder


class Recommender(Lister):
    _run: Path | None = None
    _search: TitleSearch | None = None

    def __repr__(self) -> str:
        record, sizes = self.record, f"{len(self.users):,} users and {len(self.items):,} items"
        lines = [f"Recommender {self.version}: {len(self.fitted.histories.items):,} events of {sizes}"]
        if self.scale is not None:
            kind = f"{record.config.embeddings} embeddings of {record.dim}"
            lines.append(f"  ratings from {self.scale.low:g} to {self.scale.high:g}; {kind}")
        if record.test is not None:
            lines.append(
                f"  test MSE {record.test.mse:.4f}, against {record.test.baseline_mse:.4f} for biases"
            )
        if record.lists is not None and (test := record.lists.test) is not None:
            popular = test.popularity.ndcg_at_10
            lines.append(f"  test nDCG@10 {test.ndcg_at_10:.4f}, against {popular:.4f} for popular items")
        return "\n".join(lines)

    def save(
        self, run: str | os.PathLike[str], extras: Mapping[str, str] | None = None, *, stage: bool = False
    ) -> Path:
        """Adds a version to the run folder: the current one, unless it is staged. `extras` are text files."""
        parts = run_files.Parts(
            self.fitted, self.record, self.users, self.catalogue, self.test_events, self.scored
        )
        with run_folder.new_version(run, extras or {}, stage) as (staging, folder):
            run_files.write(staging, parts)
        self.version, self._run = folder.name, Path(run)
        return folder

    def describe(self) -> dict[str, Any]:
        """The record without its learning curves, ready for JSON."""
        return self.record.model_dump(mode="json", exclude={"history": True, "lists": {"curves"}})

    @checked(*ReadOptions.model_fields)
    def evaluate(
        self, data: Source | None = None, *, drop_seen: bool = False, ranking: bool = False,
        replay: bool = False, against: "Recommender | str | None" = None, max_mse: float | None = None,
        min_ndcg: float | None = None, **reading: Any,
    ) -> Assessment:  # fmt: skip
        """Scores the events of a DataFrame or file, or else the model's test rows, as `recsys evaluate` does.

        The test rows are scored by the model as it was trained. In `data`, observed pairs count as seen.
        `against` is another model, or the name of a version in this model's run, or "current".
        """
        if isinstance(against, str):
            if self._run is None:
                raise RecsysError("this model is in no run folder, so give against=recsys.load(run, version)")
            against = open_version(self._run, None if against == "current" else against)
        return assess(
            self, data, validated(ReadOptions, reading), drop_seen=drop_seen, ranking=ranking,
            replaying=replay, against=against, max_mse=max_mse, min_ndcg=min_ndcg,
        )  # fmt: skip

    @checked()
    def search_items(self, query: str, n: int = 10, offset: int = 0) -> pd.DataFrame:
        """Available items by title, or else by id, best match first. `attrs["total"]` counts them all."""
        if n < 1 or offset < 0:
            raise RecsysError(f"ask for at least 1 item, from an offset of 0 or more, not {n} from {offset}")
        counts = self.item_counts
        rows = self._names().find(str(query), counts)
        rows = rows[self.catalogue.available[rows]]
        shown = rows[offset : offset + n]
        found = self._items_frame(shown, {"ratings": counts[shown]})
        found.attrs["total"] = len(rows)
        return found

    def _names(self) -> TitleSearch:
        if self._search is None:
            with self._writing:
                self._search = TitleSearch(list(self._named(np.arange(len(self.catalogue))).values()))
        return self._search

    def _named(self, rows: Index) -> dict[int, str]:
        return {row: self.catalogue.titles[row] or self.catalogue.ids[row] for row in rows.tolist()}

    def _on_items(self, rows: Index) -> None:
        super()._on_items(rows)
        if self._search is not None:
            self._search.rename(self._named(rows))


@checked()
def load(run: str | os.PathLike[str], version: str | None = None, *, store: str | None = None) -> Recommender:
    """Opens a run folder's current version, or a named one. Users who were erased are strangers to it.

    With `store`, it takes in all that the store holds, as the service does.
    """
    from recsys.live.following import Following, forget_erased  # training need not wait for SQLAlchemy
    from recsys.store import RatingStore

    model = open_version(run, version)
    if store is None:
        forget_erased(model, Path(run))
    else:
        with closing(RatingStore(store)) as opened:
            Following(opened, model).catch_up()
    return model


def open_version(run: str | os.PathLike[str], version: str | None = None) -> Recommender:
    """A version just as it was saved."""
    folder = run_folder.verified_version(run, version)
    parts = run_files.read(folder)
    model = Recommender(parts.fitted, parts.record, parts.users, parts.catalogue)
    model.version, model.test_events, model.scored = folder.name, parts.test, parts.scored
    model._run = Path(run)
    return model

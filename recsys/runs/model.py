"""What a training made. It never changes afterwards."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from recsys.compute.compiled import Array
from recsys.compute.histories import Histories
from recsys.data.catalogue import Catalogue
from recsys.data.events import Events
from recsys.data.ids import Vocabulary
from recsys.data.kinds import as_kinds
from recsys.errors import RecsysError
from recsys.lists.feedback import FIRST_NAMED, Feedback
from recsys.lists.pipeline import Pipeline
from recsys.rating.rater import Rater
from recsys.runs.record import Record


@dataclass(frozen=True, eq=False)
class Model:
    record: Record
    users: Vocabulary
    catalogue: Catalogue
    histories: Histories
    """One for each user, and an empty one for strangers."""
    user_counts: Tensor
    item_counts: Tensor
    """Of the events that were fitted. Without a refit, the histories also hold the validation rows."""
    rater: Rater | None
    pipeline: Pipeline | None
    """None with `--no-lists`, and in a run of an earlier format. It is then fitted for the first list."""
    test: Events | None = None
    scored: pa.Table | None = None
    """With `--fit-test`: the test rows, and the ratings that were predicted before they were fitted."""
    version: str = "unsaved"

    @property
    def feedback(self) -> Feedback:
        return self.record.feedback

    def require_rater(self) -> Rater:
        if self.rater is None:
            raise RecsysError(
                "this model was trained without ratings, so it predicts none. It can only recommend, "
                "and its lists can have no distribution and no order by rating"
            )
        return self.rater

    @property
    def held_out(self) -> Events | None:
        """Events that the users have had, but that were kept from the model to test it."""
        return self.test if self.record.test_rows == "held_out" else None

    @cached_property
    def held_out_items(self) -> tuple[Vocabulary, Histories]:
        test = self.held_out or Events.from_ids([], [])
        return test.users, self.feedback.histories(test, self.catalogue.rows(test.items.ids))

    def events(self, users: Array | None = None) -> Events:
        """The histories, or those of some rows, with their ids."""
        histories = self.histories if users is None else self.histories.take(users)
        items, ratings, times, weights, kinds, sessions = (column.numpy() for column in histories.columns)
        names = as_kinds([""] * FIRST_NAMED + list(self.feedback.kinds.names))
        named: pd.Categorical | None = names[kinds] if self.feedback.kinds.names else None
        owners = histories.owners().numpy()
        if users is not None:
            owners = users[owners].astype(np.int32)
        return Events(
            self.users, self.catalogue.fitted, owners, items, ratings, times, weights, named, sessions
        )

    def with_histories(self, histories: Histories) -> "Model":
        """For a model without ratings, which is fitted on all that its histories hold."""
        item_counts = histories.items.bincount(minlength=len(self.catalogue)).int()
        return replace(self, histories=histories, user_counts=histories.lengths, item_counts=item_counts)

    def without_users(self, user_ids: Collection[str]) -> "Model":
        """With no id, event or row of these users. What they taught it about the items stays."""
        gone = Vocabulary(pa.array(list(user_ids), pa.string()))

        def others(events: Events) -> Events:
            return events.take((gone.rows(events.users.ids) == len(gone))[events.user_rows]).compact()

        test, scored = self.test and others(self.test), self.scored
        if scored is not None:
            answers = scored["answer"].filter(gone.rows(scored["user_id"].cast(pa.string())) == len(gone))
            scored = others(Events.from_table(scored)).to_table().append_column("answer", answers)
        stays = np.append(gone.rows(self.users.ids) == len(gone), True)
        rows, events = torch.from_numpy(np.flatnonzero(stays)), stays[self.histories.owners().numpy()]
        return replace(
            self,
            users=Vocabulary(self.users.ids.filter(stays[:-1])),
            histories=self.histories.take(rows),
            user_counts=self.user_counts[rows],
            rater=self.rater and self.rater.of_users(rows, torch.from_numpy(events)),
            test=test or None,
            scored=scored if scored is not None and len(scored) else None,
        )

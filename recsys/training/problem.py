"""A job's non-test rows as tensors. From here on there are no ids."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recsys.compute import cluster
from recsys.compute.histories import Histories
from recsys.compute.rows import Rows, row_starts
from recsys.data.ids import Vocabulary
from recsys.data.side import SideTable
from recsys.errors import RecsysError
from recsys.limits import free_memory, usable_cores
from recsys.lists.feedback import Feedback
from recsys.rating.baseline import Baseline
from recsys.rating.solver.matrix import Matrices, SortedEvents
from recsys.training.job import Job

FEATURE_SCALE = 0.5  # brings side features to about the size of the rest of a profile


class Problem:
    """Every tensor with one value for each event follows the order of `histories`: by user, oldest first.

    There is a history for each row of the user table that this process holds, and `users` count from the
    first of those. `targets` are standardised ratings, and NaN where `rated` is false. `distinct` masks one
    event of each pair. `training` is a mask, and `validation` lists the other events. `size` and
    `rating_count` count over all processes. `free_memory` is what the device had before any fit.
    """

    def __init__(self, job: Job) -> None:
        known, device = job.known, find_device(job.config.device)
        torch.set_num_threads(min(torch.get_num_threads(), usable_cores()))
        self.scale, self.own_users, self.device = job.scale, job.own_users, device
        self.free_memory = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else free_memory()
        on_cpu = _histories(job)
        self.histories = Histories(*(column.to(device) for column in (on_cpu.starts, *on_cpu.columns)))
        met = Feedback(kinds=job.kinds).encounters
        distinct = on_cpu.one_for_each_pair(met(on_cpu)) if job.scale else np.zeros(0, bool)
        self.distinct = torch.from_numpy(distinct).to(device)
        self.users, self.items = self.histories.owners(), self.histories.items
        ratings = self.histories.ratings
        self.rated = ~ratings.isnan()
        self.targets = ratings if job.scale is None else job.scale.standardise(ratings)
        self.validation = torch.tensor(job.validation, device=device)
        self.training = torch.ones_like(self.rated).index_fill_(0, self.validation, False)
        self.user_features = _features(job.dataset.users, known.users).to(device)
        self.item_features = _features(job.dataset.items, known.items).to(device)
        self.size, self.rating_count = cluster.count(len(known)), cluster.count(int(self.rated.sum()))

    @cached_property
    def sorted(self) -> SortedEvents:
        events = Rows(self.histories.starts, self.items, self.targets)
        return SortedEvents(events, self.users, len(self.item_features))

    @property
    def rated_validation(self) -> Tensor:
        """The positions of the validation events that have a rating."""
        return self.validation[self.rated[self.validation]]

    def matrices(self, keep: Tensor) -> Matrices:
        """The events under a mask, and the rated ones among them."""
        seen, all_rated = self.sorted.where(keep & self.distinct), self.rating_count == self.size
        return Matrices(seen, seen if all_rated else self.sorted.where(keep & self.rated))

    @cached_property
    def baseline(self) -> Baseline:
        """Fitted on the training rows alone."""
        return Baseline.fit(self.sorted.where(self.training & self.rated))

    # Under torchrun, training reaches the other processes through these. Every process must make each call.

    def total(self, local: Tensor) -> Tensor:
        """The sum of a tensor over all processes. It may overwrite its argument."""
        return cluster.total(local)

    def count(self, local: int) -> int:
        return cluster.count(local)

    def gathered(self, local: Tensor) -> Tensor:
        """On the first process, the whole of a table by user or by event. The others keep their own rows."""
        return cluster.gathered(local)

    def all_histories(self) -> Histories:
        """Every user's history on the first process. The others keep their own."""
        lengths, *columns = map(self.gathered, (self.histories.lengths, *self.histories.columns))
        return Histories(row_starts(lengths), *columns)


def _histories(job: Job) -> Histories:
    """They share the memory of `job.known`."""
    known, own = job.known, job.own_users
    columns = Feedback(kinds=job.kinds).columns(
        known if job.config.time else replace(known, times=None), known.item_rows
    )
    lengths = torch.from_numpy(known.user_rows).bincount(minlength=own.stop)[own.start :]
    return Histories(row_starts(lengths), *map(torch.from_numpy, columns))


def find_device(name: str) -> torch.device:
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise RecsysError(f"there is no device {name}: torch sees {torch.cuda.device_count()} GPUs")
    return device


def _features(table: SideTable | None, ids: Vocabulary) -> Tensor:
    """Centred side features [ids + 1, features]. An id that the table lacks gets the average, zero."""
    if table is None:
        return torch.zeros(len(ids) + 1, 0)
    centred = np.pad(FEATURE_SCALE * (table.features - table.features.mean(0)), ((0, 1), (0, 0)))
    return torch.from_numpy(centred[np.append(table.ids.rows(ids.ids), len(table))]).float()

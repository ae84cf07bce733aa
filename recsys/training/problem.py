"""A job's non-test rows as tensors. From here on there are no ids."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from recsys.data.ids import Vocabulary
from recsys.data.side import SideTable
from recsys.errors import RecsysError
from recsys.model import cluster
from recsys.model.baseline import Baseline
from recsys.model.solver.matrix import Matrix, SortedRatings
from recsys.training.job import Job
from recsys.training.task import Examples

FEATURE_SCALE = 0.5


class Problem:
    """Targets are standardised. `users` count from the first user that this process holds."""

    def __init__(self, job: Job) -> None:
        known, device = job.known, _device(job.config.device)
        self.scale, self.own_users, self.device = job.scale, job.own_users, device
        self.users = torch.tensor(known.user_rows, device=device).sub_(job.own_users.start)
        self.items = torch.tensor(known.item_rows, device=device)
        self.ratings = torch.tensor(known.ratings, device=device)
        self.targets = job.scale.standardise(self.ratings)
        self.validation = torch.tensor(job.validation, device=device)
        self.training = torch.ones_like(self.targets, dtype=torch.bool).index_fill_(0, self.validation, False)
        self.user_features = _features(job.dataset.users, known.users).to(device)
        self.item_features = _features(job.dataset.items, known.items).to(device)
        self.size = cluster.count(len(known))

    @cached_property
    def sorted(self) -> SortedRatings:
        shape = len(self.own_users), len(self.item_features)
        return SortedRatings(self.users, self.items, self.targets, shape)

    @cached_property
    def training_matrix(self) -> Matrix:
        return self.sorted.where(self.training)

    @cached_property
    def baseline(self) -> Baseline:
        """Fitted on the training rows alone."""
        return Baseline.fit(self.training_matrix)

    def examples(self, index: Tensor) -> Examples:
        users, items, targets = (
            part.index_select(0, index) for part in (self.users, self.items, self.targets)
        )
        return Examples(users, items, torch.zeros_like(targets), targets)


def _device(name: str) -> torch.device:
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

"""Audience factors: how each kind of user rates an item, beyond what the solved factors explain.

Where users come in many small groups, such as the classes of a school, each group can have its own opinion of
each item. That is many weak factors, which the sweeps prune. Here the user's side of them is fixed, as the
direction of their profile, and the item's side is a ridge regression of its residuals on those directions.
"""

from typing import NamedTuple

from torch import Tensor
from torch.nn import functional as F

from recsys.model.solver.algebra import conjugate_gradients
from recsys.model.solver.posterior import residuals
from recsys.model.solver.sweeps import Solution, Solver

MOST_FACTORS = 64  # bounds what they add to the tables' memory
PENALTY = 16.0  # ratings' worth of belief that a kind of user rates an item like everyone else
STEPS = 3  # of conjugate gradients; more gain next to nothing


def directions(profiles: Tensor, factors: int) -> Tensor:
    """The users' audience factors [users, factors]."""
    return F.normalize(profiles[:, :factors])


class Audience(NamedTuple):
    users: Tensor  # [users, factors]
    items: Tensor  # [items, factors]

    @classmethod
    def of(cls, solver: Solver, solution: Solution) -> "Audience":
        rank, ratings = len(solver.users.normaliser.centre) - 1, solver.items.ratings
        users = directions(solver.users.values, min(rank, MOST_FACTORS))
        target = ratings.sum(users, residuals(ratings, solution.items.posterior, solution.users.posterior))

        def times_matrix(items: Tensor) -> Tensor:
            return ratings.sum(users, ratings.dots(items, users)) + PENALTY * items

        return cls(users, conjugate_gradients(times_matrix, target, 1.0, STEPS))

"""Factors that are added to the solved ones, after the sweeps."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.compute.rows import Rows
from recsys.rating.solver.algebra import conjugate_gradients
from recsys.rating.solver.posterior import Posterior, residuals
from recsys.rating.solver.profiles import Normaliser
from recsys.rating.solver.sweeps import Solution, Solver

MOST_AUDIENCE_FACTORS = 64  # bounds what they add to the tables' memory
AUDIENCE_PENALTY = 16.0  # ratings' worth of belief that a kind of user rates an item like everyone else
AUDIENCE_STEPS = 3  # of conjugate gradients; more gain next to nothing
FALLBACK_SHARE = 0.5  # new items would do best with nearly 1, but obscure ones lose from more than this
MEAN_DAMPING = 5  # ratings' worth of belief that a user's mean rating is everyone's


class Factors(NamedTuple):
    users: Tensor  # [users, factors]
    items: Tensor  # [items, factors]


def audience_factors(solver: Solver, solution: Solution) -> Factors:
    """How each kind of user rates an item, beyond what the solved factors explain.

    Where users come in many small groups, such as the classes of a school, each group can have its own
    opinion of each item. That is many weak factors, which the sweeps prune. Here the user's side of them is
    fixed, and the item's side is a ridge regression of its residuals on that.
    """
    users, ratings = user_audience(solver.users.values, solver.users.normaliser), solver.items.ratings
    target = ratings.sum(users, residuals(ratings, solution.items.posterior, solution.users.posterior))

    def times_matrix(items: Tensor) -> Tensor:
        return ratings.sum(users, ratings.dots(items, users)) + AUDIENCE_PENALTY * items

    return Factors(users, conjugate_gradients(times_matrix, target, 1.0, AUDIENCE_STEPS))


def user_audience(profiles: Tensor, normaliser: Normaliser) -> Tensor:
    """The direction [users, factors] of each profile. Small groups lie along weak singular vectors too."""
    scale = normaliser.scale[:-1][:MOST_AUDIENCE_FACTORS]
    return F.normalize(profiles[:, : len(scale)] / scale)


def item_fallback(ratings: Rows) -> Tensor:
    """The items' side [items, 1] of the factor that draws a rating of an unrated item to the user's mean."""
    return FALLBACK_SHARE * (ratings.counts == 0)


def user_fallback(ratings: Rows, users: Posterior, rated_items: Posterior, unknown_item: Tensor) -> Tensor:
    """The users' side [users, 1]: their damped mean rating, less their dot product with `unknown_item`.

    No one item stands for all that are unrated: people come across those that are like what they have seen.
    """
    means = ratings.sum(torch.ones_like(rated_items.trust), ratings.values) / (ratings.counts + MEAN_DAMPING)
    dots = users.mean[:, :1] + unknown_item[0] + users.mean[:, 1:] @ unknown_item[1:, None]
    return means - dots

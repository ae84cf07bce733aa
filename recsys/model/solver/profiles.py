"""Profiles: what can be told about a user or an item from who rated what, before any rating's value."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from recsys.model.rows import Rows
from recsys.model.solver.algebra import eigen, singular_vectors
from recsys.model.solver.matrix import Matrix

WEIGHT_POWER = 0.3
LENGTH_POWER = 0.4
ACTIVITY_SCALE = 0.7
USER_DAMPING = 10.0  # ratings, below which a user's profile says little
ITEM_DAMPING = 1e-6  # only enough to zero an unrated item's profile


def weights(rows: Rows) -> Tensor:
    """Discounts busy users and popular items, which would otherwise take over the leading directions."""
    return (rows.counts + 3) ** -WEIGHT_POWER


@dataclass(frozen=True)
class Spectrum:
    """The leading singular vectors [items, rank] and values of the weighted 0/1 matrix."""

    vectors: Tensor
    values: Tensor

    @classmethod
    def of(cls, matrix: Matrix, rank: int, steps: int) -> "Spectrum":
        vectors, values = singular_vectors(matrix, weights, rank, steps, of_values=False)
        real = values > 1e-3 * values[0]  # the rest is rounding error
        return cls(vectors[:, real], values[real])


@dataclass(frozen=True)
class Normaliser:
    """Turns sums over a row's ratings into a centred profile, the same way for a table row and a newcomer."""

    centre: Tensor
    scale: Tensor
    damping: Tensor

    def profiles(self, sums: Tensor, counts: Tensor, features: Tensor) -> Tensor:
        """A row with few events stays close to the average, and one with none has only its features."""
        centred = _raw(sums, counts).sub_(self.centre).mul_(self.scale)
        return torch.cat([centred.mul_(counts / (counts + self.damping)), features], 1)


@dataclass(frozen=True)
class Profiles:
    """One side's profiles [rows, width], and the ratings that a prior is fitted to on top of them."""

    rows: Rows
    values: Tensor
    normaliser: Normaliser

    @classmethod
    def of(cls, rows: Rows, ratings: Rows, sums: Tensor, features: Tensor, damping: float) -> "Profiles":
        raw, rated = _raw(sums, rows.counts), (rows.counts > 0).float()
        share = rated.T / rows.over_rows(rated.sum()).clamp(min=1)
        centre = rows.over_rows(share @ raw)[0]
        variance = rows.over_rows(share @ raw.sub_(centre).square_())[0]
        del raw
        # The floors keep a constant column, as in a complete matrix, from being blown up into noise.
        taste = (variance[:-1].sum() + 1e-4 * centre[:-1].square().sum() + 1e-12).rsqrt()
        activity = ACTIVITY_SCALE * (variance[-1:] + 0.01).rsqrt()
        scale = torch.cat([taste.expand(len(centre) - 1), activity])
        normaliser = Normaliser(centre, scale, sums.new_tensor(damping))
        return cls(ratings, normaliser.profiles(sums, rows.counts, features), normaliser)

    @cached_property
    def principal(self) -> tuple[Tensor, Tensor]:
        """Eigenvalues and eigenvectors of the rated rows' Gram matrix."""
        rated = self.values * (self.rows.counts > 0)
        return eigen(self.rows.over_rows(rated.T @ self.values))

    @cached_property
    def leverage(self) -> Tensor:
        """Each rated row's share [1, rows] of the profiles' sum of squares."""
        squares: Tensor = self.values.norm(dim=1).square() * (self.rows.counts[:, 0] > 0)
        return squares[None] / (self.rows.over_rows(squares.sum()) + 1e-12)


def both_profiles(
    seen: Matrix, rated: Matrix, spectrum: Spectrum, features: tuple[Tensor, Tensor]
) -> tuple[Profiles, Profiles]:
    """The users' and the items' profiles, projected on the same singular directions."""
    user_sums = seen.users.sum(user_basis(seen.items, spectrum))
    item_sums = seen.items.sum(user_sums * weights(seen.users).square()) / spectrum.values
    users = Profiles.of(seen.users, rated.users, user_sums, features[0], USER_DAMPING)
    items = Profiles.of(seen.items, rated.items, item_sums, features[1], ITEM_DAMPING)

    # Most items are obscure, but most questions are about the others. An item without events is therefore
    # given the profile of the item behind a typical rating, and keeps its own features.
    from_events, counts = items.values[:, : item_sums.shape[1] + 1], rated.items.counts
    from_events[seen.items.counts[:, 0] == 0] = counts.T @ from_events / counts.sum().clamp(min=1)
    return users, items


def user_basis(items: Rows, spectrum: Spectrum) -> Tensor:
    """What each item adds to the profile of a user who rated it."""
    return spectrum.vectors * weights(items)


def _raw(sums: Tensor, counts: Tensor) -> Tensor:
    return torch.cat([sums * counts.clamp(min=1) ** -LENGTH_POWER, counts.log1p()], 1)

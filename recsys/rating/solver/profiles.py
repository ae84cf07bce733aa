"""Profiles: what can be told about a user or an item from who saw what, before any rating's value."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.compute.rows import Rows
from recsys.rating.solver.algebra import eigen, singular_vectors
from recsys.rating.solver.matrix import Matrices, Matrix

POWER_STEPS = 2  # of the search for singular vectors; a regression needs their span, not their exact order
WEIGHT_POWER, WEIGHT_DAMPING = 0.3, 3  # see `weights`
LENGTH_POWER = 0.4  # a sum over n events is divided by n to this power, as random terms add up to about √n
ACTIVITY_SIZE = 0.7  # the deviation of the activity column, where all the others together have 1
USER_DAMPING = 10.0  # events, below which a user's profile says little
ITEM_DAMPING = 1e-6  # only enough to zero the profile of an item without events
NEW_ITEM_SHARE = 0.01  # of the questions in service, taken to be about an item that is new since training
# These keep a constant column, as in a complete matrix, from being blown up into noise.
LEAST_SINGULAR_SHARE, LEAST_VARIANCE_SHARE, LEAST_ACTIVITY_VARIANCE = 1e-3, 1e-4, 0.01


def weights(rows: Rows) -> Tensor:
    """Low [rows, 1] for busy users and popular items, which would take over the leading directions."""
    return (rows.counts + WEIGHT_DAMPING) ** -WEIGHT_POWER


@dataclass(frozen=True)
class Spectrum:
    """The leading singular vectors [items, rank] and values [rank] of the weighted 0/1 matrix."""

    vectors: Tensor
    values: Tensor

    @classmethod
    def of(cls, seen: Matrix, rank: int, steps: int = POWER_STEPS) -> "Spectrum":
        both_weights = weights(seen.users), weights(seen.items)
        vectors, values = singular_vectors(seen, both_weights, rank, steps, of_values=False)
        real = values > LEAST_SINGULAR_SHARE * values[0]
        # Weak directions are mostly noise, and which of them the search finds depends on the seed.
        return cls(vectors[:, real], values[real])

    def basis(self, items: Rows) -> Tensor:
        """What each item adds to the profile of a user who saw it [items, rank]."""
        return self.vectors * weights(items)


@dataclass(frozen=True)
class Normaliser:
    """Turns sums over a row's events into a centred profile, the same way for a table row and a newcomer."""

    centre: Tensor  # [rank + 1]
    scale: Tensor  # [rank + 1]
    damping: Tensor  # []

    @classmethod
    def of(cls, seen: Rows, sums: Tensor, spectrum: Spectrum, damping: float) -> "Normaliser":
        """Each direction is scaled by its singular value, as the weak ones are mostly noise."""
        raw, present = _raw(sums, seen.counts), (seen.counts > 0).float()
        shares = present.T / seen.over_rows(present.sum()).clamp(min=1)
        centre = seen.over_rows(shares @ raw)[0]
        variance = seen.over_rows(shares @ raw.sub_(centre).square_())[0]
        emphasis = spectrum.values / spectrum.values[0]
        squares = (variance + LEAST_VARIANCE_SHARE * centre.square())[:-1]
        taste = emphasis * (squares @ emphasis.square() + 1e-12).rsqrt()
        activity = ACTIVITY_SIZE * (variance[-1:] + LEAST_ACTIVITY_VARIANCE).rsqrt()
        return cls(centre, torch.cat([taste, activity]), sums.new_tensor(damping))

    def profiles(self, sums: Tensor, counts: Tensor, features: Tensor) -> Tensor:
        """Profiles [rows, rank + 1 + features]: the singular directions, the activity and the side features.

        A row with few events stays close to the average, and one with none has only its features.
        """
        from_events = _raw(sums, counts).sub_(self.centre).mul_(self.scale)
        from_events.mul_(counts / (counts + self.damping))
        return torch.cat([from_events, features], 1) if features.shape[1] else from_events


@dataclass(frozen=True)
class Profiles:
    """One side's profiles [rows, width], and the ratings that its rows are solved from."""

    values: Tensor
    normaliser: Normaliser
    ratings: Rows

    @cached_property
    def principal(self) -> tuple[Tensor, Tensor]:
        """Eigenvalues [width] and eigenvectors [width, width] of the rated rows' Gram matrix."""
        rated = self.values[self.ratings.counts[:, 0] > 0]
        return eigen(self.ratings.over_rows(rated.T @ rated))

    @cached_property
    def leverage(self) -> Tensor:
        """Each rated row's share [1, rows] of the profiles' sum of squares."""
        squares: Tensor = self.values.norm(dim=1).square() * (self.ratings.counts[:, 0] > 0)
        return squares[None] / (self.ratings.over_rows(squares.sum()) + 1e-12)


def both_profiles(
    matrices: Matrices, spectrum: Spectrum, user_features: Tensor, item_features: Tensor
) -> tuple[Profiles, Profiles]:
    """The users' and the items' profiles, projected on the same singular directions."""
    seen, rated = matrices
    user_sums = seen.users.sum(spectrum.basis(seen.items))
    item_sums = seen.items.sum(user_sums * weights(seen.users).square()) / spectrum.values

    def profiles(events: Rows, ratings: Rows, sums: Tensor, features: Tensor, damping: float) -> Profiles:
        normaliser = Normaliser.of(events, sums, spectrum, damping)
        return Profiles(normaliser.profiles(sums, events.counts, features), normaliser, ratings)

    users = profiles(seen.users, rated.users, user_sums, user_features, USER_DAMPING)
    items = profiles(seen.items, rated.items, item_sums, item_features, ITEM_DAMPING)

    # An item without events is either obscure, like the average item, or new, like the item behind a typical
    # rating. The share of ratings that are their item's only one tells how often an obscure one turns up.
    from_events, counts = items.values[:, : len(items.normaliser.centre)], rated.items.counts
    ratings = counts.sum().clamp(min=1)
    chance_of_new = NEW_ITEM_SHARE / (NEW_ITEM_SHARE + (counts == 1).sum() / ratings)
    from_events[seen.items.counts[:, 0] == 0] = chance_of_new * counts.T @ from_events / ratings
    return users, items


def _raw(sums: Tensor, counts: Tensor) -> Tensor:
    """The sums [rows, rank], evened out for their number of terms, and the log of that number."""
    raw = F.pad(sums, (0, 1)).mul_(counts.clamp(min=1) ** -LENGTH_POWER)
    raw[:, -1:] = counts.log1p()
    return raw

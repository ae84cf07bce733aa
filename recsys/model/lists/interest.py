"""Interest: how likely a user is to come across an item at all, whatever they would make of it."""

from dataclasses import dataclass

from torch import Tensor

from recsys.model.rows import Rows
from recsys.model.solver.matrix import Matrix
from recsys.model.solver.profiles import Spectrum, weights

POWER_STEPS = 6  # ranking needs converged vectors, far more than profiles do
HALVED_AT = 20  # the singular direction that keeps half of its weight
POPULARITY_POWER = 0.2
LIKING_WEIGHT = 0.15


@dataclass(frozen=True)
class Interest:
    """A user's ratings are projected on the leading singular vectors of who rated what, and back."""

    encoder: Tensor
    decoder: Tensor
    popularity: Tensor

    @classmethod
    def fit(cls, matrix: Matrix, rank: int) -> "Interest":
        spectrum, counts = Spectrum.of(matrix, rank, POWER_STEPS), matrix.items.counts
        squares, item_weights = spectrum.values.square(), weights(matrix.items)
        shrink = squares / (squares + squares[min(HALVED_AT, len(squares) - 1)])
        decoder = spectrum.vectors * (counts + 3) ** POPULARITY_POWER
        return cls(
            spectrum.vectors * item_weights * shrink, decoder, (counts[:, 0] + 0.1) / counts.sum() / 10
        )

    def scores(self, ratings: Rows) -> Tensor:
        """Positive scores [users, items] from standardised ratings. With none, they follow popularity."""
        taste = ratings.sum(self.encoder, (1 + LIKING_WEIGHT * ratings.values).clamp_(min=0))
        return (taste @ self.decoder.T).clamp_(min=0).add_(self.popularity)

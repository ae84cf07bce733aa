"""Interest: how likely a user is to come across an item at all, whatever they would make of it."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F

from recsys.model.matrix import Matrix, Rows
from recsys.model.profiles import Spectrum, weights


@dataclass(frozen=True)
class Interest:
    """A user's ratings are projected on the leading singular vectors of who rated what, and back."""

    encoder: Tensor
    decoder: Tensor
    popularity: Tensor

    @classmethod
    def fit(cls, matrix: Matrix, spectrum: Spectrum) -> "Interest":
        squares = spectrum.values.square()
        shrink = squares / (squares + squares[min(10, len(squares) - 1)])
        counts, item_weights = matrix.items.counts, weights(matrix.items)
        popularity = (counts[:, 0] + 0.1) / counts.sum()
        return cls(spectrum.vectors * item_weights * shrink, spectrum.vectors / item_weights, popularity)

    def scores(self, ratings: Rows) -> Tensor:
        """Positive scores [users, items]. With no ratings they are each item's popularity."""
        return (ratings.sum(self.encoder) @ self.decoder.T).clamp_(min=0).add_(self.popularity)

    def similarity(self, item: int, factors: Tensor) -> Tensor:
        """Every item's similarity to one, from -1 to 1."""
        return F.cosine_similarity(self.encoder, self.encoder[item][None])

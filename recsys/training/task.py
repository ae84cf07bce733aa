"""Rating prediction as a task for the training loop."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from recsys.metrics import ENOUGH_VALIDATION, Scores
from recsys.model import cluster
from recsys.model.fitted import PAIRS_PER_PASS
from recsys.model.network import RatingNetwork
from recsys.model.scale import Scale, interpolate

POINT_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": F.mse_loss,
    "mae": F.l1_loss,
    "huber": F.huber_loss,
}
TRAINING_SAMPLE = 20_000  # enough to draw the training curve


class Examples(NamedTuple):
    """The network's inputs, and standardised ratings."""

    users: Tensor
    items: Tensor
    local: Tensor
    targets: Tensor

    def take(self, index: Tensor) -> "Examples":
        return Examples(*(part.index_select(0, index) for part in self))


def scores(predicted: Tensor, targets: Tensor, scale: Scale) -> Scores | None:
    """Of standardised predictions, over all processes. None where there are no rows."""
    errors = scale.restore(predicted) - (targets.double() * scale.deviation + scale.mean)
    sums = torch.stack([errors.new_tensor(len(errors)), errors.square().sum(), errors.abs().sum()])
    count, squared, absolute = cluster.total(sums).tolist()
    return Scores.from_sums(int(count), squared, absolute) if count else None


class RatingTask:
    def __init__(self, train: Examples, validation: Examples, scale: Scale, loss: str) -> None:
        self.train, self.validation, self.scale, self.terms = train, validation, scale, loss.split("+")
        every = len(train.targets) // TRAINING_SAMPLE + 1
        self.sample = Examples(*(part[::every] for part in train))
        levels = scale.standard_levels().to(train.targets)
        self.level_numbers = torch.arange(len(levels)).to(levels)[:, None]
        self.positions = interpolate(levels, self.level_numbers, train.targets)[:, 0]

    def __len__(self) -> int:
        return len(self.train.targets)

    def loss(self, network: RatingNetwork, examples: Tensor) -> Tensor:
        *inputs, targets = self.train.take(examples)
        log_probabilities = network(*inputs).logits.log_softmax(0)
        loss = targets.new_zeros(())
        for term in self.terms:
            if term in POINT_LOSSES:
                loss = loss + POINT_LOSSES[term](network.head.levels @ log_probabilities.exp(), targets)
            else:  # a rating between two levels is split between them
                labels = (1 - (self.positions[examples] - self.level_numbers).abs_()).clamp_(min=0)
                loss = loss + (labels.div_(-len(targets)) * log_probabilities).sum()
        return loss

    def errors(self, network: RatingNetwork) -> tuple[float, float | None]:
        train, validation = self.scores(network)
        return train.mse if train else 0.0, validation.mse if validation else None

    def scores(self, network: RatingNetwork) -> tuple[Scores | None, Scores | None]:
        """On a sample of the training examples, and on the validation rows."""
        train, validation = (
            scores(_predict(network, examples)[1], examples.targets, self.scale)
            for examples in (self.sample, self.validation)
        )
        return train, validation

    def best_blend(self, network: RatingNetwork) -> float:
        """The MLP's share, from 0 to 1, in the mix with the dot product that is best on validation."""
        if cluster.count(len(self.validation.targets)) < ENOUGH_VALIDATION:
            return 0.0
        dot, rating = _predict(network, self.validation)
        step, error = rating - dot, self.validation.targets - dot
        agreement, size = cluster.total(torch.stack([step @ error, step @ step])).tolist()
        return min(max(agreement / size, 0.0), 1.0) if size else 0.0


@torch.no_grad()
def _predict(network: RatingNetwork, examples: Examples) -> tuple[Tensor, Tensor]:
    """The dot product, held inside the scale, and the predicted rating."""
    head, dots, ratings = network.head, [], []
    for inputs in zip(*(part.split(PAIRS_PER_PASS) for part in examples[:3]), strict=True):
        output = network(*inputs)
        dots.append(output.dot.clamp(head.levels[0], head.levels[-1]))
        ratings.append(head.levels @ head.probabilities(output))
    return torch.cat(dots), torch.cat(ratings)

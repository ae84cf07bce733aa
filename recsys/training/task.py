"""Rating prediction as a task for the training loop."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from recsys.metrics import ENOUGH_VALIDATION, Scores
from recsys.rating.network import Head, Output
from recsys.rating.rater import PAIRS_PER_PASS
from recsys.rating.scale import interpolate
from recsys.training.problem import Problem

POINT_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "mse": F.mse_loss,
    "mae": F.l1_loss,
    "huber": F.huber_loss,
}
TRAINING_SAMPLE = 10_000  # enough to draw the training curve
USUAL_BLEND, USUAL_MOOD_BLEND = 0.75, 1.0
BLEND_BELIEF = 4.0  # as a sum of squared changes: that of about 300 validation rows


class Examples(NamedTuple):
    """What the network is given, and standardised ratings. Without times, `moods` has no columns."""

    inputs: Tensor
    moods: Tensor
    targets: Tensor

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    def take(self, index: Tensor) -> "Examples":
        return Examples(*(part.index_select(0, index) for part in self))

    def emptied(self) -> "Examples":
        """No examples, with the same columns."""
        return Examples(*(part[:0] for part in self))

    def through(self, network: nn.Module) -> Output:
        output: Output = network(self.inputs, self.moods if self.moods.shape[1] else None)
        return output

    def passes(self) -> Iterator["Examples"]:
        return map(Examples, *(part.split(PAIRS_PER_PASS) for part in self))


def scores(predicted: Tensor, targets: Tensor, problem: Problem) -> Scores | None:
    """Of standardised predictions, over all processes. None where there are no rows."""
    errors = _errors(predicted, targets, problem)
    sums = torch.stack([errors.new_tensor(len(errors)), errors.square().sum(), errors.abs().sum()])
    count, squared, absolute = problem.total(sums).tolist()
    return Scores.from_sums(int(count), squared, absolute) if count else None


def _errors(predicted: Tensor, targets: Tensor, problem: Problem) -> Tensor:
    scale = problem.scale
    assert scale is not None
    return scale.restore(predicted) - (targets.double() * scale.deviation + scale.mean)


def head_of(network: nn.Module) -> Head:
    """With solved tables the head is trained alone. With learned ones it is a part of the network."""
    return next(module for module in network.modules() if isinstance(module, Head))


class RatingTask:
    def __init__(self, train: Examples, validation: Examples, problem: Problem, loss: str) -> None:
        assert problem.scale is not None
        self.train, self.validation, self.problem = train, validation, problem
        self.terms = loss.split("+")
        every = len(train.targets) // TRAINING_SAMPLE + 1
        self.sample = Examples(*(part[::every] for part in train))
        self.levels = problem.scale.standard_levels().to(train.targets)
        self.level_numbers = torch.arange(len(self.levels)).to(self.levels)[:, None]
        self.positions = interpolate(self.levels, self.level_numbers, train.targets)[:, 0]

    def __len__(self) -> int:
        return len(self.train.targets)

    def labels(self, examples: Tensor) -> Tensor:
        """The wanted distribution [levels, examples]. A rating between two levels is split between them."""
        return (1 - (self.positions[examples] - self.level_numbers).abs()).clamp(min=0)

    def loss(self, network: nn.Module, examples: Tensor) -> Tensor:
        """With times it covers the answers with and without the mood, as both are asked for in service."""
        batch = self.train.take(examples)
        _, timeless, timely = batch.through(network)
        logits = timeless[None] if timely is None else torch.stack([timeless, timely])
        log_probabilities = logits.log_softmax(1)
        loss = logits.new_zeros(())
        for term in self.terms:
            if term in POINT_LOSSES:
                means = (self.levels[:, None] * log_probabilities.exp()).sum(1)
                loss = loss + POINT_LOSSES[term](means, batch.targets.expand_as(means))
            else:
                loss = loss - (self.labels(examples) * log_probabilities).sum(1).mean()
        return loss

    def errors(self, network: nn.Module) -> tuple[float, float | None]:
        train, validation = self.scores(network)
        return train.mse if train else 0.0, validation.mse if validation else None

    @torch.no_grad()
    def scores(self, network: nn.Module) -> tuple[Scores | None, Scores | None]:
        """On a sample of the training examples, and on the validation rows."""

        def score(examples: Examples) -> Scores | None:
            return scores(self._predicted(network, examples), examples.targets, self.problem)

        return score(self.sample), score(self.validation)

    @torch.no_grad()
    def squared_errors(self, network: nn.Module) -> Tensor:
        """Of each of this process's validation rows."""
        predicted = self._predicted(network, self.validation)
        return _errors(predicted, self.validation.targets, self.problem).square()

    def _predicted(self, network: nn.Module, examples: Examples) -> Tensor:
        passes = [head_of(network).probabilities(part.through(network)) for part in examples.passes()]
        return self.levels @ torch.cat(passes, 1)

    @torch.no_grad()
    def best_blends(self, head: Head, *, stale_moods: bool) -> tuple[float, float]:
        """The share, from 0 to 1, of the first MLP's change and of the mood's that is best on validation."""
        if self.problem.count(len(self.validation.targets)) < ENOUGH_VALIDATION:
            return 0.0, 0.0
        passes = [head.unblended(part.through(head))[1:] for part in self.validation.passes()]
        dot, timeless, timely = map(torch.cat, zip(*passes, strict=True))
        # Under a time split most of the rows can be a few strangers', whose errors all lean one way.
        change = (timeless - dot) * head.knows_both(self.validation.inputs)
        blend = self._best_share(change, self.validation.targets - dot, USUAL_BLEND)
        if stale_moods:  # the latest rows do not see each other, so they cannot judge the mood of a service
            return blend, USUAL_MOOD_BLEND
        errors = self.validation.targets - dot.lerp(timeless, blend)
        return blend, self._best_share(timely - timeless, errors, USUAL_MOOD_BLEND)

    def _best_share(self, changes: Tensor, errors: Tensor, usual: float) -> float:
        """How much of each change removes the most error. With little evidence, it is the usual share."""
        agreement, size = self.problem.total(torch.stack([changes @ errors, changes @ changes])).tolist()
        return min(max(float(agreement + usual * BLEND_BELIEF) / float(size + BLEND_BELIEF), 0.0), 1.0)

"""The network: a user and an item embedding feed an MLP, which gives a probability for each rating level."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from recsys.config import Config
from recsys.model.mlp import GaussianNoise, mlp
from recsys.model.scale import Scale, interpolate

VISIBLE_FACTORS = 8
CURVES = 64


class Output(NamedTuple):
    """In standardised units. Levels come first, as [levels, batch], where softmax is many times faster."""

    dot: Tensor
    logits: Tensor


def habit_columns(scale: Scale, config: Config) -> int:
    """Solved rows begin with a rating histogram, sparsity and trust. In learned rows they would leak."""
    return len(scale.levels) + 2 if config.embeddings == "solved" else 0


class Head(nn.Module):
    """Turns two embedding rows, each [habits, bias, factors], into a distribution around their product."""

    levels: Tensor
    variance: Tensor
    blend: Tensor
    curves: Tensor
    curve_means: Tensor

    def __init__(self, width: int, scale: Scale, config: Config) -> None:
        super().__init__()
        self.habits = habit_columns(scale, config)
        # Solved factors are sorted by strength, and the MLP gains nothing from the weak ones.
        self.visible = min(width, self.habits + 1 + VISIBLE_FACTORS) if self.habits else width
        self.inputs = 3 * self.visible - self.habits + 1
        # Learned rows get their noise at the lookup, where it reaches the dot product as well.
        self.noise = GaussianNoise(config.noise if self.habits else 0.0)
        self.mlp = mlp(self.inputs, len(scale.levels) + 1, config)
        for parameter in self.mlp[-1].parameters():
            nn.init.zeros_(parameter)  # so that training starts from the dot product
        self.gains = nn.Parameter(torch.ones(3))
        self.register_buffer("levels", scale.standard_levels())
        self.calibrate(variance=0.7, blend=1.0)

    def forward(self, users: Tensor, items: Tensor, local: Tensor) -> Output:
        """`local` is how the user's ratings of the item's neighbours differ from their dot products."""
        bias = self.habits
        product = users[:, bias + 1 :] * items[:, bias + 1 :]
        dot = users[:, bias] + items[:, bias] + product.sum(1)
        visible = users[:, : self.visible], items[:, : self.visible], product[:, : self.visible - bias - 1]
        inputs = torch.cat([*visible, dot[:, None], 4 * local[:, None]], 1)
        shift, adjustments = self.mlp(self.noise(inputs)).T.contiguous().split([1, len(self.levels)])

        sharpness, locality, habit = self.gains
        distances = (self.levels[:, None] - (shift + dot + locality * local)).square()
        logits = adjustments - distances * (sharpness / (2.2 * self.variance))
        if self.habits:
            logits = logits + habit * users[:, : len(self.levels)].T
        return Output(dot, logits)

    def calibrate(self, variance: float, blend: float) -> None:
        """Sets the dot product's error variance, and the MLP's share in a prediction."""
        margin = 4 * variance**0.5
        centres = torch.linspace(float(self.levels[0]) - margin, float(self.levels[-1]) + margin, CURVES)
        bells = ((self.levels - centres.to(self.levels)[:, None]).square() / (-2 * variance)).softmax(1)
        certain = torch.eye(len(self.levels)).to(bells)
        curves = torch.cat([certain[:1], bells, certain[-1:]])
        self.register_buffer("curves", curves)
        self.register_buffer("curve_means", (curves @ self.levels).cummax(0).values)
        self.register_buffer("variance", self.levels.new_tensor(variance))
        self.register_buffer("blend", self.levels.new_tensor(blend))

    def probabilities(self, output: Output) -> Tensor:
        """The MLP's distribution [levels, batch], mixed with a bell curve whose mean is the dot product."""
        probabilities = output.logits.softmax(0)
        if self.blend == 1:
            return probabilities
        return probabilities.lerp_(interpolate(self.curve_means, self.curves, output.dot).T, 1 - self.blend)


class RatingNetwork(nn.Module):
    """The last row of each table stands for every id that the model has not seen."""

    def __init__(self, users: nn.Embedding, items: nn.Embedding, head: Head) -> None:
        super().__init__()
        self.users, self.items, self.head = users, items, head

    @classmethod
    def frozen(cls, users: Tensor, items: Tensor, head: Head) -> "RatingNetwork":
        """A network whose tables are given, and are not trained."""
        return cls(nn.Embedding.from_pretrained(users), nn.Embedding.from_pretrained(items), head)

    def forward(self, users: Tensor, items: Tensor, local: Tensor) -> Output:
        output: Output = self.head(self.users(users), self.items(items), local)
        return output

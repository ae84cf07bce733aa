"""The network: a user and an item embedding feed an MLP, which gives a probability for each rating level."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from recsys.config import Config
from recsys.model.layout import Layout
from recsys.model.mlp import GaussianNoise, mlp
from recsys.model.scale import Scale

VISIBLE_FACTORS = 8
LEVELS_PER_NUDGE = 6  # a nudge moves the mean by one level at most, so a finer scale takes several


class Output(NamedTuple):
    """In standardised units. Levels come first, as [levels, batch], where softmax is many times faster."""

    dot: Tensor
    logits: Tensor


def layout_of(scale: Scale, config: Config) -> Layout:
    return Layout(len(scale.levels) if config.embeddings == "solved" else 0)


class Head(nn.Module):
    """Turns two embedding rows, each [habits, bias, factors], into a distribution around their product.

    `variance` is that of the dot product's error, and `blend` is the MLP's share in a predicted rating.
    """

    levels: Tensor
    variance: Tensor
    blend: Tensor

    def __init__(self, width: int, scale: Scale, config: Config) -> None:
        super().__init__()
        self.layout = layout_of(scale, config)
        self.habits = self.layout.habits
        factors = width - self.habits - 1
        # Solved factors are sorted by strength, and the MLP gains nothing from the weak ones.
        self.visible = min(factors, VISIBLE_FACTORS) if self.habits else factors
        self.inputs = 2 * (self.habits + 1 + self.visible) + self.visible + 2
        # Learned rows get their noise at the lookup, where it reaches the dot product as well.
        self.noise = GaussianNoise(config.noise if self.habits else 0.0)
        self.mlp = mlp(self.inputs, len(scale.levels) + 1, config)
        for parameter in self.mlp[-1].parameters():
            nn.init.zeros_(parameter)  # so that training starts from the dot product
        self.gains = nn.Parameter(torch.ones(3))
        self.register_buffer("levels", scale.standard_levels())
        self.register_buffer("variance", torch.tensor(0.7))
        self.register_buffer("blend", torch.tensor(1.0))

    def forward(self, users: Tensor, items: Tensor, local: Tensor) -> Output:
        """`local` is how the user's ratings of the item's neighbours differ from their dot products."""
        layout = self.layout
        product = layout.factors(users) * layout.factors(items)
        dot = layout.bias(users) + layout.bias(items) + product.sum(1)
        visible = (
            layout.leading(users, self.visible),
            layout.leading(items, self.visible),
            product[:, : self.visible],
        )
        inputs = torch.cat([*visible, dot[:, None], 4 * local[:, None]], 1)
        shift, adjustments = self.mlp(self.noise(inputs)).T.contiguous().split([1, len(self.levels)])

        sharpness, locality, habit = self.gains
        distances = (self.levels[:, None] - (shift + dot + locality * local)).square()
        logits = adjustments - distances * (sharpness / (2.2 * self.variance))
        if self.habits:
            logits = logits + habit * layout.histogram(users).T
        return Output(dot, logits)

    def probabilities(self, output: Output) -> Tensor:
        """The distribution [levels, batch], with its mean drawn part of the way back to the dot product."""
        probabilities = output.logits.softmax(0)
        if self.blend < 1:
            dot = output.dot.clamp(self.levels[0], self.levels[-1])
            wanted = dot.lerp_(self.levels @ probabilities, self.blend)
            for _ in range(0, len(self.levels) - 1, LEVELS_PER_NUDGE):
                _nudge(probabilities, self.levels, wanted)
        return probabilities


def _nudge(probabilities: Tensor, levels: Tensor, wanted: Tensor) -> None:
    """Passes a share of each level's probability to the next, up or down, which keeps the overall shape."""
    lower, upper, gaps = probabilities[:-1], probabilities[1:], levels.diff()
    shortfall = wanted - levels @ probabilities
    up = (shortfall / (gaps @ lower).add_(1e-12)).clamp_(0, 1)
    down = (shortfall / (gaps @ upper).add_(1e-12)).clamp_(-1, 0)
    flow = (lower * up).addcmul_(upper, down)
    lower.sub_(flow)
    upper.add_(flow)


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

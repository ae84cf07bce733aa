"""The network: a user and an item embedding feed an MLP, which gives a probability for each rating level."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from recsys.compute.mlp import GaussianNoise, mlp_from_zero
from recsys.config import Config
from recsys.rating import mood
from recsys.rating.layout import Layout
from recsys.rating.mood import Moods
from recsys.rating.scale import Scale
from recsys.rating.solver.neighbourhood import Neighbourhoods

VISIBLE_FACTORS = 8  # solved factors are sorted by strength, and the MLP gains nothing from the weak ones
LOCAL_GAIN = 4  # brings local taste to about the size of the other inputs
CURVE_WIDTH = 2.2  # a Gaussian has 2; the bell curve starts a little wider, as the scale cuts its tails
DIALS = 4  # what the MLP turns besides each level: the curve's centre and width, and the two histograms
MOST_NARROWING = 5  # keeps the curve finite under a wild learning rate
LEVELS_PER_NUDGE = 6  # a nudge moves the mean by one level at most, so a finer scale takes several


class Output(NamedTuple):
    """In standardised units. Levels come first, as [levels, batch], where softmax is many times faster."""

    dot: Tensor
    timeless: Tensor
    timely: Tensor | None
    """The logits with the user's mood, if one was given."""


def layout_of(scale: Scale, config: Config) -> Layout:
    return Layout(len(scale.levels) if config.embeddings == "solved" else 0)


def pair_inputs(layout: Layout, users: Tensor, items: Tensor, local: Tensor) -> Tensor:
    """The MLP's inputs [batch, inputs]: both rows, their factors' products, the dot product and local taste.

    `local` is how the user's ratings of the item's neighbours differ from their dot products.
    """
    product = layout.factors(users) * layout.factors(items)
    dot = layout.bias(users) + layout.bias(items) + product.sum(1)
    visible = _visible(layout, users.shape[1])
    leading = layout.leading(users, visible), layout.leading(items, visible), product[:, :visible]
    return torch.cat([*leading, dot[:, None], LOCAL_GAIN * local[:, None]], 1)


class Head(nn.Module):
    """Turns `pair_inputs` into a distribution: a bell curve around the dot product, which an MLP adjusts.

    With `timed`, a second MLP adds what the user's mood changes. Where there is no mood it adds nothing.
    `variance` is that of the dot product's error. `blend` and `mood_blend` are the shares of each MLP's
    change that validation bore out.
    """

    levels: Tensor
    variance: Tensor

    def __init__(self, width: int, scale: Scale, config: Config, timed: bool = False) -> None:
        super().__init__()
        self.layout, outputs = layout_of(scale, config), DIALS + len(scale.levels)
        visible = _visible(self.layout, width)
        self.row_inputs = self.layout.habits + 1 + visible
        self.inputs = 2 * self.row_inputs + visible + 2
        # Learned rows get their noise at the lookup, where it reaches the dot product as well.
        self.noise = GaussianNoise(config.noise if self.layout.habits else 0.0)
        self.mlp = mlp_from_zero(self.inputs, outputs, config)
        self.mood_mlp = None
        if timed:
            with_habits = outputs + len(mood.HABIT_WINDOWS)
            self.mood_mlp = mlp_from_zero(self.inputs + mood.INPUTS, with_habits, config)
        self.gains = nn.Parameter(torch.ones(3))
        self.blend = self.mood_blend = 1.0
        self.ends = scale.standard_levels()[[0, -1]].tolist()
        self.register_buffer("levels", scale.standard_levels())
        self.register_buffer("variance", torch.tensor(0.7))

    def forward(self, inputs: Tensor, moods: Tensor | None = None) -> Output:
        dot, noisy = inputs[:, -2], self.noise(inputs)
        outputs = self.mlp(noisy).T
        if moods is None or self.mood_mlp is None:
            return Output(dot, self._logits(inputs, outputs), None)
        parts = Moods.split(moods)
        changes = self.mood_mlp(torch.cat([noisy, self.noise(parts.inputs(dot))], 1)).T * parts.present
        changes, habit_weights = changes.split([len(outputs), len(mood.HABIT_WINDOWS)])
        timeless, timely = self._logits(inputs, torch.stack([outputs, outputs + changes]))
        return Output(dot, timeless, timely + (habit_weights[:, None] * parts.habits.permute(1, 2, 0)).sum(0))

    def probabilities(self, output: Output) -> Tensor:
        """The distribution [levels, batch], with its mean drawn part of the way back to the dot product."""
        probabilities, dot, timeless, timely = self.unblended(output)
        if min(self.blend, self.mood_blend) < 1:
            wanted = dot.lerp(timeless, self.blend).add(timely - timeless, alpha=self.mood_blend)
            for _ in range(0, len(self.levels) - 1, LEVELS_PER_NUDGE):
                _nudge(probabilities, self.levels, wanted)
        return probabilities

    def unblended(self, output: Output) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The distribution, the dot product held inside the scale, and the means without and with mood."""
        levels, probabilities = self.levels, output.timeless.softmax(0)
        timeless = timely = levels @ probabilities
        if output.timely is not None:
            probabilities = output.timely.softmax(0)
            timely = levels @ probabilities
        return probabilities, output.dot.clamp(*self.ends), timeless, timely

    def knows_both(self, inputs: Tensor) -> Tensor:
        """Which pairs [batch] of solved rows have a user and an item with ratings."""
        return self.layout.has_ratings(inputs) & self.layout.has_ratings(inputs[:, self.row_inputs :])

    def _logits(self, inputs: Tensor, outputs: Tensor) -> Tensor:
        """From the MLP's outputs [..., dials + levels, batch] to logits [..., levels, batch]."""
        dials = outputs.contiguous().split([1] * DIALS + [len(self.levels)], -2)
        shift, narrowing, user_habit, item_habit, adjustments = dials
        sharpness, locality, habit = self.gains
        centre = shift + (inputs[:, -2] + locality / LOCAL_GAIN * inputs[:, -1])
        steepness = narrowing.clamp(max=MOST_NARROWING).exp() * (sharpness / (CURVE_WIDTH * self.variance))
        logits: Tensor = adjustments - (self.levels[:, None] - centre).square() * steepness
        if self.layout.habits:
            users, items = self.layout.histogram(inputs), self.layout.histogram(inputs[:, self.row_inputs :])
            logits = logits + (habit + user_habit) * users.T + item_habit * items.T
        return logits


class RatingNetwork(nn.Module):
    """From a user's row and an item's row to the timeless rating, in the user's units.

    The last row of each table stands for every id that the model has not seen.
    """

    mean_residuals: Tensor
    anchors: Tensor
    anchor_weights: Tensor

    def __init__(
        self,
        users: Tensor,
        items: Tensor,
        mean_residuals: Tensor,
        near: Neighbourhoods,
        head: Head,
        scale: Scale,
    ) -> None:
        super().__init__()
        self.users, self.items = nn.Embedding.from_pretrained(users), nn.Embedding.from_pretrained(items)
        self.head, self.scale = head, scale
        self.register_buffer("mean_residuals", mean_residuals)
        self.register_buffer("anchors", near.anchors)
        self.register_buffer("anchor_weights", near.weights)
        self.eval().requires_grad_(False)

    @property
    def neighbourhoods(self) -> Neighbourhoods:
        return Neighbourhoods(self.anchors, self.anchor_weights)

    def forward(self, users: Tensor, items: Tensor) -> Tensor:
        local = self.neighbourhoods.local(self.mean_residuals, users, items)
        output = self.head(pair_inputs(self.head.layout, self.users(users), self.items(items), local))
        return self.scale.restore(self.head.levels @ self.head.probabilities(output))


def _visible(layout: Layout, width: int) -> int:
    factors = width - layout.habits - 1
    return min(factors, VISIBLE_FACTORS) if layout.habits else factors


def _nudge(probabilities: Tensor, levels: Tensor, wanted: Tensor) -> None:
    """Passes a share of each level's probability to the next, up or down, which keeps the overall shape."""
    lower, upper, gaps = probabilities[:-1], probabilities[1:], levels[1:] - levels[:-1]
    shortfall = wanted - levels @ probabilities
    up = (shortfall / (gaps @ lower + 1e-12)).clamp(0, 1)
    down = (shortfall / (gaps @ upper + 1e-12)).clamp(-1, 0)
    flow = lower * up + upper * down
    lower.sub_(flow)
    upper.add_(flow)

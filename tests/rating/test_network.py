from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys import Config
from recsys.compute.mlp import Dropout, GaussianNoise
from recsys.rating.network import Head, Output, pair_inputs
from recsys.rating.scale import Scale
from recsys.training.task import Examples, RatingTask

STARS = Scale.of(np.array([1, 2, 3, 3, 4, 4, 5], np.float32))


@pytest.mark.parametrize(("layer", "variance"), [(Dropout(0.2), 0.25), (GaussianNoise(0.3), 0.09)])
def test_a_random_layer_keeps_the_mean_and_is_off_at_prediction(layer, variance):
    torch.manual_seed(0)
    ones = torch.ones(100_000)
    disturbed = layer.train()(ones)
    assert (float(disturbed.mean()), float(disturbed.var())) == pytest.approx((1, variance), abs=0.01)
    assert layer.eval()(ones).equal(ones)


@given(variance=st.floats(1e-4, 1), blend=st.floats(0, 1))
def test_the_blended_distribution_has_the_blended_mean(variance, blend):
    torch.manual_seed(0)
    head = Head(4, STARS, Config(embeddings="learned")).eval().requires_grad_(False)
    head.variance.fill_(variance)
    head.blend = blend
    rows = 0.3 * torch.randn(2, 200, 4)
    output = head(pair_inputs(head.layout, *rows, 0.1 * torch.randn(200)))
    wanted = output.dot.lerp(head.levels @ output.timeless.softmax(0), blend)
    probabilities, inside = head.probabilities(output), output.dot.abs() < 0.7
    torch.testing.assert_close((head.levels @ probabilities)[inside], wanted[inside], atol=1e-4, rtol=0)
    torch.testing.assert_close(probabilities.sum(0), torch.ones(200))
    assert probabilities.min() >= 0


@given(st.lists(st.floats(1, 5, width=32), min_size=1))
def test_the_loss_splits_a_rating_between_its_two_levels(values):
    """By the route that training takes: the cross-entropy's gradient on the logits gives the labels."""
    scale = Scale.of(np.array([1, 1.5, 4, 5], np.float32))
    targets, logits = scale.standardise(torch.tensor(values)), torch.zeros(4, len(values), requires_grad=True)
    examples = Examples(targets[:, None], torch.zeros(len(values), 0), targets)
    task = RatingTask(examples, examples, SimpleNamespace(scale=scale), "cross-entropy")
    task.loss(lambda *_: Output(targets, logits, None), torch.arange(len(values))).backward()
    labels = 1 / 4 - logits.grad * len(values)
    torch.testing.assert_close(torch.tensor(scale.levels) @ labels, torch.tensor(values), atol=1e-4, rtol=0)
    assert ((labels > 1e-5).sum(0) <= 2).all()


@pytest.mark.parametrize(
    ("values", "levels", "liked"),
    [
        ([0, 1], 2, 1),
        (np.arange(1, 11) / 2, 10, 4),
        (range(1, 101), 21, 75.25),
        ([0.1, 0.7], 2, 0.7),
        ([3], 1, 3),
    ],
)
def test_the_scale_comes_from_the_data(values, levels, liked):
    scale = Scale.of(np.array(values, np.float32))
    assert (scale.low, scale.high, len(scale.levels)) == (min(values), max(values), levels)
    assert scale.levels[scale.first_liked] == pytest.approx(liked)

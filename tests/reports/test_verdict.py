import pytest

from recsys.metrics import Curves, Epoch
from recsys.reports.verdict import judge


@pytest.mark.parametrize(
    ("train", "validation", "kept", "label", "phrase"),
    [
        ([0.9, 0.8, 0.75], [0.92, 0.86, 0.858], 3, "fine", "no sign"),
        ([0.9, 0.7, 0.5], [0.92, 0.88, 0.99], 3, "overfitting", "rose to 0.990 from 0.880 in epoch 2. Raise"),
        ([0.9, 0.7, 0.5], [0.92, 0.88, 0.99], 2, "overfitting", "Early stopping kept"),
        ([0.3, 0.2], [0.9, 0.9], 1, "overfitting", "0.300 in training"),
        ([0.8, 0.7], [1.1, 1.1], 2, "overfitting", "0.700 in training"),
        ([1.2, 1.2], [1.25, 1.25], 1, "underfitting", "weaker regularisers"),
        ([1.0, 0.85], [1.0, 0.9], 2, "underfitting", "still falling"),
    ],
)
def test_each_shape_of_curve_gets_its_verdict(train, validation, kept, label, phrase):
    epochs = [Epoch(number=n + 1, train=train[n], validation=validation[n]) for n in range(len(train))]
    verdict = judge(
        Curves(epochs=epochs, kept_epoch=kept), train[kept - 1], validation[kept - 1], baseline=1.0
    )
    assert verdict.label == label
    assert phrase in verdict.reason


def test_constant_ratings_are_fine():
    assert judge(Curves(), train=0, validation=0, baseline=0).label == "fine"

import pytest
import torch
from torch import nn

from recsys import Config
from recsys.errors import DivergedError
from recsys.training import loop
from recsys.training.optimizer import Optimizer


class Line:
    """Fits y = 3x, while validation prefers a slope of 1: it improves at first, and then worsens."""

    x = torch.linspace(-1, 1, 40)[:, None]

    def __len__(self):
        return len(self.x)

    def loss(self, network, examples):
        return (network(self.x[examples]) - 3 * self.x[examples]).square().mean()

    def errors(self, network):
        return float(self.loss(network, slice(None))), float((network(self.x) - self.x).square().mean())


def fit(**options):
    network = nn.Linear(1, 1)
    nn.init.zeros_(network.weight), nn.init.zeros_(network.bias)
    config = Config(**{"optimizer": "gd", "epochs": 60, "weight_decay": 0, "schedule": "constant"} | options)
    with loop.seeded(0):
        return network, loop.fit(network, Line(), config)


def test_early_stopping_waits_for_its_patience_and_restores_the_best_epoch():
    network, history = fit(patience=3)
    best = min(history.epochs, key=lambda epoch: epoch.validation)
    assert 1 < best.number == history.kept_epoch == len(history.epochs) - 3
    with torch.no_grad():
        assert Line().errors(network)[1] == pytest.approx(best.validation)


def test_without_early_stopping_the_last_epoch_is_kept():
    network, history = fit(early_stopping=False)
    assert history.kept_epoch == len(history.epochs) == 60
    assert network.weight.item() > 2.5


@pytest.mark.parametrize(
    ("options", "reference"),
    [
        ({"betas": (0.8, 0.9)}, lambda parameters: torch.optim.Adam(parameters, 0.05, (0.8, 0.9))),
        ({"optimizer": "sgd"}, lambda parameters: torch.optim.SGD(parameters, 0.05)),
    ],
)
def test_the_penalties_are_terms_of_the_loss_for_every_optimizer(options, reference):
    torch.manual_seed(0)
    ours, theirs = nn.Linear(1, 1), nn.Linear(1, 1)
    theirs.load_state_dict(ours.state_dict())
    config = Config(weight_decay=0.3, l1=0.2, learning_rate=0.05, schedule="constant", **options)
    optimizer, torch_optimizer = Optimizer(ours, config), reference(theirs.parameters())
    for _ in range(20):
        optimizer.step(optimizer.gradient(Line().loss(ours, slice(None))), done=0)
        torch_optimizer.zero_grad()
        penalty = 0.3 * theirs.weight.square().sum() + 0.2 * theirs.weight.abs().sum()
        (Line().loss(theirs, slice(None)) + penalty).backward()
        torch_optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_the_buffers_are_those_of_the_epoch_that_was_scored_and_kept():
    class Shifted(Line):
        x = Line.x + 5

    with loop.seeded(0):
        network = nn.Sequential(nn.BatchNorm1d(1), nn.Linear(1, 1))
        history = loop.fit(network, Shifted(), Config(optimizer="gd", epochs=60, learning_rate=0.02))
    assert 1 < history.kept_epoch == network[0].num_batches_tracked < len(history.epochs)
    with torch.no_grad():
        assert Shifted().errors(network)[1] == pytest.approx(
            history.epochs[history.kept_epoch - 1].validation
        )


def test_a_batch_in_parts_takes_the_same_step(monkeypatch):
    whole, _ = fit(epochs=3)
    monkeypatch.setattr(loop, "LARGEST_PASS", 7)
    torch.testing.assert_close(fit(epochs=3)[0].weight, whole.weight)


def test_a_loss_that_is_not_finite_stops_the_fit():
    with pytest.raises(DivergedError, match="lower the learning rate"):
        fit(learning_rate=1e20)

"""Each regulariser is broken in turn, in the code that the recommender uses, and its checks must go red."""

import pytest

from recsys.compute.mlp import Dropout, GaussianNoise
from recsys.diagnostics import regression, spirals, toy
from recsys.training import optimizer


def without(monkeypatch, owner, name, **off):
    """Makes a function whose third argument is a config act as if some options were off."""
    real = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda a, b, config: real(a, b, config.model_copy(update=off)))


BREAK = {
    "early stopping": lambda patch: without(patch, toy, "fit", early_stopping=False),
    "smaller model": lambda patch: without(patch, toy, "mlp", hidden=regression.OVERSIZED.hidden),
    "weight decay": lambda patch: without(patch, optimizer, "add_penalties", weight_decay=0),
    "L1": lambda patch: without(patch, optimizer, "add_penalties", l1=0),
    "noise": lambda patch: patch.setattr(GaussianNoise, "forward", lambda _, inputs: inputs),
    "dropout": lambda patch: patch.setattr(Dropout, "forward", lambda _, inputs: inputs),
}
BREAK["L2"] = BREAK["weight decay"]


@pytest.fixture(scope="module")
def plain_curve():
    return regression.fit_curve("no regulariser", {}, seeds=3)


@pytest.fixture(scope="module")
def plain_spiral():
    return spirals.fit_spiral("no regulariser", {}, seeds=3)


@pytest.mark.parametrize("name", regression.REMEDIES)
def test_a_broken_regulariser_fails_its_regression_check(name, plain_curve, monkeypatch):
    BREAK[name](monkeypatch)
    fit = regression.fit_curve(name, regression.REMEDIES[name], seeds=3)
    assert not regression.check_remedy(fit, plain_curve).passed


@pytest.mark.parametrize("name", spirals.REMEDIES)
def test_a_broken_regulariser_fails_its_spiral_check(name, plain_spiral, monkeypatch):
    BREAK[name](monkeypatch)
    fit = spirals.fit_spiral(name, spirals.REMEDIES[name], seeds=3)
    assert not spirals.check_remedy(fit, plain_spiral).passed


def test_broken_weight_decay_flattens_the_u(monkeypatch):
    BREAK["weight decay"](monkeypatch)
    fits = [regression.fit_curve("", {"weight_decay": strength}, seeds=1) for strength in (1e-5, 0.03, 1)]
    assert [check.passed for check in regression.check_penalties(fits)] == [False, False]


def test_a_regularised_fit_does_not_count_as_overfitting():
    assert not regression.check_overfits(regression.fit_curve("", {"weight_decay": 0.01}, seeds=1)).passed
    assert not spirals.check_overfits(spirals.fit_spiral("", {"weight_decay": 2e-4}, seeds=1)).passed

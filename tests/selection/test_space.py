import optuna
import pytest

from recsys.config import Config
from recsys.selection.space import draw_fine, draw_wide, search_space


def draws(space, around=None):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    samples = [
        draw_fine(space, study.ask(), around) if around else draw_wide(space, study.ask()) for _ in range(200)
    ]
    return {name: sorted(sample[name] for sample in samples) for name in around or space}


def test_the_wide_search_covers_each_range_on_its_scale():
    values = draws(search_space(Config(embeddings="learned"), 65_536, 32))
    assert set(values["batch_size"]) == {512, 1024, 2048, 4096}
    assert 0 <= values["dropout"][0] < 0.05 < 0.75 < values["dropout"][-1] <= 0.8
    assert (
        values["weight_decay"][100] < values["weight_decay"][-1] / 10
    )  # a linear draw's median would be half


def test_the_fine_search_stays_near_the_best():
    values = draws(
        search_space(Config(embeddings="learned"), 65_536, 32),
        around={"dropout": 0.4, "l1": 0.0, "batch_size": 1024},
    )
    assert 0.26 <= values["dropout"][0] < values["dropout"][-1] <= 0.54
    assert values["l1"][-1] < 1e-6
    assert set(values["batch_size"]) == {512, 1024, 2048}


@pytest.mark.parametrize(
    ("options", "absent"), [({"dropout": 0}, "dropout"), ({"optimizer": "gd"}, "batch_size")]
)
def test_an_option_that_is_given_or_does_not_apply_is_not_searched(options, absent):
    assert set(search_space(Config(), 1000, 32)) - set(search_space(Config(**options), 1000, 32)) == {absent}

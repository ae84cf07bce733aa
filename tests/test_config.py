import pytest

from recsys import Config, RecsysError
from recsys.config import validated


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"embeddings": "learned", "sweeps": 3}, "sweeps does not apply"),
        ({"optimizer": "sgd", "betas": "0.5,0.9"}, "betas does not apply"),
        ({"optimizer": "gd", "batch_size": 8}, "batch_size does not apply"),
        ({"early_stopping": False, "patience": 2}, "patience does not apply"),
        ({"epochs": 0, "dropout": 0.1}, "dropout does not apply"),
        ({"epochs": 0, "embeddings": "learned"}, "at least 1 epoch"),
        ({"split": "last", "test_fraction": 0.2}, "test_fraction does not apply"),
        ({"network": "torch.nn:Linear", "hidden": 8}, "hidden does not apply"),
        ({"network": "torch.nn:Linear", "epochs": 0}, "network does not apply"),
        ({"network": "torch.nn:Nothing"}, "cannot import the network 'torch.nn:Nothing'"),
        ({"network": "torch.nn"}, "must be a function"),
        ({"dropout": 1}, "dropout = 1"),
        ({"noise": float("nan")}, "noise = nan"),
        ({"hidden": "64,x"}, "hidden"),
        ({"embeddings": "guessed"}, "'solved' or 'learned'"),
        ({"dropuot": 0.1}, "dropuot is not an option"),
    ],
)
def test_an_option_that_is_wrong_or_idle_is_refused(options, message):
    with pytest.raises(RecsysError, match=message):
        validated(Config, options)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"embeddings": "learned"},
        {"epochs": 0},
        {"optimizer": "gd"},
        {"split": "last"},
        {"split": "last", "test_fraction": 0},
    ],
)
def test_its_options_rebuild_a_config(options):
    config = Config(**options)
    assert Config(**config.options()).model_dump() == config.model_dump()


def test_defaults_follow_a_change_of_mode_and_choices_stay():
    changed = Config(dropout=0.2).replace(embeddings="learned")
    assert (changed.hidden, changed.dropout) == (Config(embeddings="learned").hidden, 0.2)
    assert changed.hidden != Config().hidden

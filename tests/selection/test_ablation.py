import pytest

import recsys
from recsys.errors import RecsysError
from recsys.reports.ablation import ablation_report
from recsys.selection.ablation import ablate, climb
from recsys.training.experiment import Experiment

REGULARISERS = ("early_stopping", "weight_decay", "l1", "noise", "dropout")
ALONE = ["early stopping", "smaller model", "weight decay", "L1", "noise", "dropout"]


@pytest.fixture(scope="module")
def ablated(frame):
    """The rows by name, and every config that was fitted."""
    real, configs = Experiment.fit, []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Experiment, "fit", lambda self, config: configs.append(config) or real(self, config))
        patch.setattr(Experiment, "against_defaults", lambda *_: None)  # its fit belongs to no row
        rows = ablate(
            frame, epochs=16, batch_size=256, learning_rate=0.02, dropout=0.6, patience=2, lists=False
        ).rows
    return {row.name: row for row in rows}, configs


def test_each_row_turns_on_only_its_own_regulariser(ablated):
    rows, configs = ablated
    assert list(rows) == ["no regulariser", *ALONE, "all", "solved"]
    fitted = iter(configs)
    for name, row in rows.items():
        for candidate, config in zip(row.candidates, fitted, strict=False):
            assert config.embeddings == ("solved" if name == "solved" else "learned")
            if name != "solved":
                assert {option for option in REGULARISERS if getattr(config, option)} == {
                    *candidate.options
                } & {*REGULARISERS}
    assert set(rows["all"].options) >= {*REGULARISERS, "dim", "hidden"}


def test_no_regulariser_overfits_and_the_remedies_help(ablated):
    rows, _ = ablated
    plain = rows["no regulariser"]
    assert plain.train.mse < 0.5 * plain.validation.mse
    for name in ALONE:
        assert rows[name].train.mse > plain.train.mse, name
        assert rows[name].test.mse < plain.test.mse, name


def test_strengths_are_chosen_on_validation(ablated):
    for row in ablated[0].values():
        assert row.options == min(row.candidates, key=lambda candidate: candidate.validation).options


def test_a_given_strength_is_used_as_it_is(ablated):
    rows, configs = ablated
    assert {config.dropout for config in configs} == {0, 0.6}
    assert rows["early stopping"].options["patience"] == 2


def test_no_ranker_is_trained(frame, monkeypatch):
    monkeypatch.setattr(Experiment, "_fit_ranker", pytest.fail)
    fixed = {"weight_decay": 1e-3, "l1": 1e-5, "noise": 0.1, "dropout": 0.1, "epochs": 1, "batch_size": 4096}
    assert all(row.test.mse for row in ablate(frame[:500], **fixed).rows)


def test_with_a_dataframe_a_row_has_a_python_call(ablated, frame):
    row = ablated[0]["L1"]
    model = eval(row.command, {"recsys": recsys, "data": frame})
    assert model.record.validation.mse == row.validation.mse


@pytest.mark.parametrize("time", [True, False])
def test_without_ratings_the_rows_go_by_ndcg(time):
    data, given = "synthetic:ratings=4000,users=300,items=80", {"l1": 1e-4, "noise": 0.1, "dropout": 0.1}
    found = ablate(data, ratings=False, time=time, epochs=1, **given)
    assert [row.name for row in found.rows] == ["no regulariser", *ALONE, "all"]
    assert {row.embeddings for row in found.rows} == {"solved"}
    page = ablation_report(found)["report.html"]
    assert "MSE" not in page
    for row in found.rows:
        assert row.validation.ndcg_at_10 == pytest.approx(max(each.validation for each in row.candidates))
        assert row.by_row.values.mean() == pytest.approx(row.validation.ndcg_at_10)
        assert f"{row.test.ndcg_at_10:.4f}" in page
    assert len({row.validation.ndcg_at_10 for row in found.rows}) > 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"early_stopping": False}, "leave out early_stopping=False"),
        ({"embeddings": "solved", "epochs": 0}, "0 epochs"),
        ({"validation_fraction": 1e-6}, "too few ratings"),
        ({"fit_test": True}, "saves no model"),
    ],
)
def test_an_ablation_that_cannot_work_is_refused(frame, options, message):
    with pytest.raises(RecsysError, match=message):
        ablate(frame, **options)


@pytest.mark.parametrize("bottom", range(7))
def test_climbing_finds_the_bottom_of_a_u_without_trying_a_rung_twice(bottom):
    tried = []
    assert climb(7, lambda rung: tried.append(rung) or abs(rung - bottom)) == bottom
    assert len(set(tried)) == len(tried) <= 5

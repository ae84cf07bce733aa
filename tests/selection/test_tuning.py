import tomllib

import numpy as np
import pytest
import torch

import recsys
from recsys.errors import DivergedError, RecsysError
from recsys.selection.search import Budget, Searcher
from recsys.selection.study import study_name
from recsys.selection.tuning import tune
from recsys.training import experiment
from recsys.training.job import prepare


def tried(tuned):
    return [(trial.options, trial.validation) for trial in tuned.search.trials]


def assert_same_weights(first, second):
    torch.testing.assert_close(first.module().state_dict(), second.module().state_dict(), rtol=0, atol=0)


def failing_fit(monkeypatch, call, error):
    """Makes one fit raise."""
    real, calls = experiment.Experiment.fit, iter(range(1, 1000))

    def fit(*arguments, **keywords):
        if next(calls) == call:
            raise error
        return real(*arguments, **keywords)

    monkeypatch.setattr(experiment.Experiment, "fit", fit)


@pytest.fixture(scope="module")
def tuned(frame, tmp_path_factory):
    return tune(
        frame,
        tmp_path_factory.mktemp("run"),
        trials=12,
        epochs=6,
        batch_size=256,
        embeddings="learned",
        lists=False,
    )


def test_the_defaults_go_first_then_a_wide_search_then_a_fine_one(tuned):
    trials = tuned.search.trials
    assert [trial.stage for trial in trials] == ["defaults"] + ["wide"] * 4 + ["fine"] * 7
    assert tuned.search.best.validation == min(t.validation for t in trials if t.state == "complete")
    assert "pruned" in {trial.state for trial in trials}


def test_the_first_trial_is_a_plain_training(tuned, frame):
    plain = recsys.train(frame, epochs=6, batch_size=256, embeddings="learned", lists=False)
    assert tuned.search.trials[0].validation == plain.record.validation.mse


def test_given_options_stay_fixed(tuned):
    assert not any("batch_size" in trial.options for trial in tuned.search.trials)
    assert tuned.model.record.options["batch_size"] == 256


def test_the_config_file_rebuilds_the_saved_model(tuned, frame):
    options = tomllib.loads((tuned.version / "config.toml").read_text())
    assert options.items() >= tuned.search.best.options.items()
    assert_same_weights(recsys.load(tuned.version.parent.parent), recsys.train(frame, **options))


@pytest.mark.parametrize(
    "options", [{}, {"embeddings": "learned"}, {"folds": 2}, {"strategy": "ramp"}], ids=str
)
def test_the_test_ratings_change_neither_the_settings_nor_the_weights(frame, quick, options):
    held = prepare(frame).test.to_table().to_pandas()[["user_id", "item_id"]].astype(int)
    is_test = frame.set_index(["user_id", "item_id"]).index.isin(list(held.itertuples(index=False)))
    changed = frame.assign(rating=np.where(is_test, 11 - frame["rating"], frame["rating"]))
    first, second = (tune(data, trials=4, **quick, **options) for data in (frame, changed))
    assert second.model.record.test.mse > 10 * first.model.record.test.mse
    assert tried(first) == tried(second)
    assert first.model.record.options == second.model.record.options
    assert_same_weights(first.model, second.model)


def test_trials_share_the_solved_tables(frame, quick, monkeypatch):
    real, solves = experiment.Solved, []
    monkeypatch.setattr(experiment, "Solved", lambda *given: solves.append(given) or real(*given))
    tune(frame, trials=5, **quick)
    assert [sizes.dim for _, sizes, *_ in solves].count(quick["dim"]) == 1  # the verdict needs another


def test_the_folds_of_a_search_over_lists_ask_different_queries():
    job = prepare("synthetic:ratings=2000", ratings=False, epochs=1)
    first, second = (fold.fit(job.config) for fold in Searcher(job, "random", 2, Budget(1, None))._scorers)
    assert first.error != second.error


def test_a_study_of_other_goals_is_not_resumed(frame):
    log = frame.assign(kind=np.where(frame["rating"] > 3, "buy", "view")).drop(columns="rating")
    assert len({study_name(prepare(log, goal=goal), "random", None) for goal in ("buy", "view")}) == 2


def test_the_ramp_starts_at_half_the_input_width_and_ends_by_itself(frame, quick):
    job = prepare(frame, **quick)
    trials = tune(frame, strategy="ramp", **quick).search.trials
    assert trials[1].options == {"hidden": [experiment.Experiment(job).mlp_inputs(job.config) // 2]}
    assert 5 <= len(trials) < 30


def test_an_interrupted_search_resumes(frame, quick, tmp_path, monkeypatch):
    failing_fit(monkeypatch, 3, KeyboardInterrupt)
    with pytest.raises(KeyboardInterrupt):
        tune(frame, tmp_path, trials=4, **quick)
    trials = tune(frame, tmp_path, trials=4, **quick).search.trials
    assert [trial.number for trial in trials] == [1, 2, 4, 5]
    assert len({str(trial.options) for trial in trials}) == 4


@pytest.mark.parametrize("folds", [None, 2])
def test_a_resumed_search_compares_the_best_with_the_first_as_before(frame, quick, tmp_path, folds):
    quick = quick | {"embeddings": "learned", "epochs": 1}  # so that no trial is pruned
    options = quick | {"trials": 8, "folds": folds, "study": str(tmp_path / "study")}
    first, resumed = (tune(frame, **options).search for _ in range(2))
    assert first.against_first == resumed.against_first
    assert first.against_first.score == pytest.approx(first.best.validation, rel=1e-3)
    assert first.against_first.against_score == pytest.approx(first.trials[0].validation, rel=1e-3)


@pytest.mark.parametrize("change", ["ratings", "options"])
def test_scores_that_are_not_comparable_are_not_resumed(frame, quick, tmp_path, change):
    tune(frame, tmp_path, trials=2, **quick)
    data, options = (frame[:-50], quick) if change == "ratings" else (frame, quick | {"seed": 1})
    assert len(tune(data, tmp_path, trials=1, **options).search.trials) == 1


def test_a_diverged_trial_is_skipped(frame, quick, monkeypatch):
    failing_fit(monkeypatch, 1, DivergedError("the loss is not finite"))
    search = tune(frame, trials=2, **quick).search
    assert [trial.state for trial in search.trials] == ["diverged", "complete"]


def test_a_spent_time_budget_still_gives_the_defaults(frame, quick):
    assert [trial.stage for trial in tune(frame, timeout=1e-9, **quick).search.trials] == ["defaults"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"trials": 0}, "trials must be"),
        ({"timeout": float("nan")}, "timeout must be"),
        ({"strategy": "grid"}, "random or ramp"),
        ({"strategy": "ramp", "hidden": 8}, "leave out hidden"),
        ({"strategy": "ramp", "epochs": 0}, "cannot be ramped"),
        ({"epochs": 0, "dim": 8}, "already given"),
        ({"study": "sqlite://"}, "needs a file's name"),
        ({"stage": True}, "need a run folder"),
        ({"folds": 1}, "use 2 or more"),
        ({"validation_fraction": 1e-6}, "too few ratings"),
    ],
)
def test_a_search_that_cannot_work_is_refused(frame, options, message):
    with pytest.raises(RecsysError, match=message):
        tune(frame, **options)

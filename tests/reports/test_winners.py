import numpy as np
import pytest

from recsys.metrics import Curves, Measure, Scores
from recsys.reports.ablation import ablation_outcome, ablation_report
from recsys.reports.commands import Setup
from recsys.reports.findings import Ablation, AblationRow, Attempt, Search
from recsys.reports.search import search_outcome, search_report
from recsys.significance import RowScores, paired
from recsys.training.job import prepare

SETUP = Setup(name="made up", data="made up.csv", fixed={})


def by_row(score, count, metric="mse"):
    """Each user is 0.5 above or below the score, in an order that depends on the score."""
    luck = np.random.default_rng(round(score * 1e9)).permutation(np.resize([-0.5, 0.5], count))
    return RowScores(metric, np.arange(count), score + luck)


def search(scores, count=10_000, measure=Measure.MSE):
    trials = [
        Attempt(
            number=number + 1, stage="wide" if number else "defaults", options={"dropout": number / 10},
            state="complete", validation=score, count=count, seconds=1,
        )
        for number, score in enumerate(scores)
    ]  # fmt: skip
    best = min(trials, key=lambda trial: measure.error(trial.validation))
    metric = "mse" if measure is Measure.MSE else "ndcg_at_10"
    against = paired(by_row(best.validation, count, metric), by_row(scores[0], count, metric))
    return Search(
        strategy="random", setup=SETUP, folds=None, measure=measure, trials=trials, best=best,
        against_first=against,
    )  # fmt: skip


def ablation(errors, count=10_000):
    def row(name, mse):
        scores = Scores(count=count, mse=mse, rmse=mse**0.5, mae=mse)
        return AblationRow(
            name=name, embeddings="learned", options={}, command="", candidates=[],
            train=scores, validation=scores, test=None, history=Curves(), by_row=by_row(mse, count),
        )  # fmt: skip

    return Ablation(
        setup=SETUP, measure=Measure.MSE, rows=list(map(row, ["no regulariser", "L1", "noise"], errors))
    )


@pytest.mark.parametrize(
    ("found", "headline", "margin"),
    [
        (search([0.5, 0.4]), "Trial 2 beat the first", "a difference of -0.1000"),
        (search([0.5, 0.5 - 1e-8]), "A tie with the first trial", "a difference of -0.0000"),
        (search([0.5, 0.3], count=10), "A tie with the first trial", "on 10 rows"),
        (search([0.5, 0.49], count=400), "A tie with the first trial", "95% interval -0.0"),
        (search([0.1, 0.2, 0.05], measure=Measure.NDCG), "Trial 2 beat the first", "a difference of +0.1000"),
        (search([0.5, 0.6]), "No trial beat the first", "0.5000"),
    ],
)
def test_a_trial_wins_only_by_more_than_luck(found, headline, margin):
    assert search_outcome(found)[0] == headline
    assert margin in search_outcome(found)[1]


@pytest.mark.parametrize(
    ("found", "headline"),
    [
        (ablation([0.9, 0.6, 0.5]), "The remedy that helps most alone: noise"),
        (ablation([0.9, 0.5001, 0.5]), "A tie for the remedy that helps most alone: noise, L1"),
        (ablation([0.5001, 0.6, 0.5]), "A tie: no remedy alone clearly helps"),
        (ablation([0.9, 0.6, 0.5], count=4), "A tie: no remedy alone clearly helps"),
    ],
)
def test_a_remedy_wins_only_by_more_than_luck(found, headline):
    assert ablation_outcome(found)[0] == headline


@pytest.mark.parametrize(("errors", "wins"), [([0.9, 0.6, 0.5], True), ([0.9, 0.5001, 0.5], False)])
def test_a_row_is_highlighted_only_with_the_reason(errors, wins):
    page = ablation_report(ablation(errors))["report.html"]
    assert ('class="highlight"' in page) == ("The highlighted row beats" in page) == wins


def test_on_tune_s_page_the_defaults_are_one_model_and_the_winner_s_command_is_labelled(solved):
    page = search_report(search([0.5, 0.4]), solved.record)["report.html"].split("<body>")[1]
    assert "defaults" not in page
    assert page.split("<pre>")[0].strip().endswith("This command trains it again.</p>")


@pytest.mark.parametrize(("scores", "dots"), [([0.9, 0.8, 0.2, 0.85], 4), ([0.5, 0.49, 0.51, 0.5, 30], 4)])
def test_the_charts_keep_the_trials_after_a_large_gain_but_not_one_that_collapsed(scores, dots, solved):
    page = search_report(search(scores), solved.record)["report.html"]
    assert page.split("<strong>Progress")[1].split("</figure>")[0].count("<circle") == dots


def test_a_command_does_not_show_a_store_s_password():
    data = "synthetic:ratings=200"
    setup = Setup.of(prepare(data), data, {"store": "postgresql://me:hunter2@127.0.0.1/events"})
    assert "--store URL" in setup.command({})
    assert "hunter2" not in setup.model_dump_json()

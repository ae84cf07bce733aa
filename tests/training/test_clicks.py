"""Training without ratings: how it is scored, what is served, and which options apply."""

import pandas as pd
import pytest
import torch

import recsys
from recsys import RecsysError, RefusedError
from recsys.reports.training import training_report
from recsys.reports.verdict import assess
from recsys.training.experiment import Experiment
from recsys.training.job import prepare


@pytest.fixture(scope="module")
def run(shop, tmp_path_factory):
    recsys.train(shop, out=(run := tmp_path_factory.mktemp("shop") / "run"))
    return run


@pytest.fixture(scope="module")
def model(run):
    return recsys.load(run)


def test_the_verdict_the_table_and_the_gates_agree(model, shop, run):
    validation, test = model.record.lists.validation, model.record.lists.test
    assert (model.record.options["split"], assess(model.record).label) == ("user", "fine")
    assert f"nDCG@10 is {validation.ndcg_at_10:.3f}" in assess(model.record).reason
    assert test.ndcg_at_10 == pytest.approx(validation.ndcg_at_10, rel=0.2)
    assert test.ndcg_at_10 > 3 * test.popularity.ndcg_at_10
    assert "All options are the defaults" in training_report(model.record)["report.html"]
    with pytest.raises(RefusedError, match=f"validation nDCG@10 {validation.ndcg_at_10:.4f} is below"):
        recsys.train(shop, out=run, min_ndcg=validation.ndcg_at_10 + 1e-6)
    assert model.evaluate(min_ndcg=test.ndcg_at_10).passed
    assert not model.evaluate(min_ndcg=test.ndcg_at_10 + 1e-6).passed


def test_a_ranker_that_cannot_learn_is_told_so_and_the_advice_raises_ndcg(shop, model):
    record = recsys.train(shop, weight_decay=1000).record
    assert assess(record).leave_out == ["weight_decay"]
    assert record.against_defaults.score == pytest.approx(record.lists.validation.ndcg_at_10)
    assert record.against_defaults.against_score == pytest.approx(model.record.lists.validation.ndcg_at_10)
    assert record.against_defaults.verdict == "worse"


def test_it_is_served_with_its_test_rows_and_scored_without_them(model, shop):
    assert len(model.test_events) > 500
    assert len(model.snapshot.model.events()) == len(shop)
    assert model.history(1)["item_id"].tolist() == shop.query("user_id == 1")["item_id"].astype(str).tolist()
    assert model.evaluate().ranking == model.record.lists.test


def test_the_rows_of_a_test_file_only_score_the_model(shop):
    views = shop.query("kind == 'view' and user_id <= 200").drop_duplicates(["user_id", "item_id"])
    last = views.groupby("user_id").tail(1)
    model = recsys.train(views.drop(last.index), test=last, epochs=0)
    assert len(model.snapshot.model.events()) == len(views) - len(last)
    listed = pd.concat(model.recommend_all(10)).merge(last[["user_id", "item_id"]].astype(str))
    assert len(listed) / len(last) == pytest.approx(model.record.lists.test.recall_at_10, abs=0.1)
    assert len(listed) > len(last) / 2


@pytest.fixture(scope="module")
def sequence(shop):
    """Fits the sequence network with some options, and gives the trial."""
    job = prepare(shop.query("user_id <= 150"), embeddings="learned", dim=8, epochs=2, batch_size=32, noise=0)
    experiment = Experiment(job)
    return lambda **options: experiment.fit(job.config.replace(**options))


def embeddings(trial):
    return trial.lists.pipeline.retrievers["sequence"].network.sources.weight


@pytest.fixture(scope="module")
def plain(sequence):
    return embeddings(sequence())


@pytest.mark.parametrize(
    "options", [{}, {"weight_decay": 0.1}, {"l1": 0.01}, {"dropout": 0.3}, {"noise": 0.3}], ids=str
)
def test_each_regulariser_and_nothing_else_changes_the_learned_embeddings(sequence, plain, options):
    assert torch.equal(embeddings(sequence(**options)), plain) == (not options)


def test_early_stopping_ends_the_training_of_the_sequence_network(sequence):
    overfitting = {"epochs": 20, "learning_rate": 0.1, "weight_decay": 0, "schedule": "constant"}
    stopped = sequence(**overfitting, patience=1).history
    assert stopped.kept_epoch + 1 == len(stopped.epochs) < 20


def test_learned_embeddings_learn_what_comes_next_and_are_saved(shop, tmp_path):
    record = recsys.train(shop, out=tmp_path, embeddings="learned", dim=16, epochs=3).record
    assert "sequence score" in record.lists.features
    assert record.history.epochs[-1].validation < 0.9 * record.history.epochs[0].validation
    loaded = recsys.load(tmp_path)
    assert loaded.evaluate().ranking == record.lists.test
    assert loaded.recommend(events=[39, 40, 41], seen="exclude")["item_id"][0] == "42"


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        (["user_id", "item_id"], {"embeddings": "learned"}),
        (["user_id", "item_id", "time"], {"embeddings": "learned", "time": False}),
        *((["user_id", "item_id", "time"], {name: 8}) for name in ("dim", "sweeps", "liked_from")),
        (["user_id", "item_id", "time"], {"loss": "mae"}),
    ],
    ids=str,
)
def test_an_option_that_cannot_apply_is_refused_before_any_fit(shop, columns, options):
    with pytest.raises(RecsysError, match=rf"^{next(iter(options))}\S* does not apply"):
        prepare(shop[columns], **options)


def test_the_runs_config_file_is_not_refused_for_naming_every_option(shop, run, model):
    config = run / "versions" / model.version / "config.toml"
    assert prepare(shop, config).config.options() == model.record.options

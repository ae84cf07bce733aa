"""A network of the user's own, in place of each MLP."""

import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pandas as pd
import pytest
import torch
from click.testing import CliRunner
from fastapi.testclient import TestClient
from recsys_service import create_app
from torch import nn

import recsys
from recsys import Config, RecsysError, RefusedError
from recsys.cli import main
from recsys.compute.mlp import mlp
from recsys.selection.ablation import ablate
from recsys.selection.study import study_name
from recsys.selection.tuning import tune
from recsys.training.experiment import Experiment
from recsys.training.job import prepare

DATA, NAME = "synthetic:ratings=3000,users=100,items=80,mood=1", "my_networks:make"
MODULE = """
from torch import nn

def make(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 16), nn.BatchNorm1d(16), nn.Tanh(), nn.Linear(16, outputs))
"""


def command(*arguments):
    return CliRunner().invoke(main, list(arguments), catch_exceptions=False)


@pytest.fixture(scope="module", autouse=True)
def trained(tmp_path_factory):
    """The run `run`, in a working folder that also holds the network's module."""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("own"))
        patch.delenv("RECSYS_STORE", raising=False)
        Path("my_networks.py").write_text(MODULE)
        Path("pairs.csv").write_text("user,item\n1,2\n")
        yield recsys.train(DATA, out="run", network=NAME)


def test_it_stands_in_for_each_mlp_and_is_compared_with_ours(trained):
    head, ranker, record = trained.module().head, trained.snapshot.model.pipeline.ranker, trained.record
    for own, last in (head.mlp, head.mood_mlp, ranker.mlp):
        assert own[1].num_batches_tracked > 0
        assert last.weight.any()
    assert record.against_defaults.score == pytest.approx(record.against_defaults.against_score, rel=0.1)
    assert record.against_defaults.difference != 0
    assert "--network" in Path("run/versions", trained.version, "report.html").read_text(encoding="utf-8")


def test_it_is_loaded_by_its_name_or_as_a_function(trained):
    for network in (NAME, sys.modules["my_networks"].make):
        loaded = recsys.load("run", network=network)
        assert loaded.evaluate(against="current").mse == trained.record.test.mse
        pd.testing.assert_frame_equal(loaded.recommend(1), trained.recommend(1))


def test_no_file_of_the_run_names_its_code():
    files = [file for file in Path("run").rglob("*") if file.is_file()]
    assert "config.toml" in [file.name for file in files]
    assert [file for file in files if b"my_networks" in file.read_bytes()] == []


def test_a_record_that_names_code_does_not_have_it_imported(solved):
    edited = solved.record.model_copy(update={"options": solved.record.options | {"network": "absent:make"}})
    assert edited.config.network is None


def test_loading_says_when_the_network_is_missing_or_another():
    for load in (recsys.load, create_app):
        with pytest.raises(RecsysError, match="give the same network"):
            load("run")
        with pytest.raises(RecsysError, match="do not fit the network"):
            load("run", network=nn.Linear)


@pytest.mark.parametrize(
    "arguments",
    [
        *(
            "evaluate run --against current",
            "predict run pairs.csv --out answers.csv",
            "export run --out out",
        ),
        *("recommend run --user 1", "similar run --item 1", "audience run --item 1"),
    ],
)
def test_every_command_that_loads_the_run_takes_the_network_and_says_so(arguments):
    refused = command(*arguments.split())
    assert (refused.exit_code, "give the same --network" in refused.stderr) == (2, True)
    assert command(*arguments.split(), "--network", NAME).exit_code == 0


def test_an_app_serves_it(trained):
    with TestClient(create_app("run", network=NAME), base_url="http://localhost") as client:
        items = client.post("/v1/recommend", json={"user_id": "1"}).json()["items"]
    assert [item["item_id"] for item in items] == trained.recommend(1)["item_id"].tolist()


def test_the_command_serves_it(trained):
    serve = [sys.executable, "-P", "-m", "recsys", "serve", "run", "--port", "0", "--network", NAME]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = re.search(r"http://[\d.:]+", server.stdout.readline())[0]
            answer = httpx.post(f"{url}/v1/predict", json={"user_id": "1", "item_id": "2"}, timeout=60)
        finally:
            server.terminate()
    assert answer.json()["rating"] == pytest.approx(trained.predict(1, 2)["rating"][0], abs=1e-3)


def test_the_gates_load_the_current_version_with_it(trained):
    config = Path("run/versions", trained.version, "config.toml")
    options = {"out": "run", "if_better": True, "lists": False}
    with pytest.raises(RecsysError, match="give the same network"):
        recsys.train(DATA, config, on_epoch=pytest.fail, **options)
    with pytest.raises(RefusedError, match=r"no new events.*a difference of \+0.0000"):
        recsys.train(DATA, config, network=NAME, **options)


def test_each_regulariser_acts_on_it():
    job = prepare(DATA, network=NAME, time=False, epochs=1, batch_size=256)
    experiment = Experiment(job)
    changes = {}, {"weight_decay": 0.1}, {"l1": 0.01}, {"dropout": 0.3}, {"noise": 0.3}
    fits = [experiment.fit(job.config.replace(**change)).network.mlp[0] for change in changes]
    assert len({float(own[0].weight.detach().sum()) for own in fits}) == len(changes)


@pytest.mark.parametrize("network", [NAME, nn.Linear])
def test_dropout_is_on_in_training_alone(network):
    layers, inputs = mlp(8, 2, Config(network=network, dropout=0.5)), torch.randn(50, 8)
    assert not torch.equal(layers.train()(inputs), layers(inputs))
    assert torch.equal(layers.eval()(inputs), layers(inputs))


def test_an_ablation_trains_it_and_shows_commands_that_do():
    fixed = {"weight_decay": 1e-3, "l1": 1e-5, "noise": 0.1, "dropout": 0.1, "epochs": 1, "batch_size": 512}
    rows = {row.name: row for row in ablate(DATA, network=NAME, time=False, **fixed).rows}
    assert rows["smaller model"].options.keys() == {"dim"}
    again = command(*rows["dropout"].command.split()[1:], "--no-lists", "--json")
    assert json.loads(again.stdout)["validation"]["mse"] == rows["dropout"].validation.mse


def test_a_search_does_not_resume_the_study_of_another_network_or_ramp_one():
    assert len({study_name(prepare(DATA, network=each), "random", None) for each in (NAME, nn.Linear)}) == 2
    with pytest.raises(RecsysError, match="leave out network"):
        tune(DATA, strategy="ramp", network=NAME)


@pytest.mark.parametrize(
    ("network", "message"),
    [(lambda i, o: [i, o], "not a list"), (lambda i, o: nn.Linear(i, 1), r"to \[2, 4\], and gives \[2, 1\]")],
)
def test_a_network_of_the_wrong_shape_is_refused(network, message):
    with pytest.raises(RecsysError, match=message):
        mlp(8, 4, Config(network=network))

"""These need a GPU, and are skipped without one."""

import subprocess
import sys

import pytest
import torch

import recsys

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

DATA = "synthetic:ratings=60000,users=800,items=500"
OPTIONS = {
    "defaults": {},
    "without times": {"time": False},
    "learned": {"embeddings": "learned", "epochs": 5},
    "regularised": {"dropout": 0.1, "noise": 0.1, "l1": 1e-6, "refit": False},
    "split by time": {"split": "time"},
}


@pytest.mark.parametrize("name", OPTIONS)
def test_a_gpu_is_as_accurate_as_a_cpu_and_its_run_loads_on_one(name, tmp_path):
    with torch.sparse.check_sparse_tensor_invariants():
        on_gpu = recsys.train(DATA, device="cuda", **OPTIONS[name])
    on_cpu = recsys.train(DATA, **OPTIONS[name])
    assert on_gpu.record.test.rmse == pytest.approx(on_cpu.record.test.rmse, rel=0.02)

    on_gpu.save(tmp_path)
    loaded = recsys.load(tmp_path)
    assert loaded.evaluate().rmse == pytest.approx(on_gpu.record.test.rmse, rel=1e-5)
    assert len(loaded.recommend(ratings={1: 5, 2: 1})) == 10


def test_clicks_give_the_same_lists_on_either_device():
    on_gpu, on_cpu = (recsys.train(DATA, ratings=False, device=device) for device in ("cuda", "cpu"))
    assert on_gpu.recommend(1)["item_id"].tolist() == on_cpu.recommend(1)["item_id"].tolist()


def test_the_sequence_network_trains_on_a_gpu_and_its_run_loads_on_a_cpu(shop, tmp_path):
    on_gpu = recsys.train(shop, out=tmp_path, embeddings="learned", device="cuda").record.lists.test
    on_cpu = recsys.train(shop, embeddings="learned").record.lists.test
    assert on_gpu.ndcg_at_10 == pytest.approx(on_cpu.ndcg_at_10, rel=0.1)
    assert recsys.load(tmp_path).evaluate().ndcg_at_10 == pytest.approx(on_gpu.ndcg_at_10)


def test_a_network_of_ones_own_trains_on_a_gpu():
    def network(inputs, outputs):
        return torch.nn.Sequential(torch.nn.BatchNorm1d(inputs), torch.nn.Linear(inputs, outputs))

    on_gpu, on_cpu = (recsys.train(DATA, network=network, device=device) for device in ("cuda", "cpu"))
    assert on_gpu.record.test.rmse == pytest.approx(on_cpu.record.test.rmse, rel=0.02)


def test_torchrun_trains_on_a_gpu(tmp_path):
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=1"]
    subprocess.run([*launch, "-m", "recsys", "train", DATA, "--device=cuda", "--out", tmp_path], check=True)
    test = recsys.load(tmp_path).record.test
    assert test.rmse < 0.95 * test.baseline_rmse

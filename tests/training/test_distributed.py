"""Two real processes, over gloo on loopback."""

import json
import re
import subprocess
import sys

import psutil
import pytest

import recsys

DATA = "synthetic:ratings=60000,users=800,items=500"


def torchrun(run, *options):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    command = [sys.executable, *launcher, "-m", "recsys", "train", DATA, "--out", run, "--json", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [({}, 0.002), ({"embeddings": "learned", "epochs": 4}, 0.01)],
    ids=["solved", "learned"],
)
def test_two_processes_share_the_ratings_and_match_one(tmp_path, options, tolerance):
    job = torchrun(tmp_path, *(f"--{name}={value}" for name, value in options.items()))
    output, notices = job.communicate(timeout=200)
    assert job.returncode == 0, notices
    shares = [int(held) / int(whole) for held, whole in re.findall(r"holds (\d+) of (\d+) ratings", notices)]
    assert shares == pytest.approx([0.5, 0.5], abs=0.02)

    alone, together = recsys.train(DATA, **options), recsys.load(tmp_path)
    assert json.loads(output)["test"]["rmse"] == pytest.approx(alone.record.test.rmse, abs=tolerance)
    for user in (1, 799):
        assert together.history(user).equals(alone.history(user))


def test_a_killed_process_ends_the_job_and_leaves_the_previous_model(tmp_path, solved):
    before = solved.save(tmp_path).name
    job = torchrun(tmp_path, "--epochs=100000", "--no-early-stopping")
    try:
        assert any("Training" in line for line in job.stderr)
        psutil.Process(job.pid).children()[-1].kill()
        job.communicate(timeout=60)
    finally:
        job.terminate()
    assert job.returncode != 0
    assert recsys.load(tmp_path).version == before

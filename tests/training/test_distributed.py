"""Real processes, over gloo on loopback."""

import json
import re
import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import psutil
import pytest

import recsys
from recsys.data.synthetic import synthetic
from recsys.store import RatingStore

ONE_NODE = ["--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]


def torchrun(launch, data, run, *options):
    launcher = [sys.executable, "-m", "torch.distributed.run", *launch]
    command = [*launcher, "-m", "recsys", "train", data, "--out", run, "--json", *options]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finished(job):
    output, notices = job.communicate(timeout=600)
    assert job.returncode == 0, notices
    return output, notices


def flags(options):
    return [
        f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
        for name, value in options.items()
    ]


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


@pytest.fixture(scope="module")
def events():
    """With times, and a fifth of them clicks."""
    frame = synthetic(40_000, users=600, items=400).events.to_table().to_pandas()
    frame = frame.astype({"user_id": int, "item_id": int})
    return frame.assign(rating=frame["rating"].where(frame.index % 5 > 0))


@pytest.fixture(scope="module")
def parts(events, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    for number in range(4):
        events[number::4].to_parquet(folder / f"part-{number}.parquet", index=False)
    return folder


def assert_same_data(together, alone):
    assert (together.record.counts, together.scale) == (alone.record.counts, alone.scale)
    assert together.items.ids.equals(alone.items.ids)
    assert sorted(together.users.ids.to_pylist()) == sorted(alone.users.ids.to_pylist())
    for user in range(1, 600, 50):
        pd.testing.assert_frame_equal(together.history(user), alone.history(user))


def test_two_nodes_each_keep_their_own_users_and_match_one_process(parts, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    launch = ["--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    nodes = [
        torchrun([*launch, f"--node-rank={n}"], parts, tmp_path / str(n), "--split=time") for n in (0, 1)
    ]
    try:
        (output, first), (_, second) = map(finished, nodes)
    finally:
        for node in nodes:
            node.terminate()
    shares = [int(held) / int(whole) for held, whole in re.findall(r"holds (\d+) of (\d+)", first + second)]
    assert shares == pytest.approx([0.5, 0.5], abs=0.1)
    assert not (tmp_path / "1" / "current").exists()

    alone, together = recsys.train(parts, split="time"), recsys.load(tmp_path / "0")
    assert_same_data(together, alone)
    assert json.loads(output)["test"]["count"] == alone.record.test.count
    assert together.record.test.rmse == pytest.approx(alone.record.test.rmse, abs=0.004)
    assert together.record.lists.test.ndcg_at_10 == pytest.approx(
        alone.record.lists.test.ndcg_at_10, abs=0.02
    )


def test_learned_tables_a_store_side_tables_and_a_test_file_are_shared_too(events, tmp_path):
    events[:-3000].to_csv(tmp_path / "train.csv", index=False)
    events[-3000:].to_csv(tmp_path / "test.csv", index=False)
    pd.DataFrame({"user_id": range(1, 621), "age": np.arange(620) % 50}).to_csv(
        tmp_path / "users.csv", index=False
    )
    store = RatingStore(str(tmp_path / "ratings.db"))
    store.create()
    store.put({(user, "new"): 5.0 for user in ("1", "51", "101", "151", "newcomer")})
    options = {"embeddings": "learned", "epochs": 4, "no_lists": True, "fit_test": True}
    options |= {
        "test": tmp_path / "test.csv",
        "users": tmp_path / "users.csv",
        "store": str(tmp_path / "ratings.db"),
    }

    finished(torchrun(ONE_NODE, tmp_path / "train.csv", tmp_path / "run", *flags(options)))
    alone, together = recsys.train(tmp_path / "train.csv", **options), recsys.load(tmp_path / "run")
    assert_same_data(together, alone)
    assert together.record.test.rmse == pytest.approx(alone.record.test.rmse, abs=0.015)


def test_clicks_with_kinds_and_repeats_train_the_same_lists(shop, tmp_path):
    shop.to_parquet(tmp_path / "shop.parquet")
    finished(torchrun(ONE_NODE, tmp_path / "shop.parquet", tmp_path / "run", "--goal=purchase"))
    alone, together = recsys.train(shop, goal="purchase"), recsys.load(tmp_path / "run")
    assert_same_data(together, alone)
    assert together.record.feedback == alone.record.feedback
    assert together.record.feedback.repeats
    ours, theirs = together.record.lists.test, alone.record.lists.test
    assert ours.ranked_users == theirs.ranked_users
    assert ours.ndcg_at_10 == pytest.approx(theirs.ndcg_at_10, abs=0.02)


def test_too_few_users_are_refused(tmp_path):
    job = torchrun(ONE_NODE, "synthetic:ratings=20,users=1,items=30", tmp_path)
    assert "too few users to share among 2 processes" in job.communicate(timeout=600)[1]


def test_a_killed_process_ends_the_job_and_leaves_the_previous_model(parts, tmp_path, solved):
    before = solved.save(tmp_path).name
    job = torchrun(ONE_NODE, parts, tmp_path, "--epochs=100000", "--no-early-stopping", "--replace")
    try:
        notices = ""
        while "Training" not in notices:  # the bar's line does not end until it is next drawn
            letter = job.stderr.read(1)
            assert letter, notices
            notices += letter
        psutil.Process(job.pid).children()[-1].kill()
        job.communicate(timeout=60)
    finally:
        job.terminate()
    assert job.returncode != 0
    assert recsys.load(tmp_path).version == before

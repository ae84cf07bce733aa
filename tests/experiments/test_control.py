import copy
import json

import pytest
from click.testing import CliRunner

import recsys
from recsys.cli import main
from recsys.runs import folder as run_folder
from recsys.runs.experiment import Experiment


def test_users_are_split_by_the_share_and_anew_for_each_experiment():
    def challenged(name):
        experiment = Experiment(name=name, control="a", challenger="b", share=0.2, started=0)
        return {user for user in range(10_000) if experiment.version_for(str(user)) == "b"}

    first, second = challenged("first"), challenged("second")
    assert first == challenged("first")
    assert [len(first), len(second), 5 * len(first & second)] == pytest.approx([2000] * 3, rel=0.12)


def test_the_commands_start_and_stop_it(run, versions):
    def command(*arguments):
        return CliRunner().invoke(main, ["experiment", *map(str, arguments), "--json"])

    started = json.loads(command("start", run, versions[1], "--share", 0.25).stdout)
    assert [started[name] for name in ("control", "challenger", "share", "ended")] == [*versions, 0.25, None]
    assert [version["status"] for version in recsys.versions(run)] == ["challenger", "current"]
    assert "running already" in command("start", run, versions[1]).stderr
    assert json.loads(command("stop", run).stdout)["ended"] >= started["started"]
    assert [version["status"] for version in recsys.versions(run)] == ["staged", "current"]
    again = command("stop", run)
    assert (again.exit_code, "no experiment is running" in again.stderr) == (2, True)


@pytest.mark.parametrize("share", [0, 1, 50, float("nan")])
def test_a_share_must_leave_users_to_both_arms(run, versions, share):
    with pytest.raises(recsys.RecsysError, match="between 0 and 1"):
        recsys.start_experiment(run, versions[1], share)


def test_the_challenger_must_be_another_version_of_the_same_scale(run, versions, ratings):
    halves = ratings.assign(rating=ratings["rating"] / 2)
    other = recsys.train(halves, sweeps=1, epochs=0, lists=False).save(run, stage=True).name
    for version, cause in (versions[0], "is the current"), ("nothing", "no version"), (other, "rating scale"):
        with pytest.raises(recsys.RecsysError, match=cause):
            recsys.start_experiment(run, version)
    assert run_folder.last_experiment(run) is None


def test_nights_and_prunes_leave_both_arms(run, versions, solved, caplog):
    recsys.start_experiment(run, versions[1])
    for _ in range(3):
        nightly = copy.copy(solved).save(run).name
        recsys.prune(run, 2)
    assert run_folder.statuses(run) == {nightly: "staged", versions[1]: "challenger", versions[0]: "current"}
    assert "only staged" in caplog.text
    assert recsys.prune(run, 1) == [nightly]
    assert "To finish an erasure" in caplog.text
    recsys.stop_experiment(run)
    assert recsys.prune(run, 1) == [versions[1]]
    assert copy.copy(solved).save(run).name == run_folder.current_version(run)


@pytest.mark.parametrize("arm", [0, 1])
def test_promoting_either_arm_ends_it(run, versions, arm):
    recsys.start_experiment(run, versions[1])
    recsys.promote(run, versions[arm])
    assert run_folder.current_version(run) == versions[arm]
    recsys.promote(run, versions[0])
    assert run_folder.running_experiment(run) is None


def test_a_rollback_ends_it(run, versions):
    recsys.promote(run, versions[1])
    recsys.start_experiment(run, versions[0])
    assert recsys.rollback(run) == versions[0]
    assert run_folder.last_experiment(run).ended


def test_a_damaged_file_says_what_to_do(run):
    (run / "experiment.json").write_text("{")
    with pytest.raises(recsys.RecsysError, match="delete it"):
        recsys.prune(run, 1)

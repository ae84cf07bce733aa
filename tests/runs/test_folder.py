import errno
import json
import os
import resource
import shutil
import signal
import stat

import pandas as pd
import pytest

import recsys
from recsys import RecsysError
from recsys.runs import files as run_files
from recsys.runs import folder as run_folder


@pytest.fixture
def run(solved, tmp_path):
    solved.save(tmp_path / "run")
    return tmp_path / "run"


def current(run):
    return run / "versions" / run_folder.current_version(run)


@pytest.mark.parametrize("mapped_from", [0, 2**40])
@pytest.mark.parametrize("mode", ["solved", "learned"])
def test_a_moved_run_gives_the_same_answers(request, mode, mapped_from, ratings, tmp_path, monkeypatch):
    monkeypatch.setattr(run_files, "MAPPED_FROM_BYTES", mapped_from)
    model = request.getfixturevalue(mode)
    model.save(tmp_path / "here")
    loaded = recsys.load(shutil.move(tmp_path / "here", tmp_path / "there"))
    told = {"3": 5, "4": 1} if mode == "solved" else None
    for ask in (
        lambda m: m.predict(ratings["user_id"], ratings["item_id"]),
        lambda m: m.recommend("5", 200, ratings=told, tag="drama"),
        lambda m: m.similar_items("3"),
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(model), atol=1e-5)
    assert loaded.describe() == model.describe()


def test_a_run_holds_no_pickle(run):
    assert {file.suffix for file in current(run).iterdir()} == {".json", ".parquet", ".safetensors"}


def test_rollback_walks_back_through_the_versions(run, solved, learned):
    first = run_folder.current_version(run)
    second = learned.save(run).name
    solved.save(run)
    assert run_folder.rollback(run) == second == recsys.load(run).version
    assert recsys.load(run).record.config.embeddings == "learned"
    assert run_folder.rollback(run) == first
    with pytest.raises(RecsysError, match="no earlier version"):
        run_folder.rollback(run)


def test_rollback_will_not_move_to_a_damaged_version(run, solved):
    (current(run) / "record.json").write_text("{}")
    good = solved.save(run).name
    with pytest.raises(RecsysError, match="no earlier version that is whole"):
        run_folder.rollback(run)
    assert run_folder.current_version(run) == good


def test_rollback_passes_over_a_deleted_version(run, solved):
    first = run_folder.current_version(run)
    deleted = solved.save(run)
    solved.save(run)
    shutil.rmtree(deleted)
    assert run_folder.rollback(run) == first


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_kill_at_any_flush_leaves_a_whole_model(run, solved):
    flushes = 0
    while True:
        if (child := os.fork()) == 0:
            remaining = iter(range(flushes))
            os.fsync = lambda _: next(remaining, None) is None and os.kill(os.getpid(), signal.SIGKILL)  # noqa: B023
            source = current(run)
            with run_folder.new_version(run, {}) as (draft, _):
                shutil.copytree(
                    source, draft, dirs_exist_ok=True, ignore=shutil.ignore_patterns("manifest.json")
                )
            os._exit(0)
        killed = os.waitpid(child, 0)[1] != 0
        assert recsys.load(run).predict(5, 3).equals(solved.predict(5, 3))
        if not killed:
            break
        flushes += 1
    assert flushes > 5
    assert not (run / "versions" / run_folder.STAGING).exists()


@pytest.mark.parametrize(
    "name", ["model.safetensors", "record.json", "items.parquet", "test.parquet", "manifest.json"]
)
@pytest.mark.parametrize("harm", ["delete", "cut", "flip"])
def test_damage_is_named(run, name, harm):
    file = current(run) / name
    content = bytearray(file.read_bytes())
    content[-20] ^= 1
    file.unlink()
    if harm != "delete":
        file.write_bytes(content[: 30 if harm == "cut" else None])
    with pytest.raises(RecsysError, match="is damaged"):
        recsys.load(run)


def test_a_damaged_pointer_is_named_and_training_mends_it(run, solved):
    (run / "current").write_text("../../elsewhere")
    with pytest.raises(RecsysError, match="is damaged"):
        recsys.load(run)
    assert solved.save(run).name == recsys.load(run).version


def test_a_newer_format_asks_for_an_upgrade(run):
    (current(run) / "manifest.json").write_text(json.dumps({"format": run_folder.FORMAT + 1}))
    with pytest.raises(RecsysError, match=r"newer format.*upgrade"):
        recsys.load(run)


def test_a_folder_that_is_no_run_is_named_and_not_created(tmp_path):
    for use in (recsys.load, run_folder.rollback):
        with pytest.raises(RecsysError, match="not a run folder"):
            use(tmp_path / "missing")
    assert not (tmp_path / "missing").exists()


def test_saving_destroys_nothing_that_is_not_ours(solved, tmp_path):
    theirs = [
        tmp_path / "a/notes.txt",
        tmp_path / "a/versions/v1/notes.txt",
        tmp_path / "b/current",
        tmp_path / "c",
    ]
    theirs += [tmp_path / "b/versions/v1/manifest.json"]
    for file in theirs:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    solved.save(tmp_path / "a")
    for place in ("b", "c", "c/run"):
        with pytest.raises(RecsysError):
            solved.save(tmp_path / place)
    assert {file.read_text() for file in theirs} == {"mine"}


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o027, 0o640)])
def test_every_file_follows_the_umask(solved, tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        folder = solved.save(tmp_path, {"report.html": ""})
    finally:
        os.umask(before)
    assert {file.stat().st_mode & 0o777 for file in (*folder.iterdir(), tmp_path / "current")} == {mode}


def test_a_file_that_may_not_be_read_is_not_called_damaged(run, monkeypatch):
    (current(run) / "model.safetensors").chmod(0)
    monkeypatch.chdir(run)
    account = os.geteuid()
    os.seteuid(account or 65534)  # root may read any file
    try:
        with pytest.raises(RecsysError, match=r"^cannot read .*model.safetensors: Permission denied$"):
            run_folder.verified_version(".")
    finally:
        os.seteuid(account)


def test_a_disk_without_room_gives_one_message_and_leaves_the_run_whole(run, solved):
    """A limit on the size of files makes writes fail in the same calls as a full disk."""
    before, limits = sorted(run.rglob("*")), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(RecsysError, match=r"^cannot write .*File too large") as refusal:
            solved.save(run)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "\n" not in str(refusal.value)
    assert sorted(run.rglob("*")) == before


def stage(source, run, objection=""):
    with run_folder.new_version(run, {run_folder.HELD: objection}, stage=True) as (draft, folder):
        shutil.copytree(source, draft, dirs_exist_ok=True, ignore=shutil.ignore_patterns("manifest.json"))
    return folder.name


def test_a_staged_version_waits_until_it_is_promoted(run):
    first, staged = run_folder.current_version(run), stage(current(run), run)
    assert (recsys.load(run).version, run_folder.versions(run)) == (first, [staged, first])
    run_folder.promote(run, staged)
    run_folder.promote(run, staged)
    assert (recsys.load(run).version, run_folder.rollback(run)) == (staged, first)


def test_a_run_of_staged_versions_says_how_to_serve_one(run, tmp_path):
    staged = stage(current(run), tmp_path / "new")
    with pytest.raises(RecsysError, match=f"promote .*{staged}"):
        recsys.load(tmp_path / "new")
    assert run_folder.promote(tmp_path / "new", staged) == recsys.load(tmp_path / "new").version


def test_only_a_whole_version_of_this_run_is_promoted(run):
    first, staged = run_folder.current_version(run), stage(current(run), run)
    (run / "versions" / staged / "record.json").write_text("{}")
    for name, message in {staged: "is damaged", f"../versions/{first}": "has no version"}.items():
        with pytest.raises(RecsysError, match=message):
            run_folder.promote(run, name)
    assert run_folder.current_version(run) == first


def nights(run, outcomes):
    """Adds a version for each letter: good, staged or refused. Returns every name, oldest first."""
    for outcome in outcomes:
        name = stage(current(run), run, "worse" if outcome == "r" else "")
        if outcome == "g":
            run_folder.promote(run, name)
    return run_folder.versions(run)[::-1]


@pytest.mark.parametrize(
    ("outcomes", "keep", "kept"),
    [
        ("rrrrrrg", 7, [0, 2, 3, 4, 5, 6, 7]),
        ("ggrrr", 3, [0, 1, 2]),
        ("gggsg", 3, [3, 4, 5]),  # the staged one outlasts the night
        ("gsggg", 3, [3, 4, 5]),  # but not every night
        ("ggsss", 4, [0, 1, 2, 5]),
        ("gs", 2, [0, 1]),
    ],
)
def test_prune_keeps_what_was_served_and_a_freshly_staged_version(run, outcomes, keep, kept):
    names = nights(run, outcomes)
    earlier = (run / "current").read_text().split()[1]
    deleted = run_folder.prune(run, keep)
    assert run_folder.versions(run)[::-1] == [names[number] for number in kept]
    assert sorted(deleted + run_folder.versions(run)) == names
    assert run_folder.rollback(run) == earlier


def test_prune_can_leave_the_current_version_alone(run):
    names = nights(run, "gsr")
    run_folder.prune(run, 1)
    assert [path.name for path in (run / "versions").iterdir() if path.is_dir()] == [names[1]]
    assert (run / "current").read_text().split() == [names[1]]


def test_each_version_has_a_status(run):
    nights(run, "ggrs")
    run_folder.rollback(run)
    assert list(run_folder.statuses(run).values()) == ["staged", "refused", "unused", "current", "served"]


def test_prune_deletes_nothing_while_the_current_version_is_damaged(run, solved):
    (solved.save(run) / "record.json").write_text("{}")
    with pytest.raises(RecsysError, match="is damaged"):
        run_folder.prune(run, 1)
    assert len(run_folder.versions(run)) == 2


def test_a_path_that_is_not_utf_8_is_refused_before_training(tmp_path):
    with pytest.raises(RecsysError, match="must be UTF-8"):
        recsys.train("missing.csv", out=tmp_path / os.fsdecode(b"caf\xe9"))


def test_a_mount_without_modes_or_flushing_of_folders_takes_a_run(run, solved, monkeypatch):
    def refuse(*arguments, **keywords):
        raise OSError(errno.EINVAL, "refused")

    monkeypatch.setattr(os, "chmod", refuse)
    monkeypatch.setattr(os, "fsync", lambda file: stat.S_ISDIR(os.fstat(file).st_mode) and refuse())
    saved = solved.save(run).name
    assert recsys.load(run).version == saved
    monkeypatch.setattr(os, "fsync", refuse)  # a file that is not on the disk is still a failure
    with pytest.raises(RecsysError, match="cannot write"):
        solved.save(run)
    assert run_folder.current_version(run) == saved


def test_a_colon_in_a_name_makes_no_url(solved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert solved.save("shop:v1").name == recsys.load("shop:v1").version

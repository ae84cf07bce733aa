"""Whatever happens, a command works, or ends with a message and a status that is not 1."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

from recsys.cli import main
from recsys.cli.output import write

ESCAPE = "\x1b]0;owned\x07"
RATINGS = "user,item,rating\n" + "".join(f"{n % 20},{ESCAPE}{n % 13},{n % 5 + 1}\n" for n in range(120))


def recsys(*arguments, **options):
    return subprocess.run([sys.executable, "-m", "recsys", *arguments], stderr=subprocess.PIPE, **options)


def test_help_survives_a_narrow_encoding():
    run = recsys("train", "--help", env=os.environ | {"PYTHONIOENCODING": "cp1252"}, stdout=subprocess.PIPE)
    assert (run.returncode, run.stderr) == (0, b"")
    assert b"--weight-decay" in run.stdout


def test_odd_file_names_train_and_odd_ids_are_spelled_out(tmp_path):
    data, items, run = (str(tmp_path / os.fsdecode(name)) for name in (b"r\xe9.csv", b"i\xe9.csv", b"run"))
    Path(data).write_text(RATINGS)
    Path(items).write_text(f"id,{ESCAPE}size\n{ESCAPE}1,1\n{ESCAPE}2,2\n")
    trained = CliRunner().invoke(main, ["train", data, "--items", items, "--out", run, "--epochs", "0"])
    assert trained.exit_code == 0, trained.exception
    listed = CliRunner().invoke(main, ["recommend", run, "--user", "1"])
    assert "\\x1b]0;owned\\x07" in listed.output
    assert "\x1b" not in trained.output + listed.output
    refused = CliRunner().invoke(main, ["train", data, "--out", run + "\udce9", "--epochs", "0"])
    assert (refused.exit_code, "utf-8" in refused.output.lower()) == (2, True)


def test_messages_name_flags(tmp_path):
    (tmp_path / "r.csv").write_text("user,item,plays\n1,1,7\n")
    result = CliRunner().invoke(main, ["train", str(tmp_path / "r.csv"), "--out", str(tmp_path / "run")])
    assert result.exit_code == 2
    assert "--no-ratings" in result.output


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("arguments", [["--help"], ["train", "--help"]])
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_full_disk_is_one_message(arguments, unbuffered):
    with Path("/dev/full").open("w") as full:
        run = recsys(*arguments, stdout=full, env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    assert (run.returncode, run.stderr.count(b"\n")) == (2, 1)
    assert b"No space left" in run.stderr


def test_answers_to_a_long_query_replace_an_earlier_file(tmp_path):
    (out := tmp_path / "answers.csv").write_text("old")
    write(out, [pd.DataFrame({"rating": [3]})], False, source="sqlite:///shop.db#SELECT " + "x, " * 100)
    assert out.read_text() == "rating\n3\n"


@pytest.mark.parametrize(
    ("fault", "status", "message"),
    [
        (KeyError("bug"), 3, "Traceback"),
        (EOFError(), 3, "EOFError"),
        (KeyboardInterrupt(), 130, "Interrupted"),
    ],
)
def test_a_crash_or_an_interrupt_is_not_a_failed_check(monkeypatch, fault, status, message):
    def fail(run):
        raise fault

    monkeypatch.setattr("recsys.releases.upkeep.versions", fail)
    result = CliRunner().invoke(main, ["versions", "run"])
    assert (result.exit_code, message in result.stderr) == (status, True)


@pytest.mark.parametrize(("arguments", "status"), [(["--help"], 141), (["versions"], 2)])
def test_a_closed_pipe_is_not_a_failed_check(arguments, status):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        run = subprocess.run([sys.executable, "-m", "recsys", *arguments], stdout=pipe, stderr=pipe)
    assert run.returncode == status


@pytest.mark.parametrize("out", ["s3://bucket/out.csv", "file:///out.csv"])
@pytest.mark.parametrize(
    "command",
    [
        *("train missing.csv", "tune missing.csv", "ablate missing.csv", "diagnose"),
        *("export run", "predict run synthetic", "recommend run --all"),
    ],
)
def test_a_url_is_refused_as_output_before_any_training(command, out, solved, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    solved.save("run")
    result = CliRunner().invoke(main, [*command.split(), "--out", out])
    assert (result.exit_code, "cannot write to a URL" in result.stderr) == (2, True), result.output
    assert [path.name for path in tmp_path.iterdir()] == ["run"]

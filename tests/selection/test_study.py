import json
import socket
import subprocess
import sys

import pytest

from recsys.errors import RecsysError
from recsys.selection.tuning import tune

WORKER = """
import json, sys
from recsys.selection.tuning import tune
search = tune("synthetic:ratings=2000", study=sys.argv[1], trials=12, epochs=3, dim=8).search
print(search.model_dump_json())
"""


def test_processes_that_start_together_share_one_study(new_store_url):
    url = new_store_url()
    workers = [
        subprocess.Popen([sys.executable, "-c", WORKER, url], stdout=subprocess.PIPE) for _ in range(2)
    ]
    views = [json.loads(worker.communicate(timeout=120)[0])["trials"] for worker in workers]
    trials = tune("synthetic:ratings=2000", study=url, trials=12, epochs=3, dim=8).search.trials
    assert len(trials) in (12, 13)  # each may have begun a twelfth
    assert all(seen in [trial.model_dump(mode="json") for trial in trials] for view in views for seen in view)
    drawn = [str(trial.options) for trial in trials if trial.stage != "defaults"]
    assert len(set(drawn)) == len(drawn)


@pytest.mark.parametrize(
    "form", ["me:hunter2@127.0.0.1:{}/x", "127.0.0.1:{}/x?password=hunter2", "me:a@hunter2@127.0.0.1:{}/x"]
)
def test_a_failure_to_connect_never_shows_the_password(frame, form, caplog):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(RecsysError) as failure:
            tune(frame, study="postgresql://" + form.format(unlistening.getsockname()[1]))
    assert "hunter2" not in str(failure.value) + caplog.text


def test_a_file_that_is_no_database_is_left_alone(frame, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("my notes " * 100)
    with pytest.raises(RecsysError, match="not a database"):
        tune(frame, study=str(notes))
    assert notes.read_text() == "my notes " * 100


def test_a_run_folder_may_have_any_name(frame, quick, tmp_path):
    run = tmp_path / "a {b} 100%20 #c?"
    tune(frame, run, trials=1, **quick)
    assert (run / "recsys-study.sqlite").stat().st_size > 0
    assert list(tmp_path.iterdir()) == [run]

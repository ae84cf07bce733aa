import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from recsys.errors import RecsysError
from recsys.selection.study import open_study
from recsys.selection.tuning import tune
from recsys.store import database_url
from recsys.training.experiment import Experiment


def test_machines_share_one_study(frame, quick, new_store_url, tmp_path):
    url = new_store_url()
    first = tune(frame, tmp_path / "first", study=url, trials=2, **quick).search.trials
    both = tune(frame, tmp_path / "second", study=url, trials=3, **quick).search.trials
    assert both[:2] == first
    assert len({str(trial.options) for trial in both}) == 3


def test_the_report_of_a_shared_study_has_every_machine_s_trials(frame, quick, new_store_url, tmp_path):
    url, fit = new_store_url(), Experiment.fit
    with pytest.MonkeyPatch.context() as patch:

        def overtaken(*arguments):
            """A second machine does two trials while the first is at its own first."""
            patch.undo()
            tune(frame, tmp_path / "second", study=url, trials=2, **quick)
            return fit(*arguments)

        patch.setattr(Experiment, "fit", overtaken)
        first = tune(frame, tmp_path / "first", study=url, trials=4, **quick)

    for name, numbers in {"second": ["2", "3"], "first": ["1", "2", "3", "4"]}.items():
        page = next((tmp_path / name).rglob("report.html")).read_text(encoding="utf-8")
        assert re.findall(r'<td class="number">(\d)</td>', page.partition("Every trial")[2]) == numbers
        assert url not in page
    assert f"{first.search.best.validation:.4f}" in page
    assert first.model.record.validation.mse == pytest.approx(first.search.best.validation)


def test_machines_may_start_together_on_an_empty_database(new_store_url):
    def first_trial(url):
        with open_study(database_url(url), "shared") as study:
            return study.ask().number

    with ThreadPoolExecutor(3) as machines:
        assert sorted(machines.map(first_trial, [new_store_url()] * 3)) == [0, 1, 2]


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

import json

import pytest

from recsys.errors import RecsysError
from recsys.metrics import Curves, Epoch
from recsys.reports.charts import Chart, Series, learning_curves
from recsys.reports.folder import ReportFolder
from recsys.reports.page import Page, Section


def report(command="ablate", text="plain"):
    chart = Chart(text, text, text, [Series(text, [(0, 1.0)], style="bars")], text, categories=[text])
    section = Section(text, text, [chart], [{text: text, "command": text}], command=text)
    return Page(command, text, [text], [section], tiles={text: text}).files({"text": text})


def test_text_stays_text():
    files = report(text='"><script>alert(1)</script>')
    assert "<script" not in files["report.html"]
    assert json.loads(files["report.json"])["text"] == '"><script>alert(1)</script>'


def test_flags_are_set_as_code():
    assert "&lt;b&gt; <code>--l1 2e-05</code>" in report(text="<b> --l1 2e-05")["report.html"]


def test_learning_curves_mark_the_best_epoch_even_if_another_was_kept():
    epochs = [Epoch(number=n + 1, train=1, validation=error) for n, error in enumerate([3, 1, 2])]
    assert learning_curves("", Curves(epochs=epochs, kept_epoch=3)).rule == (2, "best: epoch 2")


def test_regions_become_runs_of_one_colour():
    chart = Chart("", "", "", [], regions=[[0, 0, 1], [1, 1, 1]])
    assert chart.patches() == [("blue", 0, 0, 2), ("orange", 0, 2, 1), ("orange", 1, 0, 3)]


def test_a_report_replaces_its_predecessor_and_nothing_else(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    ReportFolder(tmp_path, "ablate").write(report(text="first"))
    page = ReportFolder(tmp_path, "ablate").write(report(text="second"))
    assert "second" in page.read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "report.html", "report.json"]


@pytest.mark.parametrize("name", ["report.html", "report.json"])
@pytest.mark.parametrize("text", ["my own report", report("train")["report.html"]], ids=["user", "train"])
def test_another_author_s_file_is_refused_up_front(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(RecsysError, match="was not written by recsys ablate"):
        ReportFolder(tmp_path, "ablate")
    assert (tmp_path / name).read_text() == text


def test_a_file_cannot_be_the_folder(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(RecsysError, match="cannot write"):
        ReportFolder(tmp_path / "file", "ablate")

import json
import re

import pytest
import torch
from click.testing import CliRunner

import recsys
from recsys.cli import main
from recsys.data.ids import Vocabulary
from recsys.diagnostics import embeddings, suite


def diagnose(folder):
    return CliRunner().invoke(main, ["diagnose", "--out", str(folder), "--json"], catch_exceptions=False)


@pytest.fixture(scope="module")
def real_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diagnosis")
    return diagnose(folder), folder


def test_every_check_passes(real_run):
    result, folder = real_run
    checks = json.loads(result.stdout)["checks"]
    assert [check for check in checks if not check["passed"]] == []
    assert result.exit_code == 0
    assert "All 22 checks passed" in (folder / "report.html").read_text(encoding="utf-8")


def test_a_failed_check_exits_1_and_is_reported(real_run, tmp_path, monkeypatch):
    diagnosis = suite.Diagnosis.model_validate_json((real_run[1] / "report.json").read_text())
    diagnosis.checks[3].passed = False
    monkeypatch.setattr(suite, "diagnose", lambda: diagnosis)
    assert diagnose(tmp_path).exit_code == 1
    assert "1 of 22 checks failed" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_untrained_embeddings_do_not_cluster():
    vectors = torch.randn(300, 8, generator=torch.Generator().manual_seed(0))
    assert embeddings.neighbour_agreement(vectors, torch.arange(300) % 4) < embeddings.AGREEMENT / 2


@pytest.mark.parametrize("side", ["users", "items"])
def test_a_lookup_of_the_wrong_rows_fails_the_one_hot_check(ratings, monkeypatch, side):
    model = recsys.train(ratings, time=False, lists=False, epochs=1)
    assert embeddings.lookup_gap(model) < embeddings.ROUNDING
    vocabulary, real = getattr(model, side), Vocabulary.rows
    monkeypatch.setattr(Vocabulary, "rows", lambda self, ids: real(self, ids) // (1 + (self is vocabulary)))
    assert embeddings.lookup_gap(model) > 0.1


def test_a_remedy_s_check_quotes_the_figures_of_its_caption(real_run):
    page = (real_run[1] / "report.html").read_text(encoding="utf-8")
    quoted = re.findall(r"(?:cuts test MSE|raises validation accuracy) from (\S+) to (\S+)", page)
    captions = re.findall(r"<span>training [^<]* (\S+)</span>", page)
    assert len(quoted) == 9
    assert {figure for pair in quoted for figure in pair} <= set(captions)

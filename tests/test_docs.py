"""Runs the documented examples. Those with curl run against a server, in tests/service/test_examples.py."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from recsys.cli import main
from recsys.store import RatingStore

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These never end or are slow, and have tests of their own, so here only their flags are checked.
PARSED_ONLY = ("serve", "diagnose", "ablate")
NOT_RUN = ("make ", "curl ", "export ", "torchrun ", "python -m scripts.benchmarks")


def examples(page):
    for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            yield language, code
        elif language == "sh":
            yield from (("sh", line) for line in code.replace("\\\n", "").splitlines())


def run_line(line):
    if not line.startswith("recsys "):
        return line.startswith(NOT_RUN) or subprocess.run(["bash", "-c", line]).returncode == 0
    words = subprocess.check_output(["bash", "-c", r"printf '%s\n' " + line], text=True).splitlines()
    _, command, *arguments = words
    if command in PARSED_ONLY:
        return main.commands[command].make_context(command, arguments)
    result = CliRunner().invoke(main, [command, *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return True


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, solved):
    monkeypatch.chdir(tmp_path)
    solved.save("runs/demo")  # as `make demo` leaves it
    RatingStore("runs/demo.ratings.db").create()
    for language, code in examples(page):
        if language == "python":
            exec(code, {})
        else:
            assert run_line(code), code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            }


def test_the_table_of_options_is_current():
    code = "from scripts.options_table import table; print(table())"
    table = subprocess.check_output([sys.executable, "-X", "utf8", "-c", code], cwd=ROOT, encoding="utf-8")
    assert table in (ROOT / "docs/training.md").read_text("utf-8"), "run scripts/options_table.py"

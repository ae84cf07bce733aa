"""Runs the documented examples. Those with curl run against a server, in tests/service/test_examples.py."""

import re
import shutil
import subprocess
import sys
from contextlib import chdir
from itertools import islice
from pathlib import Path
from unittest.mock import MagicMock

import pandas as pd
import pytest
from click.testing import CliRunner

from recsys.cli import main
from recsys.store import RatingStore

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These never end or are slow, and have tests of their own, so here only their flags are checked.
PARSED_ONLY = ("serve", "diagnose", "ablate")
NOT_RUN = ("make ", "curl ", "export ", "torchrun ", "python -m scripts.benchmarks")
AFTER_THE_TUTORIAL = ("README.md", "recipes.md", "recommending.md", "python.md")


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


def run_examples(found):
    """Runs them as the cells of one notebook, and returns its variables."""
    variables = {}
    for language, code in found:
        if language == "python":
            exec(code, variables)
        else:
            assert run_line(code), code
    return variables


@pytest.fixture(scope="module")
def tutorial_folder(tmp_path_factory):
    """The tutorial's files and its first model, which other pages go on from."""
    folder = tmp_path_factory.mktemp("tutorial")
    with chdir(folder):
        run_examples(islice(examples(ROOT / "docs/tutorial.md"), 2))
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, solved, request):
    monkeypatch.chdir(tmp_path)
    solved.save("runs/demo")  # as `make demo` leaves it
    RatingStore("runs/demo.ratings.db").create()
    if page.name in AFTER_THE_TUTORIAL:
        shutil.copytree(request.getfixturevalue("tutorial_folder"), tmp_path, dirs_exist_ok=True)
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", MagicMock())  # TensorBoard is no dependency
    run_examples(examples(page))


def test_the_recipes_give_the_right_rows(tutorial_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(tutorial_folder, tmp_path / "tutorial"))
    made = run_examples(examples(ROOT / "docs/recipes.md"))
    products = pd.read_csv("products.csv", index_col="product_id")
    events = pd.read_csv("events.csv").rename(columns={"customer_id": "user_id", "product_id": "item_id"})
    own = events[events["user_id"] == 62]

    def listed(*names):
        return products.loc[[int(id) for name in names for id in made[name]["item_id"]]]

    home = listed("home")
    assert list(home["category"]) == ["Toys"] * 10  # this customer's favourite
    assert home["brand"].value_counts().max() == 2
    assert not set(home.index) & set(own["item_id"])

    assert list(listed("alternatives")["category"]) == ["Garden"] * 5
    assert listed("bought_with").index[0] == 7
    assert {7, 121} <= set(listed("add_ons").index)
    assert not {6, 120} & set(listed("add_ons").index)

    bought, refunded = (set(own["item_id"][own["event"] == kind]) for kind in ("purchase", "refund"))
    assert bought & refunded
    assert set(listed("again").index) == bought - refunded

    shelf = products.query("category == 'Toys' and price <= 50")
    assert len(set(listed("first_page", "second_page").index) & set(shelf.index)) == 24
    plain = made["model"].recommend("62", n=len(shelf), **made["shelf"] | {"boost": None})
    both = pd.concat([made["first_page"], made["second_page"]]).merge(plain, on="item_id")
    lifts = [2 if brand == "Acme" else 1 for brand in listed("first_page", "second_page")["brand"]]
    assert 2 in lifts
    assert list(both["score_x"] / both["score_y"]) == pytest.approx(lifts, rel=1e-3)

    mailing, audience = pd.read_csv("mailing.csv"), pd.read_csv("audience.csv")
    assert mailing["user_id"].value_counts().to_dict() == dict.fromkeys(events["user_id"], 3)
    assert mailing.merge(events, on=["user_id", "item_id"]).empty
    assert list(audience["user_id"] % 4) == [0] * 20  # those who favour Garden
    assert audience.merge(events[events["item_id"] == 6], on="user_id").empty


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

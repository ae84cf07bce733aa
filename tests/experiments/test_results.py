import json
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import recsys
from recsys.answers.requests import from_records
from recsys.cli import main
from recsys.data.events import Events
from recsys.runs.folder import running_experiment
from recsys.store import RatingStore, ShownList, default_store

HOUR, DAY = 3600, 86_400
THEN = (time.time() // DAY - 10) * DAY + 0.5
_ids = count()


@pytest.fixture
def store(run):
    with closing(RatingStore(default_store(run))) as store:
        store.create()
        yield store


def shown(user, items, version="v", placement="home", at=THEN, experiment=None):
    return ShownList(str(next(_ids)), user, version, placement, experiment, at, items)


def happen(store, *events):
    store.put_events(
        from_records({"user_id": u, "item_id": i, "time": t, **more} for u, i, t, more in events)
    )


@pytest.mark.parametrize(
    ("event", "rate", "rates"),
    [
        (("ada", "b", THEN + 23 * HOUR, {}), 1, {"event": 1}),
        (("ada", "b", THEN + 25 * HOUR, {}), 0, {"event": 0}),
        (("ada", "b", THEN - 0.25, {}), 0, {"event": 0}),
        (("ada", "b", int(THEN), {}), 1, {"event": 1}),
        (("ada", "b", int(THEN) - 1, {}), 0, {"event": 0}),
        (("ada", "c", THEN + 5, {}), 0, {}),
        (("bea", "b", THEN + 5, {}), 0, {}),
        (("ada", "a", THEN + 5, {"kind": "Purchase"}), 1, {"purchase": 1}),
        (("ada", "a", THEN + 5, {"kind": "refund"}), 0, {"refund": 1}),
        (("ada", "a", THEN + 5, {"rating": 5}), 1, {"rating": 1}),
        (("ada", "a", THEN + 5, {"rating": 1}), 0, {"rating": 1}),
    ],
)
def test_a_list_is_followed_by_its_users_event_on_its_item_within_a_day(run, store, event, rate, rates):
    store.put_lists([shown("ada", ["a", "b"])])
    happen(store, event)
    (arm,) = recsys.results(run)["arms"]
    assert (arm["rate"], arm["rates"]) == (rate, rates)


def test_each_version_and_placement_has_its_counts(run, store, solved):
    a, b, c = solved.items.ids[:3].to_pylist()
    store.put_lists(
        [
            shown("ada", [a, b]),
            shown("ada", [a], at=THEN + 2 * DAY),
            shown("silent", [b], at=time.time()),
            shown(None, [c]),
            shown("ada", [c], placement="cart"),
            shown("ada", [], version="w"),
        ]
    )
    happen(store, ("ada", a, THEN + 1, {"kind": "view"}), ("ada", b, THEN + 2, {"kind": "view"}))
    found = recsys.results(run)
    cart, home, other = found["placements"]
    assert home == {
        "version": "v",
        "placement": "home",
        "lists": 4,
        "users": 2,
        "anonymous": 1,
        "open": 1,
    } | {
        "rate": 1 / 3,
        "rates": {"view": 1 / 3},
        "coverage": 3 / len(solved.items),
    }
    assert (cart["rate"], other["rate"], other["coverage"]) == (0, 0, 0)
    assert [(arm["version"], arm["lists"]) for arm in found["arms"]] == [("v", 5), ("w", 1)]
    assert [day["rate"] for day in found["days"] if day["version"] == "v"] == [0.5, 0, 0]
    assert (found["experiment"], found["verdict"]) == (None, None)
    assert [arm["lists"] for arm in recsys.results(run, "cart")["arms"]] == [1]
    with pytest.raises(recsys.RecsysError, match="did you mean home"):
        recsys.results(run, "hom")
    store.forget("ada")
    assert [arm["lists"] for arm in recsys.results(run)["arms"]] == [2]


def simulate(run, store, users, rates, lost=0.0):
    """Each user gets four lists, on four days. `lost` is the share of the challenger's users who get none."""
    experiment, random, lists = running_experiment(run), np.random.default_rng(0), []
    for user in map(str, range(users)):
        version = experiment.version_for(user)
        if version == experiment.control or random.random() >= lost:
            lists += [
                shown(user, [str(day)], version, "home", THEN + day * DAY, experiment.name)
                for day in range(4)
            ]
    store.put_lists(lists)
    followed = [each for each in lists if random.random() < rates[each.version]]
    columns = zip(
        *((each.user_id, each.item_ids[0], np.nan, each.time + 60) for each in followed), strict=True
    )
    store.put_events(Events.from_ids(*map(list, columns)))


def test_a_planted_gain_of_a_tenth_is_found_and_reported(run, store, versions):
    store.put_lists([shown("before", ["a"], versions[0])])
    recsys.start_experiment(run, versions[1])
    simulate(run, store, 8000, dict(zip(versions, [0.4, 0.44], strict=True)))
    recsys.promote(run, versions[1])
    found = json.loads(CliRunner().invoke(main, ["results", str(run), "--json"]).stdout)
    control, challenger = found["arms"]
    assert ([control["version"], challenger["version"]], control["users"] + challenger["users"]) == (
        versions,
        8000,
    )
    assert found["difference"] == pytest.approx(challenger["rate"] - control["rate"])
    assert (found["verdict"], found["warnings"]) == ("better", [])
    assert 0 < found["interval"][0] < 0.04 < found["interval"][1]
    page = Path(found["report"]).read_text("utf-8")
    assert ("<h1>The challenger is better" in page, page.count("<polyline")) == (True, 2)


def test_arms_that_do_not_fit_the_share_get_a_warning(run, store, versions):
    recsys.start_experiment(run, versions[1])
    simulate(run, store, 2000, dict.fromkeys(versions, 0.4), lost=0.3)
    output = CliRunner().invoke(main, ["results", str(run)]).stdout
    assert output.startswith("A tie")
    assert "do not fit the share" in output


def test_without_lists_it_says_how_to_get_some(run, store, versions):
    assert "with a placement" in CliRunner().invoke(main, ["results", str(run)]).stdout
    recsys.start_experiment(run, versions[1])
    found = json.loads(CliRunner().invoke(main, ["results", str(run), "--json"]).stdout)
    assert [(arm["lists"], arm["rate"]) for arm in found["arms"]] == [(0, None)] * 2
    assert (found["verdict"], found["interval"]) == ("tie", None)


def test_a_store_that_does_not_exist_is_an_error(run, tmp_path):
    with pytest.raises(recsys.RecsysError, match=r"lvie\.db"):
        recsys.results(run, store=str(tmp_path / "lvie.db"))

"""Logs as shops, players and analytics tools export them."""

import json

import numpy as np
import pandas as pd
import pytest

from recsys.data.dataset import load_dataset, read_pairs
from recsys.data.options import ReadOptions
from recsys.errors import RecsysError

N = np.arange(120)
USERS, ITEMS, ORDERS = 10 + N // 2 % 20, 200 + N * 7 % 31, 500 + N // 2
DAYS = pd.date_range("2024-01-01", periods=len(N)).strftime("%Y-%m-%d")


def read(columns, **options):
    return load_dataset(pd.DataFrame(columns), ReadOptions(**options))


def pairs(dataset):
    events = dataset.events
    ids = events.users.labels(events.user_rows), events.items.labels(events.item_rows)
    return list(zip(*(column.to_pylist() for column in ids), strict=True))


@pytest.mark.parametrize("name", ["kind", "eventType", "Event Name", "action", "feedback_type", "status"])
def test_kinds_are_counted_as_goals_or_negative(name):
    log = {"user": 1, "item": 1, name: ["View", "view", "Add to cart", "refund"], "price": 9.5}
    dataset = read(log)
    assert list(dataset.events.kinds) == ["view", "view", "add_to_cart", "refund"]
    assert "goal kinds: view 2, add_to_cart 1\n  negative kinds: refund 1" in dataset.summary()
    assert read(log, goal="addToCart,only_in_the_store", negative="view").summary().splitlines()[-3:] == [
        "  goal kinds: add_to_cart 1",
        "  other kinds: refund 1",
        "  negative kinds: view 2",
    ]


def test_what_only_sounds_like_a_kind_or_a_weight_is_none():
    events = read({"user": 1, "item": [1, 2], "rating": 3, "type": ["TV", "Film"], "quantity": 2}).events
    assert (events.kinds, events.weights) == (None, None)
    assert read({"user": USERS, "item": ITEMS, "event": [f"Concert {n}" for n in N]}).events.kinds is None
    assert read({"order_id": ORDERS, "item": ITEMS, "weight": 250.0, "colour": "red"}).events.weights is None
    with pytest.raises(RecsysError, match="thumbs in column 'action'"):
        read({"user": 1, "item": [1, 2], "action": ["up", "down"]})


def test_a_log_is_asked_only_about_numbers_that_may_be_ratings():
    log = {"order_id": ORDERS, "user": USERS, "item": ITEMS, "price": N * 1.5, "shop_id": N % 3}
    assert len(read(log).events) == len(N)
    with pytest.raises(RecsysError, match="in column 'note'\\."):
        read(log | {"note": N % 5 + 1})


def test_a_negative_quantity_is_a_return_and_zero_stays():
    lines = {"user": 1, "item": 1, "quantity": [3, -2, 0, -1]}
    events = read(lines).events
    assert (events.weights.tolist(), list(events.kinds)) == ([3, 2, 0, 1], ["", "return", "", "return"])
    events = read(lines | {"kind": ["buy", "buy", "buy", "refund"]}).events
    assert list(events.kinds) == ["buy", "return", "buy", "refund"]


def test_quantities_as_accountants_write_them():
    events = read({"user": 1, "item": 1, "quantity": ["(2)", "3-", "1.125"]}, weight_column="quantity").events
    assert (events.weights.tolist(), list(events.kinds)) == ([2, 3, 1.125], ["return", "return", ""])
    with pytest.raises(RecsysError, match=r"row 3.*may mark thousands"):
        read({"user": 1, "item": 1, "quantity": ["2", "3", "1.200"]})


def test_a_kind_is_one_in_any_unicode_form():
    assert (
        len(set(read({"user": 1, "item": 1, "kind": ["aim\u00e9 fort", "aime\u0301 fort"]}).events.kinds))
        == 1
    )


def test_values_are_ratings_for_one_kind_only():
    log = {"user": 1, "item": [1, 2, 3], "kind": ["rating", "watch", "search"], "value": ["4", "93", "mug"]}
    with pytest.raises(RecsysError, match="'value'"):
        read(log)
    np.testing.assert_equal(read(log, rating_column="value").events.ratings, [4, np.nan, np.nan])
    ratings = read(log, rating_column="value", rating_kind="Watch").events.ratings
    np.testing.assert_equal(ratings, [np.nan, 93, np.nan])
    with pytest.raises(RecsysError, match="rating_kind needs kind_column"):
        read({"user": 1, "item": [1], "rating": 3}, rating_kind="rate")


@pytest.mark.parametrize("visit", ["session_id", "InvoiceNo", "anonymousId"])
def test_a_guest_is_their_session_and_never_the_user_of_that_number(visit):
    log = {"user": [5, None, None, None], "item": [1, 2, 3, 4], visit: [1, 5, 5, 6]}
    dataset = read(log)
    users = ["5", "guest-session:5", "guest-session:5", "guest-session:6"]
    assert [user for user, _ in pairs(dataset)] == read_pairs(pd.DataFrame(log))[0].to_pylist() == users
    assert "guests: 2 of the users, with 3 events" in dataset.summary()
    assert ("sessions: 3" in dataset.summary()) == (visit != "anonymousId")
    with pytest.raises(RecsysError, match="row 4, column 'user': the id is missing"):
        read(log | {visit: [1, 5, 5, None]})


def test_a_browser_holds_a_guests_views_and_order_together():
    log = {"user_id": None, "user_pseudo_id": "b", "order_id": [None, 9], "item": [1, 2]}
    assert pairs(read(log)) == [("guest-session:b", "1"), ("guest-session:b", "2")]


def test_without_users_the_session_is_the_user():
    dataset = read({"basket_id": [7, 7, 8], "item": [1, 2, 1]})
    assert pairs(dataset) == [("7", "1"), ("7", "2"), ("8", "1")]
    assert pd.factorize(dataset.events.sessions)[0].tolist() == [0, 0, 1]


def test_a_page_view_without_an_item_is_left_out_and_counted(load):
    dataset = load("user,item,event\n1,,page_view\n1,2,purchase\n,,\n")
    assert pairs(dataset) == [("1", "2")]
    assert "left out: 1 row without a user or an item" in dataset.summary()
    with pytest.raises(RecsysError, match="no row with both"):
        load("user,item,event\n1,,page_view\n")


@pytest.mark.parametrize("marker", ["NA", "(not set)", "0", "-1", "null"])
@pytest.mark.parametrize("role", ["user", "item", "session"])
def test_a_marker_with_far_more_rows_than_any_id_is_refused(role, marker):
    log = {"user": USERS, "item": ITEMS, "session": ORDERS}
    rare = log | {role: np.where(N < 5, marker, log[role].astype(str))}
    assert len(read(rare).events) == len(N)
    log[role] = np.where(N < 40, marker, log[role].astype(str))
    with pytest.raises(RecsysError, match=f"the {role} .* has 40 rows.*missing_id"):
        read(log)
    blank = log | {role: np.where(N < 40, "", log[role])}
    marked, expected = read(log, missing_id=["?", marker]), read(blank, skip_bad_rows=True)
    assert pairs(marked) == pairs(expected)
    np.testing.assert_equal(marked.events.sessions, expected.events.sessions)
    assert len(read(log, missing_id="").events) == len(N)


def test_the_most_popular_of_items_numbered_by_popularity_is_no_marker():
    items = np.random.default_rng(0).zipf(2.2, 2000) - 1
    assert read({"user": np.arange(2000) % 50, "item": items}).events.items.row(0) == 0


WRONG_IDS = {
    "user": {"order_id": ORDERS, "customer_id": ORDERS + 9000, "customer_unique_id": USERS, "item": ITEMS},
    "item, a new one a line": {"user": USERS, "item_id": N, "product_id": ITEMS},
    "item, its place in the order": {"user": USERS, "item_id": N % 2 + 1, "product_id": ITEMS},
    "item, its title": {"user": USERS, "title": [f"Mug {item // 2}" for item in ITEMS], "doc_id": ITEMS},
}


@pytest.mark.parametrize("case", WRONG_IDS)
def test_an_id_that_the_data_contradicts_brings_a_question(case):
    log, option = WRONG_IDS[case], case.partition(",")[0] + "_column"
    wrong, right = list(log)[1:3]
    with pytest.raises(RecsysError, match=f"'{wrong}'.*'{right}'.*{option}"):
        read(log)
    assert pairs(read(log, **{option: right})) == pairs(read({"user": USERS, "item": ITEMS}))


def test_ids_that_agree_bring_no_question():
    log = {"user_id": USERS, "account_id": USERS // 2, "item_id": ITEMS, "album_id": ITEMS // 3, "sku": N}
    assert read(log).columns == {"user": "user_id", "item": "item_id"}
    assert read({"user": USERS, "product": "Mug", "product_code": ITEMS}).columns["item"] == "product_code"


def test_dates_are_the_time_whatever_their_name_and_never_the_item(load):
    log = {"user": USERS, "show": DAYS, "title": ITEMS, "birthday": "1990-01-01"}
    assert read(log).columns == {"user": "user", "item": "title", "time": "show"}
    assert read({"user": 1, "item": [1], "received_at": 1_700_000_000}).columns["time"] == "received_at"
    content = "".join(
        f"{user},{day},{item + 4 * 10**8},1\n" for user, day, item in zip(USERS, DAYS, ITEMS, strict=True)
    )
    with pytest.raises(RecsysError, match="column 4 need not hold ratings"):
        load(content)
    assert load(content, ratings=False).columns == {"user": "1", "item": "3", "time": "2"}


ORDERS_WITH_LINES = [
    {
        "user": {"id": 1},
        "date": "1970-01-02",
        "items": [{"id": 7, "qty": 2}, {"id": 8, "qty": 1}],
        "tags": ["a"],
    },
    {"user": {"id": 2}, "date": "1970-01-03", "items": [], "tags": ["a", "b", "c"]},
    {"user": {"id": 3}, "date": "1970-01-04", "items": [{"id": 7, "qty": 5}], "tags": None},
]


@pytest.mark.parametrize("options", [{}, {"user_column": "user.id", "item_column": "items.id"}])
@pytest.mark.parametrize("form", ["json", "parquet", "frame"])
def test_records_have_dotted_names_and_a_list_gives_an_event_an_element(write, form, options):
    source = pd.DataFrame(ORDERS_WITH_LINES)
    if form != "frame":
        source = write(
            getattr(source, f"to_{form}")(**{"orient": "records"} if form == "json" else {}), f"r.{form}"
        )
    dataset = load_dataset(source, ReadOptions(**options))
    assert pairs(dataset) == [("1", "7"), ("1", "8"), ("3", "7")]
    assert (dataset.events.weights.tolist(), (dataset.events.times / 86_400).tolist()) == (
        [2, 1, 5],
        [1, 1, 3],
    )


def test_records_may_differ_and_a_bad_element_is_named_by_its_line(load):
    records = [{"user": 1, "event": "page", "properties": {"path": "/"}}] * 150
    records += [{"user": 1, "event": "buy", "properties": {"products": [{"sku": 5}, {"sku": "a"}]}}]
    assert pairs(load("\n".join(map(json.dumps, records)), "r.jsonl")) == [("1", "5"), ("1", "a")]
    with pytest.raises(RecsysError, match="line 2, column 'rating'"):
        load('{"user":1,"item":[1,2],"rating":[3,4]}\n{"user":2,"item":[1,2],"rating":[3,"x"]}', "r.jsonl")
    with pytest.raises(RecsysError, match="row 1: the lists in 'item' and 'rating' differ in length"):
        read({"user": [1], "item": [[1, 2, 3]], "rating": [[4, 5]]})


def test_what_a_record_says_of_the_item_is_not_said_of_the_event():
    log = {"user": [1], "product": [{"id": 2, "rating": 4.3}], "replies": [[{"date": "2024-01-01"}] * 2]}
    assert read(log).columns == {"user": "user", "item": "product.id"}


@pytest.mark.parametrize(
    ("spell", "separator"), [(" ".join, " "), ("|".join, "|"), (str, ","), (json.dumps, ",")]
)
def test_several_items_in_a_cell_are_refused_until_the_separator_is_given(spell, separator):
    lists = [[str(item) for item in ITEMS[user : 2 * user + 1]] for user in range(8)]
    log = {"user": range(8), "items": list(map(spell, lists))}
    with pytest.raises(RecsysError, match="are lists of several items"):
        read(log)
    expected = [(str(user), item) for user, items in enumerate(lists) for item in items]
    assert pairs(read(log, item_separator=separator)) == expected
    assert len(read(log, item_separator="").events) == 8


def test_lists_of_words_are_lists_but_titles_and_compound_ids_are_not():
    with pytest.raises(RecsysError, match="are lists"):
        read({"user": range(4), "items": ["milk,tea,jam", "tea,milk", "jam,milk,tea", "tea"]})
    for spelling in ("Matrix {}, The (1999)", "v1|{}|0", "shirt {}|red"):
        assert len(read({"user": USERS, "item": list(map(spelling.format, ITEMS))}).events.items) == 31


def test_lines_or_columns_of_lists_without_a_header_are_refused_as_such(load):
    with pytest.raises(RecsysError, match="each line were a user and a list of their items"):
        load("".join(f"{user} {' '.join(map(str, ITEMS[: user + 2]))}\n" for user in range(9)))
    with pytest.raises(RecsysError, match="column 3 are lists"):
        load("".join(f"{n}\tU{n % 3}\tN{n} N2 N3 N4 N5\n" for n in range(9)), ratings=False)


@pytest.mark.parametrize(
    ("source", "facts"),
    [
        ("online-retail/invoices.csv.gz", ["221,204 unrated", "return 3,852", "with 46,428 events"]),
        ("deskdrop/interactions.csv.gz", ["72,312 unrated", "view 61,086", "sessions: 28,740"]),
    ],
)
def test_real_exports_need_no_option(real_data, source, facts):
    summary = load_dataset(real_data(source)).summary()
    assert [fact for fact in facts if fact not in summary] == []

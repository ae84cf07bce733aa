"""Filters, boosts, caps, exploration and pages, each against brute force."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys import RecsysError
from recsys.lists.pipeline import FEW_EVENTS, FEW_ITEMS

ALL = 10_000
# Each filter, and the same in pandas.
FILTERS = [
    ({}, "price > 0"),
    ({"brand": "Acme"}, "brand == 'Acme'"),
    ({"brand": {"$nin": ["Acme", "Cog"]}}, "brand not in ['Acme', 'Cog']"),
    ({"price": {"$gt": 10, "$lte": 90}}, "10 < price <= 90"),
    ({"price": {"$lt": 3}}, "price < 3"),
    ({"price": {"$gt": 500}}, "price > 500"),
    ({"category": "Aisle 2"}, "category.str.startswith('Aisle 2')"),
    ({"$or": [{"year": {"$gte": 2000}}, {"brand": "Bolt"}]}, "year >= 2000 or brand == 'Bolt'"),
    ({"brand": {"$ne": "Echo"}, "year": {"$lt": 2015}}, "brand != 'Echo' and year < 2015"),
]
filters, users = st.sampled_from(FILTERS), st.sampled_from(["u0", "u1", "u7", "u19", "nobody"])
seens, factors = st.sampled_from([None, "exclude", "allow", "only"]), st.sampled_from([0.01, 0.5, 3, 100])
boosts = st.lists(st.tuples(st.sampled_from(FILTERS[1:]), factors), max_size=2)
caps = st.dictionaries(st.sampled_from(["brand", "category"]), st.sampled_from([1, 2, 40]))


@pytest.fixture(scope="module", params=["kiosk", "market"])
def shop(request):
    found = request.getfixturevalue(request.param)
    assert (len(found.items) > 2 * FEW_ITEMS) == (request.param == "market")
    return found


def matching(shop, query):
    return set(shop.items.query(query)["item_id"])


def eligible(shop, user, query, seen):
    own = shop.events[shop.events["user_id"] == user]
    bought, refunded = (set(own["item_id"][own["kind"] == kind]) for kind in ("purchase", "refund"))
    items = matching(shop, query)
    by_seen = {None: items - refunded, "allow": items, "exclude": items - set(own["item_id"])}
    return (by_seen | {"only": (items & bought) - refunded})[seen]


def as_rules(drawn):
    return [{"where": where, "by": factor} for (where, _), factor in drawn]


@given(users, filters, seens, boosts, st.sampled_from([1, 10, 300, ALL]))
def test_a_list_is_short_only_if_fewer_items_are_eligible(shop, user, filter, seen, drawn, n):
    answer = shop.trained.recommend(user, n, where=filter[0], seen=seen, boost=as_rules(drawn))
    expected = eligible(shop, user, filter[1], seen)
    assert len(answer) == answer["item_id"].nunique() == min(n, len(expected))
    assert set(answer["item_id"]) <= expected
    assert answer["score"].is_monotonic_decreasing


@given(users, st.sampled_from([FILTERS[1], FILTERS[4], FILTERS[6]]))
def test_a_narrow_filter_gives_the_best_of_the_items_that_pass_it(shop, user, filter):
    ranked = shop.trained.recommend(user, ALL, include=shop.items["item_id"])["item_id"]
    answer = shop.trained.recommend(user, where=filter[0])
    assert answer["item_id"].tolist() == ranked[ranked.isin(matching(shop, filter[1]))][:10].tolist()


@given(users, filters, boosts)
def test_a_boost_multiplies_the_scores_of_matching_items(shop, user, filter, drawn):
    ranked = (
        ALL if len(matching(shop, filter[1])) <= FEW_ITEMS else 50
    )  # beyond the candidates, scores only fall
    plain = shop.trained.recommend(user, ranked, where=filter[0]).set_index("item_id")["score"]
    boosted = shop.trained.recommend(user, ALL, where=filter[0], boost=as_rules(drawn))
    for (_, query), factor in drawn:
        plain[plain.index.isin(matching(shop, query))] *= factor
    np.testing.assert_allclose(boosted.set_index("item_id")["score"][plain.index], plain, rtol=1e-3)


def test_a_strong_boost_reaches_items_that_were_no_candidates(shop):
    where, query = FILTERS[4]
    answer = shop.trained.recommend("nobody", ALL, boost=[{"where": where, "by": 1e6}])
    cheap = matching(shop, query) & set(shop.events["item_id"])
    assert cheap
    assert cheap <= set(answer["item_id"][: len(matching(shop, query)) + 3])


def by_hand(shop, usual, new, at_most, explore, n):
    """Place by place, the first item of the due list that is not listed yet and breaks no cap."""
    labels, counts, listed = shop.items.set_index("item_id").to_dict("index"), Counter(), {}
    usual, new = iter(usual), iter(new)

    def first(items):
        free = (item for item in items if item not in listed)
        return next(
            (i for i in free if all(counts[labels[i][f]] < most for f, most in at_most.items())), None
        )

    while len(listed) < n:
        is_due = (len(listed) + 1) % round(1 / explore) == 0 if explore else False
        explored = first(new) if is_due else None
        if (item := explored or first(usual)) is None:
            break
        listed[item] = explored is not None
        counts.update(labels[item][field] for field in at_most)
    return listed


@given(users, filters, seens, boosts, caps, st.sampled_from([0, 0.2, 0.5]), st.sampled_from([10, 60, 400]))
def test_caps_and_exploration_rearrange_the_list_place_by_place(
    shop, user, filter, seen, drawn, at_most, explore, n
):
    options = {"where": filter[0], "seen": seen, "boost": as_rules(drawn)}
    usual = shop.trained.recommend(user, ALL, **options)["item_id"]
    new = shop.trained.recommend(user, ALL, explore=1, **options).query("explored")["item_id"]
    audiences = shop.events.query("kind != 'refund'").groupby("item_id")["user_id"].nunique()
    assert set(new) == set(usual) - set(audiences.index[audiences >= FEW_EVENTS])

    answer = shop.trained.recommend(user, n, at_most=at_most, explore=explore, **options)
    expected = by_hand(shop, usual, new, at_most, explore, n)
    assert answer["item_id"].tolist() == list(expected)
    assert not explore or answer["explored"].tolist() == list(expected.values())


@settings(max_examples=15)
@given(users, filters, seens, boosts, caps, st.sampled_from([0, 0.3]), st.sampled_from([0, 0.5]))
def test_pages_join_into_the_long_list(shop, user, filter, seen, drawn, at_most, explore, diversity):
    options = {"where": filter[0], "seen": seen, "boost": as_rules(drawn), "at_most": at_most}
    options |= {"explore": explore, "diversity": diversity}
    bounds = (0, 3), (3, 7), (10, 140), (150, 250), (400, ALL)
    pages = [shop.trained.recommend(user, n, offset=offset, **options) for offset, n in bounds]
    whole = shop.trained.recommend(user, ALL, **options)
    assert pd.concat(pages)["item_id"].tolist() == whole["item_id"].tolist()


@pytest.mark.parametrize(
    ("options", "field", "message"),
    [
        ({"where": {"prize": 3}}, "where", "did you mean price[?]"),
        ({"where": {"price": {"$lt": "cheap"}}}, "where", "price holds numbers"),
        ({"boost": [{"where": {"brnad": "Acme"}, "by": 2}]}, "boost", "did you mean brand[?]"),
        ({"at_most": {"brnad": 2}, "include": []}, "at_most", "did you mean brand[?]"),
        ({"rank_by": "rating"}, "rank_by", "without ratings"),
    ],
)
def test_a_wrong_rule_is_laid_to_its_own_field(kiosk, options, field, message):
    with pytest.raises(RecsysError, match=message) as refusal:
        kiosk.trained.recommend("u1", **options)
    assert refusal.value.field == field

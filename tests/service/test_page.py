"""The page in a real browser. A script error, or a request to another host, fails any of these tests."""

import json
import re
import shutil

import pandas as pd
import pytest
from playwright.sync_api import expect, sync_playwright

import recsys

PHONE = {"width": 390, "height": 740}
DESKTOP = {"width": 1200, "height": 800}


@pytest.fixture(scope="module")
def browser(unavailable):
    chromium = shutil.which("chromium") or unavailable("chromium is not installed")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    context = browser.new_context(viewport=PHONE)
    errors, urls = [], []
    context.on("weberror", lambda error: errors.append(error.error))
    context.on("request", lambda request: urls.append(request.url))
    yield context.new_page()
    context.close()
    assert errors == []
    assert all(url.startswith("http://127.0.0.1:") for url in urls)


def names(items):
    return [item.get("title", f"Item {item['item_id']}") for item in items]


def expect_list(page, server, **request):
    """Waits until the page shows what the service recommends for this request."""
    expected = names(server.post("/v1/recommend", **request)["items"])
    expect(page.locator("#recommended .title")).to_have_text(expected)
    expect(page.locator("#recommended-panel")).to_have_attribute("aria-busy", "false")


def fives(*items):
    return [{"item_id": item, "rating": 5} for item in items]


def rate(page, item, rating=5):
    page.get_by_role("searchbox").fill(f"film {item}")
    expect(page.locator("#found .title").first).to_have_text(f"Film {item}")
    page.locator("#found li").first.get_by_label(f"Rate {rating}", exact=True).click()


def look_up(page, user):
    page.get_by_label("User id").fill(user)
    page.keyboard.press("Enter")


def alter(page, route, change):
    """Passes each of this route's answers through `change`."""
    page.route(f"**/v1/{route}*", lambda asked: asked.fulfill(json=change(asked.fetch().json())))


def test_ratings_outlive_a_reload_and_back_changes_only_the_view(page, server):
    page.goto(server.url)
    rate(page, 33)
    rate(page, 35)
    page.reload()
    expect(page.get_by_role("searchbox")).to_have_value("film 35")
    expect(page.locator("#found").get_by_label("Rate 5")).to_be_checked()
    expect_list(page, server, ratings=fives(33, 35))
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("film 33")
    expect_list(page, server, ratings=fives(33, 35))

    page.goto("about:blank")
    page.goto(server.url)
    expect_list(page, server, ratings=fives(33, 35))


def test_all_tabs_follow_one_copy_of_the_ratings(page, server):
    page.goto(server.url)
    rate(page, 31)
    second = page.context.new_page()
    second.goto(server.url)
    rate(second, 33)
    expect_list(page, server, ratings=fives(31, 33))
    page.reload()
    rate(page, 35)
    expect_list(second, server, ratings=fives(31, 33, 35))
    second.locator("#found").get_by_label("Remove Film 33").click()
    expect_list(page, server, ratings=fives(31, 35))


def test_ratings_outlive_a_retraining_and_stay_out_of_other_data(page, serve, own_run, ratings):
    def serve_next(noun):
        items = pd.DataFrame({"item_id": ratings["item_id"].unique()})
        items["title"] = f"{noun} " + items["item_id"].astype(str)
        version = recsys.train(ratings, items=items, sweeps=2, epochs=1).save(own_run).name
        expect(page.locator("#model")).to_have_text(f"Model {version}")

    with serve(own_run) as server:
        page.goto(server.url)
        rate(page, 33)
        serve_next("Book")
        expect(page.locator("#foreign-note")).to_have_text("Not used: 1 item that you chose on other data.")
        expect_list(page, server)
        page.get_by_role("searchbox").fill("book 33")
        expect(page.locator("#found .title").first).to_have_text("Book 33")
        page.locator("#found li").first.get_by_label("Rate 1").click()
        expect_list(page, server, ratings=[{"item_id": 33, "rating": 1}])

        serve_next("Film")
        expect_list(page, server, ratings=fives(33))
        expect(page.locator("#mine .title")).to_have_text(["Film 33"])


def test_without_a_title_the_name_of_the_data_decides(page, server):
    served = {"model": "first", "source": "shop-2024-05-01.csv"}
    alter(page, "model", lambda model: model | served)
    page.goto(f"{server.url}/#q=60")
    page.locator("#found li[data-item='60']").get_by_label("Rate 5").click()
    served.update(model="second", source="shop-2024-05-02.csv")
    page.reload()
    expect_list(page, server, ratings=fives(60))

    served.update(model="third", source="library.csv")
    page.reload()
    expect(page.locator("#mine-heading")).to_have_text("Your ratings (0)")
    expect_list(page, server)
    page.locator("#mine-heading").click()
    page.get_by_role("button", name="It is the same data").click()
    expect_list(page, server, ratings=fives(60))
    expect(page.locator("#foreign")).to_be_hidden()


def test_a_list_from_middling_ratings_says_why_it_has_no_reasons(page, server):
    page.goto(server.url)
    rate(page, 33, 3)
    expect(page.locator("#reasons-note")).to_contain_text("A reason is an item rated 4 or more")
    rate(page, 33, 5)
    expect(page.locator(".reasons").first).to_be_visible()
    expect(page.locator("#reasons-note")).to_be_hidden()
    expect(page.locator("#no-ratings")).to_be_hidden()


def test_a_phone_shows_the_answer_to_a_look_up_and_to_a_shared_link(page, server):
    page.goto(f"{server.url}/#q=film")
    expect(page.locator("#found li")).to_have_count(5)
    look_up(page, "2")
    expect(page.locator("#recommended li").nth(2)).to_be_in_viewport()
    expect(page.locator("#history-heading")).to_be_in_viewport()

    page.goto("about:blank")
    page.goto(f"{server.url}/#q=film&similar=33")
    expect(page.locator("#recommended li").nth(2)).to_be_in_viewport()
    expect(page.get_by_role("heading", name="Similar to Film 33")).to_be_in_viewport()


@pytest.mark.parametrize("back", ["the browser's", "the page's"])
def test_back_from_similar_items_returns_to_the_same_place(page, server, back):
    page.goto(server.url)
    page.get_by_role("button", name="Show more").click()
    expect_list(page, server, n=20)
    similar = page.locator("#recommended").get_by_role("button", name="Similar to").nth(16)
    similar.evaluate("button => button.scrollIntoView({block: 'center'})")
    before = similar.bounding_box()["y"]
    similar.click()
    expect(page.get_by_role("heading", name="Similar to")).to_be_in_viewport()
    if back == "the browser's":
        page.go_back()
    else:
        page.get_by_role("button", name="Back to the recommendations").click()
    expect_list(page, server, n=20)
    expect(similar).to_be_focused()
    assert similar.bounding_box()["y"] == pytest.approx(before, abs=2)


def test_a_tag_in_a_link_is_taken_in_any_case_or_else_refused(page, server):
    page.goto(f"{server.url}/#tag=comedy")
    expect_list(page, server, tag="Comedy")
    expect(page.get_by_label("Genre or tag")).to_have_value("Comedy")
    page.goto(f"{server.url}/#tag=opera")
    expect(page.locator("#recommended-panel").get_by_role("alert")).to_contain_text("'opera'")
    expect(page.locator("#trouble")).to_be_hidden()
    page.get_by_label("Genre or tag").select_option("")
    expect_list(page, server)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_the_keyboard_reaches_everything_in_a_few_steps(page, server):
    page.goto(server.url)
    expect_list(page, server)
    for _ in range(3):
        page.keyboard.press("Tab")
    expect(page.get_by_label("User id")).to_be_focused()
    page.keyboard.press("Shift+Tab")
    page.keyboard.type("film 33")
    expect(page.locator("#found .title")).to_have_text(["Film 33"])
    for key in "Enter", "Tab", "Tab", *["ArrowRight"] * 4:
        page.keyboard.press(key)
    expect_list(page, server, ratings=fives(33))
    expect(page.locator("#found").get_by_label("Rate 5")).to_be_focused()
    expect(page.locator(".reasons").first).to_contain_text("the 5 for Film 33")


def test_a_search_says_how_many_match_and_offers_more(page, server):
    page.goto(server.url)
    page.get_by_label("Search titles").fill("flim")
    expect(page.locator("#search-note")).to_have_text("The first 5 of 58 results.")
    page.get_by_role("button", name="More results").click()
    expect(page.locator("#found .title")).to_have_text(
        names(server.get("/v1/items", q="flim", n=15)["items"])
    )
    page.get_by_label("Search titles").fill("zebra")
    expect(page.locator("#search-note")).to_have_text("Nothing matches.")
    expect(page.get_by_role("button", name="More results")).to_be_hidden()


def test_titles_and_ids_stay_text_and_fit_a_phone(page, server, markup_title):
    page.goto(server.url)
    page.get_by_label("Search titles").fill("sons")
    expect(page.locator("#found .title")).to_have_text([markup_title])
    page.locator("#found").get_by_label("Rate 5").click()
    expect(page.locator("#recommended")).to_contain_text(markup_title)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    look_up(page, "<img src=x>&q=1")
    page.reload()
    expect(page.locator("#history-heading")).to_have_text("User <img src=x>&q=1 has no history")
    expect(page.locator("img")).to_have_count(0)


def test_a_users_history_is_whole_and_apart_from_the_visitors(page, server, model):
    user = model.test_events.users.ids[0].as_py()
    history = model.history(user)
    page.set_viewport_size(DESKTOP)
    page.goto(server.url)
    rate(page, 33)
    look_up(page, user)
    expect_list(page, server, user_id=user)
    expect(page.locator("#history-heading")).to_have_text(f"User {user} has {len(history)} ratings")
    expect(page.locator("#recommended").get_by_role("radio")).to_have_count(0)
    page.get_by_role("button", name="Show all").click()
    expect(page.locator("#history li")).to_have_count(len(history))
    held_out = page.locator("#history li", has_text="held out")
    assert {row.get_attribute("data-item") for row in held_out.all()} == set(
        history["item_id"][history["source"] == "held_out"]
    )
    assert held_out.count() > 0

    page.get_by_role("button", name="Back to your own list").click()
    expect_list(page, server, ratings=fives(33))
    expect(page.get_by_label("User id")).to_have_value("")
    page.get_by_role("button", name="Clear all").click()
    expect_list(page, server)


def test_an_error_stays_until_its_own_request_succeeds(page, server):
    page.goto(server.url)
    expect_list(page, server)
    page.route("**/v1/recommend*", lambda route: route.abort())
    rate(page, 33)
    expect(page.get_by_role("alert")).to_have_text("The server did not answer.")
    page.get_by_role("searchbox").fill("film 35")
    expect(page.locator("#found .title")).to_have_text(["Film 35"])
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator("#recommended-panel")).to_contain_class("stale")

    page.unroute("**/v1/recommend*")
    expect_list(page, server, ratings=fives(33))
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_slow_request_shows_and_cannot_overwrite_a_newer_one(page, server):
    page.goto(server.url)
    expect_list(page, server)
    held = []
    page.route("**/v1/recommend*", lambda route: route.continue_() if held else held.append(route))
    rate(page, 33)
    expect(page.locator("#recommended")).to_have_css("opacity", "0.5")
    rate(page, 35)
    expect_list(page, server, ratings=fives(33, 35))
    assert held[0].request.failure == "net::ERR_ABORTED"


def test_a_recommendation_is_rated_where_it_stands_even_by_a_double_click(page, server):
    items = server.post("/v1/recommend")["items"]
    page.goto(server.url)
    assert page.locator("#recommended li").first.bounding_box()["y"] < PHONE["height"] / 2
    row = page.locator(f"#recommended li[data-item='{items[5]['item_id']}']")
    expect(row).to_contain_text(re.compile(rf"Predicted {items[5]['rating']:.1f} ± \d\.\d"))
    expect(row.get_by_role("img", name="Chance of each rating")).to_be_visible()
    row.scroll_into_view_if_needed()
    before = row.bounding_box()["y"]

    row.get_by_label("Rate 4").dblclick()
    expect(page.locator("#recommended-note")).to_have_text("From your 1 rating.")
    expect(row.get_by_label("Rate 4")).to_be_checked()
    expect(row.locator(".estimate")).to_have_text("You rated 4")
    expect(row.get_by_role("img")).to_have_count(0)
    assert row.bounding_box()["y"] == pytest.approx(before, abs=2)
    following = server.post("/v1/recommend", ratings=[{"item_id": items[5]["item_id"], "rating": 4}])
    expect(page.locator("#recommended li:not(.rated) .title")).to_have_text(names(following["items"]))


def test_removing_a_rating_keeps_the_place(page, server):
    page.goto(server.url)
    for item in range(31, 37):
        rate(page, item)
    page.locator("#mine-heading").click()
    remove = page.locator("#mine").get_by_label("Remove Film 32")
    remove.evaluate("button => button.scrollIntoView({block: 'center'})")
    before = page.evaluate("scrollY")
    remove.dblclick()
    expect_list(page, server, ratings=fives(31, 33, 34, 35, 36))
    expect(page.locator("#mine").get_by_label("Remove Film 31")).to_be_focused()
    assert page.evaluate("scrollY") == before > 0


def test_variety_tags_more_and_similar_items(page, server):
    page.goto(server.url)
    with page.expect_request(lambda request: '"diversity":1' in (request.post_data or "")):
        page.get_by_label("Variety").fill("1")
    expect_list(page, server, diversity=1)
    page.get_by_label("Genre or tag").select_option("Drama")
    page.get_by_role("button", name="Show more").click()
    expect_list(page, server, diversity=1, tag="Drama", n=20)

    first = server.post("/v1/recommend", diversity=1, tag="Drama")["items"][0]
    page.locator("#recommended").get_by_role("button", name="Similar to").first.click()
    page.reload()
    expect(page.locator("#recommended-heading")).to_have_text(f"Similar to {names([first])[0]}")
    similar = server.get("/v1/similar", item_id=first["item_id"], tag="Drama")["items"]
    expect(page.locator("#recommended .title")).to_have_text(names(similar))
    page.get_by_role("button", name="Back to the recommendations").click()
    expect_list(page, server, diversity=1, tag="Drama", n=20)


def test_more_chooses_repeats_and_a_filter_which_similar_items_keep(page, shop):
    cheap = {"price": {"$lte": 50}}
    page.goto(f"{shop.url}/#user=1")
    expect_list(page, shop, user_id=1)
    seen, value = page.get_by_label("Items already had"), page.get_by_label("Value")
    expect(seen).to_be_hidden()
    page.get_by_text("More", exact=True).click()
    expect(seen.locator(":checked")).to_have_text("As trained: allow")
    seen.select_option("only")
    expect(page.locator("#recommended .title")).to_have_count(2)
    seen.select_option("exclude")
    expect_list(page, shop, user_id=1, seen="exclude")

    page.get_by_label("Field").select_option("price")
    page.get_by_label("Comparison").select_option("≤")
    value.fill("cheap")
    value.press("Enter")
    expect(page.locator("#recommended-panel").get_by_role("alert")).to_contain_text("price")
    value.fill("50")
    value.press("Enter")
    expect(page.locator("#recommended .title")).to_have_count(3)
    expect_list(page, shop, user_id=1, seen="exclude", where=cheap)
    expect(page.get_by_role("alert")).to_be_hidden()

    page.get_by_role("button", name="Similar to Ware 3").click()
    similar = shop.get("/v1/similar", item_id=3, where=json.dumps(cheap))["items"]
    assert len(similar) == 4
    expect(page.locator("#recommended .title")).to_have_text(names(similar))
    page.get_by_label("Similar by").select_option("together")
    expect(page.locator("#recommended .title")).to_have_text(["Ware 4"])


def test_a_link_holds_the_filter(page, shop):
    page.goto(f'{shop.url}/#field=item_id&comparison=in&value=3, "7"')
    expect(page.get_by_label("Value")).to_be_visible()
    expect(page.locator("#recommended .title")).to_have_count(2)
    expect_list(page, shop, include=[3, 7])


def test_kinds_and_counts_show_in_reasons_and_histories(page, shop):
    page.goto(shop.url)
    look_up(page, "1")
    day = re.compile("2023")
    expect(page.locator("#recommended li[data-item='1'] .reasons")).to_contain_text(
        "they had this 8 times (purchase)"
    )
    expect(page.locator("#history small")).to_have_text(["view", "8 times", day, "purchase", "8 times", day])


def test_without_baskets_similar_items_come_only_by_likeness(page, server):
    page.goto(f"{server.url}/#similar=33&by=together")
    similar = server.get("/v1/similar", item_id=33)["items"]
    expect(page.locator("#recommended .title")).to_have_text(names(similar))
    expect(page.get_by_label("Similar by")).to_be_hidden()


def test_without_ratings_items_are_picked(page, clicks_server):
    first = clicks_server.post("/v1/recommend")["items"][0]
    page.goto(clicks_server.url)
    page.locator("#recommended").get_by_label("Pick").first.dblclick()
    expect(page.locator("#recommended-note")).to_have_text("From your 1 pick.")
    page.reload()
    expect_list(page, clicks_server, events=[{"item_id": first["item_id"]}])
    expect(page.locator("main")).not_to_contain_text(
        re.compile("rating|predicted", re.I), use_inner_text=True
    )
    expect(page.get_by_text("trained without ratings, so it predicts none")).to_be_visible()
    look_up(page, "2")
    expect(page.locator("#history-heading")).to_have_text(re.compile(r"User 2 has \d+ events"))


def test_an_open_page_follows_a_new_model_with_half_stars_and_no_titles(page, serve, own_run, ratings):
    halves = pd.DataFrame({**ratings[["user_id", "item_id"]], "rating": ratings["rating"] / 2})
    with serve(own_run) as server:
        page.goto(server.url)
        rate(page, 33)
        version = recsys.train(halves, sweeps=3, epochs=1).save(own_run).name
        expect(page.locator("#model")).to_have_text(f"Model {version}")
        expect_list(page, server)
        page.locator("#mine-heading").click()
        page.get_by_role("button", name="It is the same data").click()
        expect(page.locator("#mine")).to_contain_text("Not used: this model has no rating of 5.")

        page.get_by_label("Search item ids").fill("7")
        expect(page.locator("#search-note")).to_contain_text("This model has no titles")
        expect(page.locator("#found .title").first).to_have_text("Item 7")
        page.locator("#found").get_by_label("Rate 1.5").first.click()
        expect_list(page, server, ratings=[{"item_id": 7, "rating": 1.5}])


def test_the_page_works_under_a_path_prefix(page, server):
    def strip_prefix(route):
        assert "/shop/" in route.request.url
        route.fulfill(response=route.fetch(url=route.request.url.replace("/shop/", "/")))

    page.route("**/*", strip_prefix)
    page.goto(f"{server.url}/shop/")
    rate(page, 33)
    expect_list(page, server, ratings=fives(33))
    assert page.url == f"{server.url}/shop/#q=film+33"
    page.unroute_all(behavior="ignoreErrors")


def test_the_page_asks_for_the_key_once(page, learned_server):
    page.goto(learned_server.url)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#key-form").get_by_role("alert")).to_have_text("That key was refused.")
    page.get_by_label("API key").fill("open-sesame")
    page.keyboard.press("Enter")
    rate(page, 33)
    page.reload()
    expect_list(page, learned_server, ratings=fives(33))

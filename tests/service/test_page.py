import shutil

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser(unavailable):
    chromium = shutil.which("chromium") or unavailable("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def page(browser):
    """A phone's screen. A script error, or a request to another host, fails the test."""
    page = browser.new_page(viewport={"width": 360, "height": 740})
    errors, urls = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: urls.append(request.url))
    yield page
    page.close()
    assert errors == []
    assert all(url.startswith("http://127.0.0.1:") for url in urls)


def recommended(page):
    return page.locator("#recommended .title")


def titles(server, **body):
    items = server.post("/v1/recommend", **body)["items"]
    return [item.get("title", f"Item {item['item_id']}") for item in items]


def test_rating_by_keyboard_changes_the_recommendations(page, server):
    page.goto(server.url)
    expect(recommended(page)).to_have_text(titles(server))
    for key in "Tab", "Tab", "Tab":
        page.keyboard.press(key)
    page.keyboard.type("film 33")
    expect(page.locator("#found .title")).to_have_text(["Film 33"])
    for key in ["Tab"] * 5 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_have_attribute("aria-pressed", "true")
    expect(recommended(page)).to_have_text(titles(server, ratings=[{"item_id": 33, "rating": 5}]))
    expect(page.locator(".reasons").first).to_contain_text("Film 33")
    expect(page.locator("#recommended").get_by_role("img", name="Chance of each rating")).to_have_count(10)
    page.keyboard.press("Enter")
    expect(recommended(page)).to_have_text(titles(server))


def test_titles_stay_text_and_fit_a_phone(page, server, markup_title):
    page.goto(server.url)
    page.get_by_label("Search titles").fill("sons")
    expect(page.locator("#found .title")).to_have_text([markup_title])
    page.locator("#found").get_by_label("Rate 5").click()
    expect(page.locator(".reasons").first).to_contain_text(markup_title)
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_looking_up_a_user(page, server, model):
    page.goto(server.url)
    page.get_by_label("User id").fill("2")
    page.keyboard.press("Enter")
    expect(page.locator("#user-note")).to_contain_text(str(len(model.history(2))))
    expect(recommended(page)).to_have_text(titles(server, user_id=2))
    page.get_by_label("User id").fill("<b>nobody</b>")
    page.keyboard.press("Enter")
    expect(page.locator("#user-note")).to_have_text("User <b>nobody</b> has no ratings.")


def test_the_page_asks_for_the_key_and_explains_a_learned_model(page, learned_server):
    page.goto(learned_server.url)
    page.get_by_label("API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That key was refused.")
    page.get_by_label("API key").fill("open-sesame")
    page.keyboard.press("Enter")
    expect(recommended(page)).to_have_text(titles(learned_server))
    expect(page.locator("#search-note")).to_contain_text("cannot take new ratings")

"""The dashboard's main paths in headless Chromium, against a real server."""

import shutil

import polars as pl
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.pictures import clip, cover, seeing
from tests.server.serving import EVENTS, ITEMS, eventually, in_a_process

expect.set_options(timeout=60_000)
SCRIPTS = {
    "zh": "今天在上海看王者荣耀比赛 #电竞",
    "hi": "भारतीय क्रिकेट टीम की शानदार जीत #क्रिकेट",
    "ar": "أجمل أهداف المباراة النهائية #كرة",
    "en": "<img src=x onerror=alert(1)> " + "unbroken" * 30 + " #long",
}
PAGES = ["catalogue", "review", "insights", "stories", "clusters", "try"]
PAGES += ["evaluation", "experiments", "changes", "accounts"]
PAGES += ["playground?user_id=music-fan0&why=travel-3", "user?user_id=music-fan0", "item?item_id=en", "item?item_id=ar"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("browsed")
    others = pl.DataFrame({"item_id": list(SCRIPTS), "title": list(SCRIPTS.values()), "language": list(SCRIPTS)})
    media = {
        "item_id": "clip",
        "title": "a clip",
        "cover": cover(folder, "music", 1),
        "video": clip(folder, "music", 2),
    }
    events = [*EVENTS, *({"user_id": f"reader{n}", "item_id": "hi", "event": "impression"} for n in range(9))]
    with seeing(folder, tmp_path_factory, "[server]\nrebuild_minutes = 0") as site:
        site.build(
            pl.concat([ITEMS, others, pl.DataFrame([media])], how="diagonal"), events, effort="quick", only="feed"
        )
        site.set_account("ann", password="a long password")
    with in_a_process(folder) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        path = shutil.which("chromium") or pytest.fail("These tests need `chromium` on the PATH.")
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])


@pytest.fixture
def visit(server, browser):
    """Logs in by keyboard on the way to a page. No page may raise an error or ask another host."""
    page, faults = browser.new_page(base_url=server.url), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
    page.on("request", lambda sent: sent.url.startswith((server.url, "data:")) or faults.append(sent.url))

    def logged_in(path, name="ann"):
        page.goto(path)
        page.get_by_label("Name").press_sequentially(name)
        page.keyboard.press("Tab")
        page.keyboard.type("a long password" if name == "ann" else server.keys.full.decode())
        page.keyboard.press("Enter")
        expect(page.get_by_role("button", name="Log out")).to_be_visible()
        return page

    yield logged_in
    page.close()
    assert faults == []


def test_a_new_user_clicks_and_the_feed_follows_with_paths_and_nothing_stored(visit, server):
    page, events = visit("/dashboard/playground"), server.get("/v1/status")["events"]
    page.locator("article", has_text="gam0").get_by_role("link", name="Click").click()
    expect(page.locator("article").first).to_contain_text("gaming-maker")
    expect(page.locator("article svg.paths").first).to_contain_text("tag: gaming")
    page.locator("summary").first.click()
    expect(page.get_by_role("cell", name="neighbours").first).to_be_visible()
    page.get_by_label("Why not this item?").fill("gam0")
    page.keyboard.press("Enter")
    page.locator("#answer a").first.click()
    expect(page.locator("#answer")).to_contain_text("already acted on it")
    assert server.get("/v1/status")["events"] == events


def test_review_by_keyboard_with_undo_and_a_language(visit, server):
    page = visit("/dashboard/review")
    first = page.locator(".question.current")
    expect(first).to_contain_text(SCRIPTS["hi"])  # the most seen
    tags = page.locator(".question [name=tag]").evaluate_all("all => all.map(one => one.value)")
    for key in "ajrau":
        page.keyboard.press(key)
    expect(page.locator("#status")).to_have_text(f"Took back: {tags[3]}")
    assert [(row["tag"], row["decision"]) for row in server.get("/v1/review", decided=True)] == [
        (tags[0], "accept"),
        (tags[2], "reject"),
    ]
    expect(page.locator("#waiting")).to_have_text(str(len(server.get("/v1/review"))))
    page.get_by_label("Language").select_option("ar")
    page.get_by_role("button", name="Filter").click()
    expect(first).to_contain_text(SCRIPTS["ar"])
    assert first.locator("h3 a").evaluate("link => getComputedStyle(link).direction") == "rtl"


def test_an_item_is_found_retagged_and_hidden(visit, server):
    page = visit("/dashboard/catalogue")
    page.get_by_role("searchbox").fill("荣耀")
    page.keyboard.press("Enter")
    page.wait_for_url("**/catalogue?q=*")
    page.get_by_role("link", name=SCRIPTS["zh"]).click()
    page.get_by_label("Another tag").fill("比赛直播")
    page.keyboard.press("Enter")
    expect(page.locator("#tags tr", has_text="比赛直播")).to_contain_text("accepted")
    eventually(lambda: server.get("/v1/trending", tag="比赛直播")["items"])
    page.get_by_role("button", name="Hide it").click()
    expect(page.get_by_role("button", name="Show it again")).to_be_visible()
    assert "zh" not in server.everything()
    expect(page.get_by_role("row", name="ann hide")).to_be_visible()


def test_covers_and_key_frames_are_shown_and_a_clip_is_tried(visit, tmp_path):
    page = visit("/dashboard/item?item_id=clip")
    page.wait_for_load_state("load")
    assert page.locator(".frames img").evaluate_all("all => all.map(one => one.naturalWidth)")[:3] == [96] * 3
    page.goto("/dashboard/try")
    page.get_by_label("Title").fill("An evening in #Lisbon")
    page.get_by_label("A picture or a clip").set_input_files(clip(tmp_path, "travel", 3))
    page.get_by_role("button", name="Read it").click()
    expect(page.locator("#tags")).to_contain_text("Lisbon")
    expect(page.get_by_alt_text("Picture 2")).to_be_visible()


def test_an_admin_evaluates_and_no_page_is_wider_than_a_phone(visit):
    page = visit("/dashboard/evaluation", "admin")
    page.get_by_role("button", name="Evaluate now").click()
    eventually(lambda: page.wait_for_timeout(500) or (page.reload() and not page.get_by_text("One is running").count()))
    expect(page.get_by_role("row", name="baseline: popularity").first.locator("svg line").first).to_be_attached()
    page.set_viewport_size({"width": 360, "height": 740})
    for path in "/", *(f"/dashboard/{name}" for name in PAGES):
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path

import shutil
import time

import pytest

from tests.server.serving import bearer, configured, eventually, ids, in_process
from tests.signals.taught import dump
from tests.tagging.tagged import quick_folder, unseen


@pytest.fixture(scope="module")
def tagging(tmp_path_factory):
    folder = shutil.copytree(quick_folder(tmp_path_factory), tmp_path_factory.mktemp("served") / "site")
    with in_process(configured(folder).path) as api:
        yield api


def test_posted_items_are_tagged_in_order_as_in_python_and_not_stored(tagging):
    stored = tagging.get("/v1/status")["items"]
    rows = [{"title": "guitar melody"}, {"item_id": "blank"}, {"Item ID": 7, "title": "wicket"}]
    items = tagging.call("POST", "/v1/tag", rows, n=2)["items"]
    assert [(item["item_id"], len(item["tags"])) for item in items] == [(None, 2), ("blank", 0), ("7", 2)]
    assert items[0]["tags"] == configured(tagging.folder).tag(title="guitar melody", n=2).drop("item_id").to_dicts()
    assert tagging.get("/v1/status")["items"] == stored
    assert tagging.post("tag", []) == {"items": []}
    assert {"tag", "relation", "target", "confidence"} == tagging.get("/v1/tag/rules")[0].keys()


@pytest.mark.parametrize(
    ("body", "query", "status"),
    [
        ({"title": "a"}, {}, 422),
        (["a"], {}, 422),
        ([{"title": "a"}], {"source": "generator"}, 422),
        ([{"title": "a"}], {"n": 101}, 422),
        ([{"title": "a"}] * 1001, {}, 413),
    ],
)
def test_a_bad_request_for_tags_is_refused(tagging, body, query, status):
    assert tagging.http.post("/v1/tag", json=body, params=query).status_code == status


def test_the_read_only_key_cannot_review(tagging):
    assert tagging.http.post("/v1/review", json=[], headers=bearer(tagging.keys.read)).status_code == 403


def test_a_decision_leaves_the_queue_and_reaches_lists_and_profiles(tagging):
    first, item_id = tagging.get("/v1/review")[0], unseen()["item_id"][0]
    said = [first | {"decision": "reject"}, {"item_id": item_id, "tag": "Ashes", "decision": True}]
    assert tagging.post("review", said)["changed"] == 2
    assert first not in tagging.get("/v1/review")
    assert len(tagging.get("/v1/review", decided=True)) == 2
    assert eventually(lambda: ids(tagging.get("/v1/trending", tag="ashes"))) == [item_id]
    tagging.record("ann", item_id)
    assert "ashes" in [row["tag"] for row in tagging.get("/v1/profile", user_id="ann")]


def test_a_server_with_no_build_tags_untrained(api_of):
    assert api_of().post("tag", [{"title": "a day in #Lisbon"}])["items"][0]["tags"][0]["tag"] == "Lisbon"


def test_posted_items_are_analysed_as_in_python_by_what_was_learned_while_serving(api_of, tmp_path):
    api, title = api_of(), "Tamvo Relik takes a wicket"
    assert api.post("analyze", [{"title": title}])["items"][0]["entities"][0]["id"] is None
    with configured(api.folder) as workspace:
        workspace.learn("dictionary", dump(tmp_path / "dump.json"))
        (row,) = api.call("POST", "/v1/analyze", [{"title": title}], conllu=True)["items"]
        assert [row] == workspace.analyze(title=title, conllu=True).to_dicts()
    assert row["entities"][0]["id"] == "Q101"


def test_posted_news_forms_stories_and_ages_by_the_clock_and_spam_is_left_out(api_of):
    def news(id_, title, hours):
        return {"item_id": id_, "title": title, "domain": "news", "published_at": time.time() - 3600 * hours}

    api = api_of([news("stale", "Old budget talks", 73), news("a", "Flood hits Oslo", 2), news("c", "Cup final", 1)])
    api.post("items", [news("b", "Oslo flood", 1), news("bad", "Free Robux, no survey", 1)])
    (story,) = eventually(lambda: api.get("/v1/stories")["stories"])
    assert (story["story"], story["item_ids"]) == ("a", ["b", "a"])
    assert api.http.get("/v1/stories", headers=bearer(api.keys.read)).status_code == 200
    assert sorted(ids(api.get("/v1/feed", user_id="ann"))) in (["a", "c"], ["b", "c"])
    assert api.get("/v1/clusters") == {"clusters": []}
    api.post("review", [{"item_id": "bad", "tag": "quality: blocked", "decision": "reject"}])
    assert eventually(lambda: "bad" in ids(api.get("/v1/trending")))

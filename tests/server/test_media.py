"""What a posted item may name as its media, and how it is read. The hosts are made up, and nothing is fetched."""

from pathlib import Path

import pytest

from tests.pictures import clip, cover, seeing
from tests.server.serving import configured, eventually, ids, in_process
from tests.worlds import TOPICS


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("media-site")
    (folder / "media" / "covers").mkdir(parents=True)
    (folder / "media-private").mkdir()
    for name in "media/covers/a.jpg", "media-private/b.jpg", "outside.jpg":
        (folder / name).write_bytes(b"picture")
    (folder / "media" / "link.jpg").symlink_to(folder / "outside.jpg")
    configured(folder, server='rebuild_minutes = 0\nmedia_hosts = ["CDN.warmfeed.invalid"]')
    with in_process(folder) as api:
        api.post("items", [{"item_id": "old"}])
        yield api


def test_an_upload_is_kept_once_and_can_be_an_items_video(site):
    (path,) = {site.http.post("/v1/media", content=b"frames").json()["path"] for _ in range(2)}
    site.post("items", [{"item_id": "uploaded", "video": path}])
    assert Path(site.get("/v1/items/uploaded")["video"]).read_bytes() == b"frames"
    assert len(list((site.folder / "media" / "uploads").iterdir())) == 1


def test_an_empty_upload_and_a_form_are_refused(site):
    assert site.http.post("/v1/media", content=b"").status_code == 422
    assert "--data-binary" in site.http.post("/v1/media", files={"file": b"frames"}).json()["detail"]


def test_a_file_in_the_media_folder_and_a_url_on_an_allowed_host_are_taken(site):
    url = "https://cdn.warmfeed.invalid/clips/1.mp4?size=small"
    site.post("items", [{"item_id": "good", "cover": "covers/a.jpg", "video": url}])
    item = site.get("/v1/items/good")
    assert (Path(item["cover"]), item["video"]) == ((site.folder / "media/covers/a.jpg").resolve(), url)


@pytest.mark.parametrize(
    "source",
    [
        "../outside.jpg",
        "{folder}/outside.jpg",
        "../media-private/b.jpg",
        "link.jpg",
        "covers",
        "covers/missing.jpg",
        "file://{folder}/outside.jpg",
        "ftp://cdn.warmfeed.invalid/a.jpg",
        "//other.invalid/a.jpg",
        "https://other.invalid/a.jpg",
        "https://cdn.warmfeed.invalid.other.invalid/a.jpg",
        "https://cdn.warmfeed.invalid@other.invalid/a.jpg",
        "https://cdn.warmfeed.invalid:8443/a.jpg",
    ],
)
def test_any_other_source_is_refused_however_it_is_sent(site, source):
    source = source.format(folder=site.folder)
    for column in "cover", "video", "Cover":
        assert site.http.post("/v1/items", json=[{"item_id": "bad", column: source}]).status_code == 422
        assert site.http.patch("/v1/items/old", json={column: source}).status_code == 422
    assert site.http.get("/v1/items/bad").status_code == 404


def test_no_host_is_allowed_until_the_settings_name_one(unchanged):
    answer = unchanged.http.post("/v1/items", json=[{"item_id": "a", "cover": "https://cdn.warmfeed.invalid/a.jpg"}])
    assert (answer.status_code, "media_hosts" in answer.json()["detail"]) == (422, True)


def test_a_posted_video_is_read_in_the_background_and_a_bad_one_is_listed(tmp_path, tmp_path_factory, monkeypatch):
    # At its usual priority, a busy machine would starve the reader.
    monkeypatch.setattr("warmfeed.server.children._PROGRAM", "from {} import main; main()")
    with seeing(tmp_path / "site", tmp_path_factory, "[server]\nrebuild_minutes = 0") as workspace:
        old = [{"item_id": name, "cover": cover(tmp_path, name, 0), "tags": [name]} for name in TOPICS]
        workspace.build(old, effort="quick")
    with in_process(workspace.path) as api:
        good, bad = (
            api.http.post("/v1/media", content=content).json()["path"]
            for content in (Path(clip(tmp_path, "travel", 1)).read_bytes(), b"no video")
        )
        items = [{"item_id": "good", "video": good}, {"item_id": "bad", "title": "harbour", "video": bad}]
        tagged = api.call("POST", "/v1/tag", items, n=1)["items"]
        assert [(item["tags"][0]["tag"], "media_fault" in item) for item in tagged] == [("travel", 0), ("harbour", 1)]
        (analysed,) = api.call("POST", "/v1/analyze", [{"video": good}], category=["only"])["items"]
        assert (analysed["item_id"], analysed["category"]) == (None, "only")
        assert api.http.post("/v1/tag", json=[{"video": good}] * 101).status_code == 413

        with (workspace.path / "warmfeed.toml").open("a") as file:  # which a running server does not follow
            file.write("\n[media]\nframes = 2")
        api.post("items", items)
        eventually(lambda: ids(api.get("/v1/similar", item_id="good"))[:1] == ["travel"])
        listed = api.get("/v1/media")
        assert listed["counts"] == {"read": 7, "failed": 1}
        assert [(file["item_id"], "no picture or video" in file["fault"]) for file in listed["files"]] == [
            ("bad", True)
        ]

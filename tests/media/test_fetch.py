import threading

import pytest

from tests.media.hosting import hosted
from warmfeed.media import fetch as fetching
from warmfeed.media.fetch import fetch
from warmfeed.media.limits import MediaError
from warmfeed.media.workers import Workers


@pytest.fixture(autouse=True)
def _no_pauses(monkeypatch):
    monkeypatch.setattr(fetching, "PAUSE_SECONDS", 0)


def test_a_passing_fault_is_tried_again_and_a_lasting_one_is_not(tmp_path):
    with hosted(busy=[503, 429, b"picture"], down=[500]) as server:
        fetch(f"{server.url}/busy", tmp_path / "file", ())
        assert (tmp_path / "file").read_bytes() == b"picture"
        for path, status, tries in ("down", 500, 3), ("gone", 404, 1):
            with pytest.raises(MediaError, match=f"HTTP {status}") as caught:
                fetch(f"{server.url}/{path}", tmp_path / "file", ())
            assert (server.asked[f"/{path}"], caught.value.passing) == (tries, tries > 1)


def test_a_body_over_the_limit_is_refused_though_its_length_was_not_given(tmp_path):
    with hosted(big=[bytes(2_000_000)]) as server, pytest.raises(MediaError, match="limit of 1,000 bytes"):
        fetch(f"{server.url}/big", tmp_path / "file", (), 1_000)
    assert (tmp_path / "file").stat().st_size < 500_000


def test_a_redirect_stays_on_its_host_or_goes_to_an_allowed_one(tmp_path):
    with hosted(file=[b"other"]) as other, hosted(away=[f"{other.url}/file"], near=["/file"], file=[b"own"]) as server:
        fetch(f"{server.url}/near", tmp_path / "file", ())
        assert (tmp_path / "file").read_bytes() == b"own"
        with pytest.raises(MediaError, match="private address"):
            fetch(f"{server.url}/away", tmp_path / "file", ())
        assert not other.asked
        fetch(f"{server.url}/away", tmp_path / "file", [other.host])
        assert (tmp_path / "file").read_bytes() == b"other"


def test_a_loop_and_a_redirect_to_a_file_end_with_their_causes(tmp_path):
    (tmp_path / "private").write_text("private")
    with hosted(loop=["/loop"], local=[(tmp_path / "private").as_uri()]) as server:
        for path, cause in ("loop", "redirects more than"), ("local", "no valid http"):
            with pytest.raises(MediaError, match=cause):
                fetch(f"{server.url}/{path}", tmp_path / "file", ())


def test_a_worker_that_hangs_or_dies_costs_only_its_own_file(tmp_path):
    workers, path, never = Workers(), str(tmp_path / "file"), threading.Event()
    with hosted(slow=[never], file=[b"picture"]) as server:
        slow = workers.ask("fetch", 1, url=f"{server.url}/slow", path=path, hosts=[])
        assert slow == {"fault": "it took longer than the limit of 1 s", "passing": True}
        threading.Timer(0.5, workers.close).start()
        assert "crashed" in workers.ask("fetch", 60, url=f"{server.url}/slow", path=path, hosts=[])["fault"]
        assert "fault" not in workers.ask("fetch", 60, url=f"{server.url}/file", path=path, hosts=[])
        never.set()
    workers.close()

import hashlib
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from huggingface_hub import constants

from warmfeed.data.errors import ModelError
from warmfeed.encoders.sources import user_cache
from warmfeed.encoders.text import TextEncoder

NAME = "someone/tiny"
COMMIT = "c0ffee00" * 5


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """A local stand-in for the hub, which serves the tiny model and lists the requests that it gets."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def do_HEAD(self):
            server.requests.append(self.path)
            repository, _, rest = self.path[1:].partition("/resolve/")
            path = folder / rest.partition("/")[2]
            found = repository == NAME and path.is_file()
            body = path.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            if not found and not server.is_mirror:
                self.send_header("X-Error-Code", "EntryNotFound" if repository == NAME else "RepoNotFound")
            self.send_header("X-Repo-Commit", server.commit)
            self.send_header("ETag", hashlib.sha256(body).hexdigest())
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            return body

        def log_message(self, *_):
            pass

    def stop():
        server.shutdown()
        server.server_close()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.requests, server.commit, server.stop, server.is_mirror = [], COMMIT, stop, False
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    stop()


def test_a_converted_model_stays_at_its_commit_and_needs_no_network(hub, tmp_path):
    vectors = TextEncoder(NAME).encode(["pasta"])
    shutil.rmtree(tmp_path / "hub-cache")
    hub.requests.clear()
    hub.commit = "1" * 40
    later = TextEncoder(NAME)
    assert np.array_equal(later.encode(["pasta"]), vectors)
    assert later.revision == COMMIT
    assert not hub.requests


def test_a_pinned_commit_is_the_only_one_asked_for(hub):
    TextEncoder(NAME, revision=COMMIT).encode(["pasta"])
    assert all(COMMIT in request for request in hub.requests if "/resolve/" in request)


def test_a_mirrors_bare_404_means_that_an_optional_file_is_absent(hub):
    hub.is_mirror = True
    assert len(TextEncoder(NAME).encode(["pasta"])) == 1


def test_the_hub_cache_alone_is_enough_offline(hub, tmp_path):
    vectors = TextEncoder(NAME).encode(["pasta"])
    hub.stop()
    shutil.rmtree(user_cache())
    shutil.rmtree(tmp_path / "hub-cache" / "models--someone--tiny" / ".no_exist")
    assert np.array_equal(TextEncoder(NAME, revision=COMMIT).encode(["pasta"]), vectors)


def test_an_unknown_model_gives_one_line_with_the_cause_and_the_setting(hub):
    with pytest.raises(ModelError, match=r"^.*someone/else.*HTTP 404.*text_model in warmfeed\.toml.*$"):
        TextEncoder("someone/else").encode(["pasta"])


@pytest.mark.parametrize("revision", [None, COMMIT])
def test_a_hub_that_cannot_be_reached_fails_quickly(hub, revision):
    hub.stop()
    start = time.monotonic()
    with pytest.raises(ModelError, match=r"someone/tiny.*could not be downloaded.*Connect.*text_model"):
        TextEncoder(NAME, revision=revision).encode(["pasta"])
    assert time.monotonic() - start < 5


def test_a_mistyped_path_is_not_looked_for_on_the_hub(hub, tmp_path):
    with pytest.raises(ModelError, match="no such folder"):
        TextEncoder(str(tmp_path / "missing")).encode(["pasta"])
    assert not hub.requests


def test_the_user_cache_follows_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("WARMFEED_CACHE", str(tmp_path / "ours"))
    assert user_cache() == tmp_path / "ours"
    monkeypatch.delenv("WARMFEED_CACHE")
    assert user_cache() == tmp_path / "xdg" / "warmfeed"

"""`warmfeed serve` as a process: starting, logging, stopping and being killed."""

import http.client
import itertools
import json
import os
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from types import SimpleNamespace

import httpx
import pytest

from tests.server.serving import (
    ITEMS,
    PATIENCE,
    bearer,
    command,
    configured,
    eventually,
    ids,
    in_a_process,
    in_process,
)
from tests.worlds import planted_copy
from warmfeed import Workspace

KEYS = {"WARMFEED_API_KEY": "full-key-of-this-test", "WARMFEED_READ_KEY": "read-key-of-this-test"}


def begun(server, path, **headers):
    """A POST of which only the headers have been sent."""
    connection = http.client.HTTPConnection(server.host, server.port, timeout=PATIENCE)
    connection.putrequest("POST", path)
    for name, value in (bearer(server.keys.full) | headers).items():
        connection.putheader(name.replace("_", "-"), value)
    connection.endheaders()
    return closing(connection)


@pytest.fixture(scope="module")
def life(tmp_path_factory):
    """What was seen of one server with a blender and a text encoder, from its start to its SIGTERM."""
    folder, seen = planted_copy(tmp_path_factory, "[server]\nmax_body_mb = 0.01").path, SimpleNamespace()
    with pytest.MonkeyPatch.context() as patch:
        for name, key in KEYS.items():
            patch.setenv(name, key)
        with in_a_process(folder, python=["-X", "importtime"]) as server:
            server.post("items", [{"item_id": "private-item", "title": "guitar chorus"}])
            eventually(lambda: ids(server.get("/v1/similar", item_id="private-item")))
            server.record("private-user", "private-item")
            server.get("/v1/users/private-user")
            server.post("rank", {"user_id": "private-user", "item_ids": ["music-0"]})
            server.http.get("/v1/feed", headers=bearer(server.keys.read))
            server.http.get("/v1/status", headers=bearer(server.keys.read))
            server.http.get("/v1/feed", params={"key": server.keys.full.decode()}, headers=bearer(b"mistyped-key"))
            seen.metrics = {
                "feeds": server.metric("warmfeed_request_seconds_count", route="/v1/feed", status="200"),
                "refusals": server.metric("warmfeed_request_seconds_count", status="401"),
                "events": server.metric("warmfeed_rows_stored_total", table="events"),
                "snapshot": server.metric("warmfeed_snapshot"),
            } | {
                stage: server.metric("warmfeed_stage_seconds_count", stage=stage)
                for stage in ("history", "recall", "rank", "arrange", "explain")
            }
            seen.exposition = server.http.get("/metrics").text

            with begun(server, "/v1/events", Content_Length=10**12) as declared:
                seen.declared_too_large = declared.getresponse().status
            with begun(server, "/v1/events", Transfer_Encoding="chunked") as endless:
                endless.send(b"1000\r\n%b\r\n" % (b" " * 0x1000) * 3)
                seen.grown_too_large = endless.getresponse().status
            with begun(server, "/v1/events", Content_Length=100) as abandoned:
                abandoned.send(b"[")

            body = json.dumps([{"user_id": "last", "item_id": "music-0"}]).encode()
            with begun(server, "/v1/events", Content_Length=len(body), Expect="100-continue") as in_hand:
                in_hand.sock.recv(1, socket.MSG_PEEK)  # the route has asked for the body
                seen.last_page = server.feed("private-user")
                server.process.terminate()
                eventually(lambda: "Shutting down" in server.said())
                in_hand.send(body)
                seen.last_status = in_hand.getresponse().status
            seen.exit = server.process.wait(PATIENCE)
    lines = server.said().splitlines()
    seen.modules = {line.rpartition("|")[2].strip() for line in lines if line.startswith("import time:")}
    seen.lines = [line for line in lines if not line.startswith("import time:")]
    seen.host, seen.folder = server.host, folder
    return seen


def test_it_listens_on_loopback_unless_told_otherwise(life):
    assert life.host == "127.0.0.1"


def test_serving_imports_no_training_library(life):
    packages = {name.partition(".")[0] for name in life.modules}
    assert "onnxruntime" in packages
    assert not packages & {"torch", "lightgbm"}


def test_every_line_of_the_log_is_json_and_a_request_has_its_route_status_and_time(life):
    lines = [json.loads(line) for line in life.lines]
    assert all({"time", "level", "worker", "message"} <= line.keys() for line in lines)
    assert [line for line in lines if line["level"] != "info"] == []
    (shown,) = (line for line in lines if line.get("route", "").startswith("/v1/users/"))
    assert (shown["method"], shown["status"], shown["ms"] >= 0) == ("GET", 200, True)


def test_neither_logs_nor_metrics_hold_a_key_or_an_id(life):
    written = "\n".join([*life.lines, life.exposition])
    assert [secret for secret in (*KEYS.values(), "mistyped-key", "private-") if secret in written] == []


def test_metrics_count_requests_rows_and_each_stage_of_a_feed(life):
    assert life.metrics == dict.fromkeys(life.metrics, 1)


def test_a_body_over_the_limit_is_refused_before_it_has_ended(life):
    assert (life.declared_too_large, life.grown_too_large) == (413, 413)


def test_on_sigterm_it_finishes_the_request_in_hand_and_writes_the_last_served_page(life):
    assert life.last_status == 200
    assert life.exit in (0, -signal.SIGTERM)
    with Workspace(life.folder) as workspace:
        assert workspace.store.events_of(["last"]).height == 1
        assert len(workspace.store.served.session(life.last_page["request_id"])) == 1


def test_after_kill_9_under_load_no_acknowledged_write_is_lost_and_retries_double_none(usual_site):
    folder, acknowledged = usual_site(), []

    def write(writer):
        numbers = itertools.count()
        while True:
            batch = [{"user_id": "u", "item_id": "music-1", "event_id": f"{writer}/{next(numbers)}"} for _ in range(20)]
            try:
                server.post("events", batch)
            except httpx.TransportError:
                return batch
            acknowledged.extend(row["event_id"] for row in batch)

    with ThreadPoolExecutor(3) as threads, in_a_process(folder) as server:
        writers = [threads.submit(write, writer) for writer in range(3)]
        eventually(lambda: len(acknowledged) >= 400)
        server.post("items", [{"item_id": "last", "title": "guitar"}, {"item_id": "music-0", "hidden": True}])
        server.process.kill()
        in_doubt = [writer.result() for writer in writers]

    with in_process(folder) as api:
        assert set(acknowledged) <= set(api.workspace.export("events")["event_id"])
        assert {api.post("events", batch)["new"] for batch in in_doubt} <= {0, 20}
        sent = acknowledged + [row["event_id"] for batch in in_doubt for row in batch]
        assert sorted(api.workspace.export("events")["event_id"].drop_nulls()) == sorted(sent)
        eventually(lambda: api.everything() ^ set(ITEMS["item_id"]) == {"last", "music-0"})


@pytest.mark.parametrize("new_database_url", ["sqlite"], indirect=True)
def test_two_workers_share_keys_takedowns_cursors_and_metrics_and_stop_together(usual_site):
    def answering():
        lines = (json.loads(line) for line in server.said().splitlines(keepends=True) if line.endswith("\n"))
        return [line["worker"] for line in lines if line.get("route") == "/v1/feed"]

    def connected():
        """The worker that takes a new connection, and that connection."""
        client = httpx.Client(base_url=server.url, headers=bearer(server.keys.full), timeout=PATIENCE, trust_env=False)
        before = len(answering())
        assert client.get("/v1/feed").status_code == 200
        return eventually(lambda: answering()[before:])[0], client

    with in_a_process(usual_site(), "--workers", 2) as server:
        eventually(lambda: server.said().count("startup complete") == 2)
        worker, one = connected()
        os.kill(worker, signal.SIGSTOP)  # or the system might give it every connection
        try:
            other_worker, other = connected()
        finally:
            os.kill(worker, signal.SIGCONT)
        assert one.delete("/v1/items/music-0").status_code == 200
        served, cursor = [], ""
        for client in other, one, other, one:
            page = client.get("/v1/feed", params={"user_id": "ann", "cursor": cursor}).json()
            served, cursor = served + ids(page), page["cursor"]
        assert sorted(served) == sorted(set(ITEMS["item_id"]) - {"music-0"})
        eventually(lambda: server.metric("warmfeed_request_seconds_count", route="/v1/feed") == 6)
        one.close()
        other.close()
    assert server.said().count("shutdown complete") == 2
    assert worker != other_worker


def refusal(folder, *options, environment=None):
    """All that a server says which cannot start."""
    arguments = command("serve", "-w", folder, *options)
    with subprocess.Popen(
        arguments, env=os.environ | (environment or {}), stderr=subprocess.PIPE, text=True
    ) as process:
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=PATIENCE / 4)
        process.terminate()
        said = process.communicate()[1]
    assert (process.returncode, said.count("\n"), said[:7]) == (1, 1, "Error: "), said
    return said


def test_a_port_in_use_gives_one_clear_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        said = refusal(configured(tmp_path).path, "--port", port, environment=KEYS)
    assert all(words in said for words in (str(port), "in use", "--port"))


@pytest.mark.parametrize(
    ("settings", "environment", "message"),
    [
        ("[server]\nmax_bach = 5", KEYS, "server.max_bach: there is no such setting"),
        ('[experiment]\nname = "x"\narms.a.channel = "swong"', KEYS, "'swong', which does not exist"),
        ("", dict.fromkeys(KEYS, "same"), "same as the API key"),
    ],
    ids=["unknown setting", "unknown channel", "equal keys"],
)
def test_bad_settings_give_one_clear_message_however_many_workers(tmp_path, settings, environment, message):
    (tmp_path / "warmfeed.toml").write_text(settings)
    assert message in refusal(tmp_path, "--port", 0, "--workers", 2, environment=environment)


@pytest.mark.parametrize("new_database_url", ["sqlite"], indirect=True)
def test_a_snapshot_that_cannot_be_read_gives_one_clear_message(usual_site):
    folder = usual_site()
    next(folder.glob("snapshots/*/arrays.safetensors")).write_bytes(b"cut short")
    assert "Run `warmfeed build`" in refusal(folder, "--port", 0, environment=KEYS)

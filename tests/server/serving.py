"""Running the service for a test, in this process or in its own, and talking to it."""

import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote

import httpx
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from tests.worlds import TOPICS, did, new_workspace, topic, videos
from warmfeed import Workspace
from warmfeed.server.app import create_app
from warmfeed.server.keys import Keys

PATIENCE = 120.0  # seconds; only a failing test waits this long
ITEMS = videos(12)
# Users such as `music-fan0` each like three items of their topic, of which the first is the best liked.
EVENTS = [
    event
    for name in TOPICS
    for fan in range(4)
    for event in did(f"{name}-fan{fan}", f"{name}-0", f"{name}-{fan + 1}", f"{name}-{fan + 2}", minute=fan)
]


def eventually(condition):
    """The first true value that `condition` gives."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "what the test was waiting for never came"
        time.sleep(0.02)
    return value


def configured(folder, database_url=None, settings="", server="rebuild_minutes = 0", text_model=""):
    """`server` is the body of `[server]`, and `settings` are the other sections."""
    url = f"database_url = {json.dumps(database_url)}\n" if database_url else ""
    return new_workspace(folder, f"{url}{settings}\n[server]\n{server}\n", text_model)


def ids(page):
    return [item["item_id"] for item in page["items"]]


def share(page, wanted):
    return sum(topic(item_id) == wanted for item_id in ids(page)) / len(page["items"])


def from_now(**span):
    return (datetime.now(UTC) + timedelta(**span)).isoformat()


def at_path(table, id_):
    return f"/v1/{table}/{quote(id_, safe='')}"


def bearer(key):
    return {"Authorization": f"Bearer {key.decode()}"}


class Api:
    """The short methods insist on a 200 and give its JSON. `http` is for all other answers."""

    def __init__(self, http, folder):
        self.http, self.folder, self.keys = http, folder, Keys.load(folder)
        http.headers.update(bearer(self.keys.full))

    def call(self, method, path, body=None, **query):
        answer = self.http.request(method, path, json=body, params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def post(self, table, rows):
        return self.call("POST", f"/v1/{table}", rows)

    def feed(self, user_id, **query):
        return self.get("/v1/feed", user_id=user_id, **query)

    def record(self, user_id, *item_ids, event="like", **columns):
        return self.post(
            "events", [{"user_id": user_id, "item_id": id_, "event": event, **columns} for id_ in item_ids]
        )

    def pages(self, path, **query):
        """Each page is asked for only when the one before has been dealt with."""
        cursor = ""
        while cursor is not None:
            page = self.get(path, cursor=cursor, **query)
            cursor = page["cursor"]
            yield page

    def everything(self):
        """All that may be served."""
        return set(ids(self.get("/v1/trending", n=500)))

    def snapshot(self):
        return self.get("/health")["snapshot"]

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


@contextmanager
def in_process(folder):
    with Workspace(folder) as workspace, TestClient(create_app(workspace)) as http:
        api = Api(http, folder)
        api.workspace = workspace
        yield api


def command(*arguments, python=()):
    return [sys.executable, *python, "-m", "warmfeed", *map(str, arguments)]


class Server(Api):
    """A real `warmfeed serve`, on a port that the system chose."""

    def __init__(self, process, folder, output: Path):
        self.process, self.output = process, output
        self.host, port = eventually(self._address).groups()
        self.port, self.url = int(port), f"http://{self.host}:{port}"
        super().__init__(httpx.Client(base_url=self.url, timeout=PATIENCE, trust_env=False), folder)

    def said(self):
        return self.output.read_text("utf-8")

    def _address(self):
        assert self.process.poll() is None, self.said()
        said = self.said()
        return "startup complete" in said and re.search(r"running on http://([\d.]+):(\d+)", said)


@contextmanager
def in_a_process(folder, *options, python=(), environment=None):
    output = folder / "output.log"
    with output.open("wb") as file:
        process = subprocess.Popen(
            command("serve", "-w", folder, "--port", 0, *options, python=python),
            env=os.environ | (environment or {}),
            stdout=file,
            stderr=file,
        )
    try:
        server = Server(process, folder, output)
        with server.http:
            yield server
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()

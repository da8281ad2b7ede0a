import shutil
from contextlib import ExitStack

import pytest

from tests.server.serving import EVENTS, ITEMS, configured, in_process


@pytest.fixture(scope="session")
def _usual_snapshots(tmp_path_factory):
    with configured(tmp_path_factory.mktemp("usual")) as workspace:
        workspace.build(ITEMS, EVENTS, effort="quick")
        return workspace.snapshots.folder


@pytest.fixture
def usual_site(tmp_path, database_url, _usual_snapshots):
    """Gives the folder of a workspace that holds `ITEMS` and `EVENTS` and their snapshot, under some settings."""

    def site(**settings):
        with configured(tmp_path / "site", database_url, **settings) as workspace:
            workspace.import_(ITEMS, EVENTS)
            shutil.copytree(_usual_snapshots, workspace.snapshots.folder)
            return workspace.path

    return site


@pytest.fixture
def start(database_url):
    """Serves a folder until the test ends, which is before its database is dropped."""
    with ExitStack() as running:
        yield lambda folder: running.enter_context(in_process(folder))


@pytest.fixture
def api(usual_site, start):
    return start(usual_site())


@pytest.fixture
def api_of(tmp_path, database_url, start):
    """Serves a site of the test's own, which is built unless it has no rows at all."""

    def site(items=None, events=None, **settings):
        with configured(tmp_path / "own", database_url, **settings) as workspace:
            if items is not None or events is not None:
                workspace.build(items, events, effort="quick")
        return start(workspace.path)

    return site


@pytest.fixture(scope="module")
def unchanged(tmp_path_factory):
    """The usual site, for tests that store nothing and in which the database plays no part."""
    with configured(tmp_path_factory.mktemp("unchanged")) as workspace:
        workspace.build(ITEMS, EVENTS, effort="quick")
    with in_process(workspace.path) as api:
        yield api

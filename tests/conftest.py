import os
import uuid
from contextlib import ExitStack

import pytest
import sqlalchemy as sa
from hypothesis import settings

from tests.buckets import mock_s3

settings.register_profile("seeded", derandomize=True)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _cache_apart_from_the_users(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARMFEED_CACHE", str(tmp_path_factory.mktemp("user-cache")))
        yield


@pytest.fixture(scope="session")
def postgres_server():
    """An engine on the PostgreSQL that the tests may make databases in."""
    url = os.environ.get("WARMFEED_TEST_POSTGRES")
    if not url:
        pytest.skip("no PostgreSQL: WARMFEED_TEST_POSTGRES is not set; try `.ci/postgres make test`")
    url = sa.make_url(url).set(drivername="postgresql+psycopg")
    return sa.create_engine(url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)


@pytest.fixture(params=["sqlite", "postgresql"])
def new_database_url(request, tmp_path):
    """Gives the URL of another empty database at each call."""

    def on_server(statement):
        with server.connect() as connection:
            connection.exec_driver_sql(statement)

    def new():
        name = f"warmfeed_test_{uuid.uuid4().hex}"
        if server is None:
            return f"sqlite:///{tmp_path / name}.db"
        on_server(f"CREATE DATABASE {name}")
        cleanup.callback(on_server, f"DROP DATABASE {name} WITH (FORCE)")
        return server.url.set(drivername="postgresql", database=name).render_as_string(hide_password=False)

    server = request.getfixturevalue("postgres_server") if request.param == "postgresql" else None
    with ExitStack() as cleanup:
        yield new


@pytest.fixture
def database_url(new_database_url):
    """An empty database. To run on one kind only: `parametrize("new_database_url", ["sqlite"], indirect=True)`."""
    return new_database_url()


@pytest.fixture
def bucket():
    with mock_s3() as system:
        yield system

from contextlib import closing

import pytest

from warmfeed.store.database import Store


@pytest.fixture
def store(database_url):
    with closing(Store(database_url)) as opened:
        yield opened

import json
import shutil

import pytest

from tests.tiny_encoder import make_tiny_encoder


@pytest.fixture(scope="session")
def pristine_model(tmp_path_factory):
    return make_tiny_encoder(tmp_path_factory.mktemp("pristine"))


@pytest.fixture
def folder(pristine_model, tmp_path, monkeypatch):
    """A tiny model that the test may change, with nothing converted yet."""
    monkeypatch.setenv("WARMFEED_CACHE", str(tmp_path / "user-cache"))
    return shutil.copytree(pristine_model, tmp_path / "model")


@pytest.fixture
def edit(folder):
    """Changes settings in one of the model's JSON files."""

    def change(name, **settings):
        path = folder / name
        path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | settings))

    return change

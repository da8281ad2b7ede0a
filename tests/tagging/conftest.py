import shutil

import pytest

from tests.tagging.tagged import quick_folder
from tests.worlds import new_workspace
from warmfeed import Tagger


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    return Tagger(quick_folder(tmp_path_factory))


@pytest.fixture
def copy(tmp_path, tmp_path_factory):
    """Opens a copy of the built workspace under some settings, the same one at each call."""
    folder = shutil.copytree(quick_folder(tmp_path_factory), tmp_path / "copy")
    return lambda settings="": new_workspace(folder, settings)

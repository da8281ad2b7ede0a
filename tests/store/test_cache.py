import subprocess
import sys

import numpy as np
import pytest

from warmfeed.data.errors import WorkspaceError
from warmfeed.store.cache import VectorCache

CONTENTS = [str(i).encode() for i in range(1200)]
VECTORS = np.random.default_rng(0).random((1200, 64), np.float32)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache" / "text.sqlite"


def test_vectors_come_back_exactly_with_their_positions(path):
    VectorCache(path, "model").put(CONTENTS[::2], VECTORS[::2])
    found = dict(VectorCache(path, "model").get(CONTENTS))
    assert sorted(found) == list(range(0, 1200, 2))
    assert all(np.array_equal(vector, VECTORS[row]) for row, vector in found.items())


def test_one_model_never_gets_the_vectors_of_another(path):
    VectorCache(path, "old").put(CONTENTS, VECTORS)
    assert not list(VectorCache(path, "new").get(CONTENTS))


def test_pruning_keeps_only_what_is_named_and_gives_the_room_back(path):
    VectorCache(path, "old").put(CONTENTS, VECTORS)
    cache = VectorCache(path, "new")
    cache.put(CONTENTS, VECTORS)
    before = path.stat().st_size
    assert cache.prune([*CONTENTS[:10], b"never stored"]) == 2390
    assert sorted(dict(cache.get(CONTENTS))) == list(range(10))
    assert path.stat().st_size < before / 4


def test_several_processes_can_create_and_fill_one_cache(path):
    script = """
import sys, pathlib, numpy
from warmfeed.store.cache import VectorCache
cache = VectorCache(pathlib.Path(sys.argv[1]), "model")
for i in range(int(sys.argv[2]), int(sys.argv[2]) + 20):
    cache.put([str(i).encode()], numpy.full((1, 4), i))
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, path, str(start)]) for start in (0, 10, 20)]
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    assert {row: vector[0] for row, vector in VectorCache(path, "model").get(CONTENTS)} == {i: i for i in range(40)}


def test_a_damaged_file_is_named_with_the_remedy(path):
    path.parent.mkdir()
    path.write_bytes(b"not a database" * 100)
    with pytest.raises(WorkspaceError, match=r"text\.sqlite.*safe to delete"):
        list(VectorCache(path, "model").get(CONTENTS))

import numpy as np
import polars as pl

from warmfeed.numerics.rows import Gate, Rows
from warmfeed.recall.batch import Batch
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus
from warmfeed.recall.log import Histories
from warmfeed.recall.sources import Sources


def sizes(items):
    """With one tag on every item, and one user who liked half of them."""
    catalog = Catalog.of(pl.DataFrame({"item_id": [str(item) for item in range(items)], "tags": [["all"]] * items}))
    glutton = Histories(Rows.of(np.array([items // 2]), np.arange(items // 2)), np.arange(items // 2, 0.0, -1))
    sources, batch = Sources.learn(Corpus.of(catalog, glutton)), Batch.of(glutton)
    everything = Gate.open(items, Rows.empty(1))
    return {
        "learned": sum(array.nbytes for learned in sources.learned.values() for array in learned.values()),
        "reached by the tag": len(sources.channels["tags"].propose(batch, everything, items, 0).columns),
        "anchors": len(batch.anchors.columns),
        "candidates": len(sources.gather(batch, everything._replace(barred=batch.seen)).items.columns),
    }


def test_twice_the_catalogue_is_twice_the_model_and_no_more_work_for_a_request():
    small, large = sizes(10_000), sizes(20_000)
    assert large.pop("learned") < 2.2 * small.pop("learned")
    for name, size in large.items():
        assert 0 < size <= min(1.2 * small[name], 2000), name

import numpy as np
import polars as pl

from warmfeed.graph.typed import KNOWN, LINKED, PREDICTED, RELATIONS, SWING, Entities, knowledge, linked
from warmfeed.numerics.rows import Rows
from warmfeed.recall.catalog import Catalog

SIZE = 40
IMPORTED = pl.DataFrame({"node": ["studio", *(f"actor {n}" for n in range(12))], "relation": ["by", *["with"] * 12]})


def graph():
    """Every item has the tag "all". The first ten have more than fits, and the last has a predicted tag."""
    rich = {"tags": ["all", "rare"], "author": "ann", "nodes": IMPORTED["node"].to_list()}
    items = [{"item_id": str(n), "tags": ["all", f"own {n}"]} | (rich if n < 10 else {}) for n in range(SIZE)]
    items[-1]["predicted"] = [{"tag": "rare", "chance": 0.5, "source": "linear"}]
    frame = pl.DataFrame(items, infer_schema_length=None)
    predicted = pl.List(pl.Struct({"tag": pl.String, "chance": pl.Float32, "source": pl.String}))
    terms = Catalog.of(frame.cast({"predicted": predicted})).terms
    entities = Entities.of(terms, IMPORTED)
    edges = knowledge(entities, terms)

    def named(item):
        mine = edges.of(entities.first_item + item)
        filled = mine.tails > 0
        return dict(
            zip(
                entities.names(terms, mine.tails[filled]), zip(*(a[filled] for a in mine[1:]), strict=True), strict=True
            )
        )

    return entities, edges, named


def test_a_term_of_one_item_is_no_node_and_a_tag_on_every_item_weighs_next_to_nothing():
    _, _, named = graph()
    assert list(named(20)) == ["tag: all"]
    assert named(20)["tag: all"][1] < named(0)["tag: rare"][1] / 10


def test_fan_out_is_capped_and_every_relation_gets_a_place_first():
    entities, edges, named = graph()
    assert len(named(0)) == KNOWN
    assert {"tag: rare", "author: ann", "studio"} < set(named(0))
    assert len({relation for relation, _ in named(0).values()}) == 4
    assert edges.tails.shape == (entities.first_item + SIZE, LINKED + KNOWN)


def test_a_predicted_tag_is_a_relation_of_its_own_and_weighs_by_its_chance():
    _, _, named = graph()
    assert named(SIZE - 1)["tag: rare"] == (PREDICTED, named(0)["tag: rare"][1] / 2)


def test_an_entity_leads_back_to_its_newest_items_and_links_take_the_first_places():
    entities, edges, _ = graph()
    first, everywhere = entities.first_item, edges.tails[entities.first_item + 20, LINKED]
    assert (edges.tails[everywhere] - first).tolist() == list(range(SIZE - 1, SIZE - 1 - LINKED - KNOWN, -1))
    assert (edges.relations[everywhere] > RELATIONS).all()
    mine = linked(edges, Rows.of(np.array([2]), np.array([5, 3]), np.array([8, 2])), first).of(first, slice(3))
    assert [array.tolist() for array in mine] == [[first + 5, first + 3, 0], [SWING, SWING, 0], [1, 0.5, 0]]

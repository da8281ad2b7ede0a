import math

import numpy as np
import polars as pl
import pytest
import torch

from tests.worlds import planted_folder
from warmfeed import Workspace
from warmfeed.build.model import Model
from warmfeed.graph.typed import LINKED
from warmfeed.nn.loop import set_weights
from warmfeed.numerics.rows import Rows
from warmfeed.recall.activity import Activity
from warmfeed.recall.batch import Batch
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.log import Histories
from warmfeed.recall.towers import sampling, training
from warmfeed.recall.towers.aggregators import Kgat, Ripple, Sgga, Sggga
from warmfeed.recall.towers.inputs import DESIGNS, ENTITIES, SECOND_HOP, Nodes, expanded
from warmfeed.recall.towers.network import WIDTH, Tower
from warmfeed.recall.towers.training import Lessons

LOG2, LOG3 = math.log(2), math.log(3)


def rows(table, *values):
    with torch.no_grad():
        table.zero_()[: len(values)] = torch.tensor(values, dtype=torch.float32)


def close(tensor, expected):
    return np.allclose(tensor.detach().numpy(), expected, atol=1e-5)


def test_ripple_weighs_a_tail_by_the_head_the_relation_and_the_edge_but_not_by_the_tail():
    ripple = Ripple(2)
    rows(ripple.relations.weight, [0, 5], [LOG3, 0])
    head, relations, weights = torch.tensor([[1.0, 0]]), torch.tensor([[1, 0, 0, 1]]), torch.tensor([[1, 1, 0.5, 0]])
    # The head's products with the relations are log 3, 0 and 0, so with the edges' weights the odds are 3 : 1 : 0.5.
    for tails in torch.zeros(1, 4, 2), torch.rand(1, 4, 2):
        assert close(ripple.shares(head, tails, relations, weights), [[3 / 4.5, 1 / 4.5, 0.5 / 4.5, 0]])
    assert close(ripple.shares(head, tails, relations, 0 * weights), 0)


def test_kgat_matches_a_tail_with_the_head_moved_by_the_relation_in_the_relations_space():
    kgat, half = Kgat(2), math.atanh(0.5)
    rows(kgat.spaces, [1, 0], [0, 2])
    rows(kgat.relations.weight, [half - 1, 9], [9, half - 2])
    # From the head (1, 1), both relations want 0.5 in their own dimension: 2 log 2 x 0.5, and 2 x log 3 x 0.5.
    tails = torch.tensor([[[2 * LOG2, 7], [7, LOG3]]])
    assert close(kgat.shares(torch.ones(1, 2), tails, torch.tensor([[0, 1]]), torch.ones(1, 2)), [[0.4, 0.6]])


def test_sgga_strengthens_the_edge_that_the_next_behaviour_shares_and_leaves_the_last_alone():
    seascape, cooking = [LOG3**0.5, 0], [0, 1.0]
    tails, relations = torch.tensor([[[seascape, cooking], [seascape, [0, 0]]]]), torch.zeros(1, 2, 2, dtype=torch.long)
    # The second video's one edge finds seascape by a factor of 3, and cooking by 1.
    assert close(Sgga(2).revised(torch.tensor([[[0.5, 0.5], [1, 0]]]), tails, relations), [[[0.75, 0.25], [1, 0]]])
    assert close(Sgga(2).revised(torch.tensor([[[0.5, 0.5], [0, 0]]]), tails, relations), [[[0.5, 0.5], [0, 0]]])


def test_sggga_lets_each_relation_gate_the_features_on_its_edges():
    sggga = Sggga(2)
    rows(sggga.opened.weight, [0, 0], [LOG3, -50])
    rows(sggga.gate.weight, [0, 0], [-LOG3 / 2, 0])
    # The gates are twice the sigmoid of (0, -log 3) and of (log 3, far below 0).
    assert close(sggga.messages(torch.tensor([[2.0, 4], [2, 4]]), torch.tensor([0, 1])), [[2, 2], [3, 0]])


def test_a_second_hop_adds_a_tails_own_tails_to_it():
    tower = Tower(DESIGNS["gadm-ripple-2"], 1, 1)
    rows(tower.aggregator.relations.weight, [0] * WIDTH)
    torch.nn.init.eye_(tower.further.weight)
    tails = torch.tensor([4.0, 8])[None, :, None].expand(1, 2, WIDTH)
    hopped = tower.hopped(
        torch.ones(1, WIDTH), tails, torch.zeros(1, 2, dtype=torch.long), torch.tensor([[0.75, 0.25]])
    )
    assert close(hopped, 1 + 0.75 * 4 + 0.25 * 8)


@pytest.mark.parametrize("name", DESIGNS)
def test_the_user_vector_never_depends_on_the_target(name):
    torch.manual_seed(0)
    tower = Tower(DESIGNS[name], 1, 1).eval()
    for parameter in tower.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    history = torch.randn(2, 5, WIDTH), torch.randn(2, 5, 3, WIDTH), torch.randint(4, (2, 5, 3)), torch.rand(2, 5, 3)
    whole = tower.users(*history)[0]
    for length in range(1, 5):
        assert close(tower.users(*(part[:, :length] for part in history))[0][:, -1], whole[:, length - 1].detach())


@pytest.fixture(scope="module")
def lessons(tmp_path_factory):
    with Workspace(planted_folder(tmp_path_factory)) as workspace:
        catalog = Model.unpacked(workspace.snapshots.read(1)).pipeline.sources.catalog
    rng, sizes = np.random.default_rng(0), np.arange(400) % 30 + 1
    liked = Rows.of(sizes, np.concatenate([rng.choice(catalog.size - 20, size, replace=False) for size in sizes]))
    histories = Histories(liked, np.zeros(len(liked.columns)))
    return Lessons(Nodes.learn(catalog, liked), histories)


def test_no_user_learns_from_links_that_their_own_likes_made(lessons):
    pair = [lessons.nodes.catalog.size - 1, lessons.nodes.catalog.size - 2]
    # Users 0 and 1 alone agree on the pair, and it takes both of them to link it.
    liked = Rows.stack([Rows.of(np.array([2, 2]), np.array(pair * 2)), lessons.liked])
    own = Lessons(lessons.nodes, Histories(liked, np.zeros(len(liked.columns))))
    assert [pair[1] in links.row(pair[0]) for links in (*own.fold_links, own.all_links)] == [0, 0, 1, 1, 1]


def test_an_epoch_asks_about_every_like_once_from_whole_and_from_short_histories(lessons):
    batches = sampling.batches(lessons.liked, lessons.size, training.FOLDS, np.random.default_rng(0))
    assert all(len(set(batch[:, 0] % training.FOLDS)) == 1 for batch in batches)
    users, firsts, lengths = np.vstack(batches).T
    read = np.sort(np.concatenate([first - np.arange(length) for first, length in zip(firsts, lengths, strict=True)]))
    assert np.array_equal(read, np.flatnonzero(lessons.liked.places > 0))
    cut = (lessons.liked.sizes[users] > 10) & (lengths <= sampling.SHORT)
    assert cut.any()
    assert lengths.max() > 10


@pytest.mark.parametrize("name", DESIGNS)
def test_the_served_channel_gives_the_scores_of_the_trained_module(lessons, name):
    design, nodes, first = DESIGNS[name], lessons.nodes, lessons.nodes.entities.first_item
    weights = lessons.trained(name, design, 3_000, 1)
    activity = Activity.learn(lessons.histories, nodes.catalog.size)
    channel = CHANNELS[name](lessons.learned(design, weights), nodes.catalog, activity)
    batch, items = Batch.of(Histories(Rows.of(np.array([3]), np.array([7, 8, 9])), np.zeros(3))), np.arange(400, 480)
    served = channel.measure(batch, Rows.of(np.array([len(items)]), items))[1]

    tower, edges = (
        Tower(design, nodes.ids.max() + 1, nodes.contents.shape[1]).eval(),
        nodes.edges(design, lessons.all_links),
    )
    set_weights(tower, weights)
    table = tower.nodes(torch.from_numpy(nodes.ids), torch.from_numpy(nodes.contents))

    def through(method, heads, places, tails=table):
        named = {key: torch.from_numpy(array) for key, array in expanded(heads, edges, places).items()}
        return method(**named | {"heads": table[named["heads"]], "tails": tails[named["tails"]]})

    reached = through(tower.hopped, np.arange(len(table)), SECOND_HOP) if design.hops > 1 else table
    user = through(tower.users, first + np.array([[9, 8, 7]]), slice(None), reached)[0][0, -1]
    assert served == pytest.approx((through(tower.targets, first + items, ENTITIES) @ user).detach().numpy(), abs=1e-4)
    assert served.std() > 0.01


def test_a_new_item_joins_the_graph_through_its_tags_and_a_reason_follows_that_path(lessons):
    design, catalog = DESIGNS["sgga"], lessons.nodes.catalog
    learned = lessons.learned(design, lessons.trained("sgga", design, 1_000, 1))
    grown = catalog.updated(pl.DataFrame({"item_id": ["new"], "tags": [["music", "never seen"]]}))
    channel = CHANNELS["sgga"](learned, grown, Activity.learn(lessons.histories, grown.size))
    (node,) = np.setdiff1d(channel.bound.edges.tails[-1, LINKED:], [0])
    assert channel.bound.entities.names(grown.terms, np.array([node])) == ["tag: music"]
    anchor = grown.find(["music-0"])
    (reason,) = channel.explain(Batch.around(anchor), Rows.singles(grown.find(["new"])))
    assert reason == f"because you watched {grown.name(int(anchor[0]))} → tag: music → this"

"""SEMI and its pre-training, on made-up histories."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.worlds import new_workspace, shop, topic
from warmfeed.build.material import read_store
from warmfeed.nn.loop import seeded
from warmfeed.numerics.rows import Rows
from warmfeed.ranking.features import ITEM_FACTS, Features
from warmfeed.ranking.semi import contrast, training
from warmfeed.ranking.semi.blending import sessions
from warmfeed.ranking.semi.inputs import LENGTH, Cases, Reader
from warmfeed.ranking.semi.network import Encoders, Network
from warmfeed.ranking.semi.ranker import Semi
from warmfeed.recall.batch import Batch
from warmfeed.recall.log import Histories
from warmfeed.recall.towers.things import Things
from warmfeed.recall.trail import Query, Trail
from warmfeed.tagging.model import TagModel

HOUR = 3600.0


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    with new_workspace(tmp_path_factory.mktemp("shop")) as workspace:
        workspace.import_(shop().items, shop().events)
        return read_store(workspace.store, workspace.settings, workspace.builder().tagging(TagModel()), None).evidence


@pytest.fixture(scope="module")
def reader(evidence):
    return Reader(Things.learn(evidence.catalog), HOUR)


@pytest.fixture(scope="module")
def paired(evidence, reader):
    return sessions(evidence, reader, np.arange(evidence.users) % 5 == 0)


@pytest.fixture(scope="module")
def features(evidence):
    return Features(evidence.without_channels())


def batch_of(catalog, *histories):
    rows = Rows.of(np.array([len(ids) for ids in histories]), catalog.find([id_ for ids in histories for id_ in ids]))
    return Batch.of(Histories(rows, -HOUR * rows.places), domains=catalog.domains)


def tensors(arrays):
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def blocks_at(reader, hours):
    steps = Rows.of(np.array([len(hours)]), np.arange(len(hours)))
    trail = Trail(steps, HOUR * np.array(hours, float))
    return reader.sides(trail, np.zeros((len(hours), ITEM_FACTS), np.float32))[0].blocks.T.tolist()


def test_steps_of_one_hour_share_a_block(reader):
    assert blocks_at(reader, [100.9, 100.1, 99.5, 96.5, 96.2]) == [[1, 1, 2, 3, 3], [0, 0, 1, 2, 2]]


def test_in_a_log_that_is_dated_by_day_the_blocks_are_days(reader):
    assert blocks_at(reader, [240, 240, 216, 0])[0] == [1, 1, 2, 3]


def test_in_a_log_with_no_times_each_event_is_a_block(tmp_path):
    with new_workspace(tmp_path) as workspace:
        workspace.import_(shop().items, shop().events.drop("timestamp"))
        read = read_store(workspace.store, workspace.settings, workspace.builder().tagging(TagModel()), None).evidence
    trail = read.log.histories(read.users, read.catalog.size).trail
    side = Reader(Things.learn(read.catalog), read.block).sides(trail, np.zeros((read.catalog.size, ITEM_FACTS)))[0]
    assert (side.blocks[:, 0] == side.things.places + 1).all()


def test_a_busy_domain_leaves_the_other_its_places(evidence, reader, features):
    videos, products = [f"music-{n}" for n in range(40)], ["travel-product1", "travel-product2"]
    cases = reader.cases(features, batch_of(evidence.catalog, videos + products), Rows.empty(1))
    assert [evidence.catalog.ids[side.things.columns].tolist() for side in cases.pasts.sides] == [
        videos[:LENGTH],
        products,
    ]


def test_a_session_pairs_what_one_user_did_on_both_sides(evidence, paired):
    learned, held = paired
    assert len(learned.users) + len(held.users) == evidence.users
    assert not set(learned.users) & set(held.users)
    main, other = (side.things.where(side.things.columns >= 0) for side in held.pasts.sides)
    assert (main.sizes == 5).all()
    assert (other.sizes == 3).all()
    assert [topic(id_) for id_ in evidence.catalog.ids[main.head(1).columns]] == [
        topic(id_) for id_ in evidence.catalog.ids[other.head(1).columns]
    ]


def test_the_key_encoders_follow_the_query_encoders_by_momentum_alone(reader, paired):
    module = contrast.Contrast(Encoders(reader.things))
    before = [key.clone() for key in module.keys.parameters()]
    with torch.no_grad():
        for query in module.queries.parameters():
            query += 1
    module(**tensors(paired[0].take(np.arange(8)).inputs(reader.things))).backward()
    for key, old in zip(module.keys.parameters(), before, strict=True):
        assert torch.allclose(key, old + 1 - contrast.MOMENTUM, atol=1e-5)
        assert key.grad is None
    assert all(side.facts.weight.grad.abs().sum() > 0 for side in module.queries.sides)


def test_each_queue_keeps_its_sides_newest_keys(reader, paired, monkeypatch):
    monkeypatch.setattr(contrast, "QUEUE", 10)
    module = contrast.Contrast(Encoders(reader.things)).eval()
    steps = [tensors(paired[0].take(np.arange(first, first + 4)).inputs(reader.things)) for first in (0, 4, 8)]
    for inputs in steps:
        module(**inputs)
    assert module.queued_users.tolist() == torch.cat([inputs["users"] for inputs in steps[::-1]])[:10].tolist()
    keys = torch.cat([contrast.pooled(module.keys, inputs) for inputs in steps[::-1]], 1)
    assert torch.allclose(module.queues, keys[:, :10], atol=1e-5)


def test_no_session_of_the_same_user_is_a_negative(reader, paired):
    module = contrast.Contrast(Encoders(reader.things))
    inputs = tensors(paired[0].take(np.arange(3)).inputs(reader.things))
    module.scores(torch.tensor([7, 8, 9]), inputs)
    scores = module.scores(torch.tensor([7, 7, 5]), inputs)
    expected = [[1, 0, 1, 0, 1, 1], [0, 1, 1, 0, 1, 1], [1, 1, 1, 1, 1, 1]]
    assert scores[:, :, :6].isfinite().int().tolist() == [expected] * 2
    assert not scores[:, :, 6:].isfinite().any()


def test_held_out_sessions_are_matched_well_above_chance(reader, paired):
    with seeded(1):
        encoders = Encoders(reader.things)
        before = contrast.matched(encoders, reader.things, paired[1])
        contrast.pretrain(encoders, reader.things, paired[0])
        after = contrast.matched(encoders, reader.things, paired[1])
    # Only the topic can be told, which is six times chance.
    assert after["matched"] > 3.5 * after["by_chance"] > before["matched"]


@pytest.fixture(scope="module")
def taught(evidence, reader, features, paired):
    """It learns to tell a user's topic's videos from others, given their products alone."""
    catalog, rng = evidence.catalog, np.random.default_rng(0)
    standing, times, _ = evidence.log.histories(evidence.users, catalog.size)
    bought, topics = catalog.domains.matching("product")[standing.columns], np.array([*map(topic, catalog.ids)])
    batch = Batch.of(Histories(standing.where(bought), times[bought]))
    targets = Rows.of(np.full(batch.size, 12), rng.integers(240, size=12 * batch.size))
    targets = targets.weighted(topics[targets.columns] == topics[batch.anchors.head(1).columns].repeat(12))
    learned, report = training.trained(reader, reader.cases(features, batch, targets), paired, 1)
    assert report["sessions"] == len(paired[0].users)
    return Semi(learned, catalog)


def test_products_alone_tell_which_videos_fit(evidence, features, taught):
    catalog = evidence.catalog
    scores = taught.scores(features, batch_of(catalog, ["travel-product1"]), Rows.of(np.array([240]), np.arange(240)))
    assert {topic(id_) for id_ in catalog.ids[np.argsort(-scores)[:20]]} == {"travel"}


def test_a_score_depends_on_no_other_user_or_target_and_either_side_may_be_empty(evidence, features, taught):
    histories = [[], ["music-1", "music-2"], ["travel-product1"], ["music-3", "cooking-product2", "music-product4"], []]
    targets = Rows.of(np.array([2, 1, 300, 3, 0]), np.arange(306))
    together = taught.scores(features, batch_of(evidence.catalog, *histories), targets)
    assert np.isfinite(together).all()
    for user, history in enumerate(histories[:-1]):
        alone = taught.scores(features, batch_of(evidence.catalog, history), Rows.singles(targets.row(user)[-1:]))
        assert alone == pytest.approx(together[targets.bounds[user + 1] - 1], abs=1e-4)


def test_the_exported_ranker_scores_as_the_network_does(evidence, reader, features):
    batch = batch_of(evidence.catalog, ["music-1", "travel-product1"], ["cooking-2"])
    searched = Trail(Rows.singles(np.array([-1, -2])), np.ones(2), [Query(w, (w,), None) for w in ("guitar", "garlic")])
    cases = reader.cases(features, replace(batch, searched=searched), Rows.of(np.array([3, 3]), np.arange(6)))
    cases = Cases.stack([cases, cases.take(np.array([1]))])
    with seeded(1), torch.no_grad():
        network = Network(reader.things).eval()
        for parameter in network.parameters():
            parameter.normal_(std=0.2)
        loss = network(**tensors(training._inputs(reader, cases)))
    scores = Semi(training._learned(reader, network, cases), evidence.catalog).of(cases)
    assert np.logaddexp(0, -scores).mean() == pytest.approx(loss.item(), rel=1e-4)
    assert scores[6:] == pytest.approx(scores[3:6], abs=1e-5)


def test_an_outcome_counts_by_its_weight(evidence, reader, features):
    targets = Rows.of(np.array([4]), np.arange(4), np.array([1, 3, 0, -3]))
    inputs = training._inputs(reader, reader.cases(features, batch_of(evidence.catalog, []), targets))
    assert (inputs["liked"].tolist(), inputs["worth"].tolist()) == ([[1, 1, 0, 0]], [[1, 3, 1, 3]])

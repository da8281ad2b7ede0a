"""The contract of a channel. One that is added to `CHANNELS` is held to it with no change here."""

import re
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pytest

from tests.worlds import TOPICS, planted_folder, topic
from warmfeed import Workspace
from warmfeed.build.material import read_store
from warmfeed.build.model import Model
from warmfeed.numerics.rows import Gate, Rows
from warmfeed.recall.batch import Batch, Interests
from warmfeed.recall.catalog import Catalog
from warmfeed.recall.channel import Corpus
from warmfeed.recall.channels import CHANNELS
from warmfeed.recall.log import Histories
from warmfeed.recall.sources import Sources
from warmfeed.recall.towers import two_tower
from warmfeed.recall.towers.inputs import DESIGNS, Nodes
from warmfeed.recall.towers.things import Things
from warmfeed.recall.towers.training import Lessons
from warmfeed.recall.trail import Query, Trail
from warmfeed.store.snapshots import Snapshots

USERS, K, K_NEW = 24, 10, 3
NO_EVENTS = Histories(Rows.empty(0), np.empty(0))
IMPERSONAL = {"trending", "fresh", "stories"}
BY_CONTENT = ["tags", "authors", "graph", "words", "embedding", "taste", "vectors", "factors", "interests", "searches"]
BY_CONTENT += ["loyalty", "clusters"]

pytestmark = pytest.mark.parametrize("name", CHANNELS)


@dataclass(frozen=True)
class Site:
    model: Model
    sources: Sources
    histories: Histories
    topics: list[str]

    def batch(self, users=range(USERS)):
        """Planted users, who also declare their topic and search for it."""
        rows = np.array(users, np.int64)
        standing = self.histories.standing
        times = standing.weighted(np.arange(len(standing.columns))).take(rows).values.astype(np.int64)
        interests = {row: Interests((self.topics[user],), ((),)) for row, user in enumerate(users)}
        queries = [Query(self.topics[user], (), None) for user in users]
        searched = Trail(Rows.singles(~np.arange(len(rows))), np.full(len(rows), 2e9), queries)
        histories = Histories(standing.take(rows), self.histories.time[times])
        return self.sources.widen(Batch.of(histories, interests, searched=searched))

    def propose(self, name, batch, sources=None, k=K, k_new=K_NEW):
        sources = sources or self.sources
        gate = Gate(np.ones(sources.catalog.size, bool), batch.seen, sources.new)
        return sources.channels[name].propose(batch, gate, k, k_new)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Workspace(planted_folder(tmp_path_factory)) as workspace:
        tagging = workspace.live.refreshed().tagging
        evidence = read_store(workspace.store, workspace.settings, tagging, None).evidence
        model = Model.unpacked(workspace.snapshots.read(1))
    # The snapshot's catalogue has the embeddings. The channels are learned anew, so that they were never saved.
    catalog = model.pipeline.sources.catalog
    told = catalog.frame.with_columns(story=(pl.int_range(pl.len()) // 3).cast(pl.String))
    model = model.over(Catalog(told, catalog.terms))
    evidence = replace(evidence, catalog=model.pipeline.sources.catalog)
    histories = evidence.log.histories(evidence.users, evidence.catalog.size)
    liked = [[topic(id_) for id_ in evidence.catalog.ids[histories.liked.row(user)]] for user in range(USERS)]
    lessons = Lessons(Nodes.learn(evidence.catalog, histories.liked), histories)
    towers = {name: lessons.learned(it, lessons.trained(name, it, 6 * lessons.size, 1)) for name, it in DESIGNS.items()}
    two = two_tower.Lessons(
        Things.learn(evidence.catalog),
        lessons.nodes.learned["liked"],
        histories.trail.where(histories.standing.values > 0),
    )
    towers["two-tower"] = two.learned(two.trained(6 * two.size, 1))
    return Site(
        model,
        Sources.learn(replace(Corpus.of(evidence.catalog, histories), towers=towers)),
        histories,
        [max(TOPICS, key=mine.count) for mine in liked],
    )


def test_a_user_of_whom_nothing_is_known_gets_only_what_everyone_gets(site, name):
    batch = site.sources.widen(Batch.blank(2))
    found = site.propose(name, batch)
    assert found.sizes.tolist() == [K if name in IMPERSONAL else 0] * 2
    channel, any_items = site.sources.channels[name], Rows.singles(np.arange(2))
    assert np.isfinite(channel.measure(batch, any_items)).all()
    assert name in IMPERSONAL or not any(channel.explain(batch, any_items))


def test_an_empty_batch_gives_empty_answers(site, name):
    batch, channel = site.batch([]), site.sources.channels[name]
    found = site.propose(name, batch)
    assert (found.height, len(found.columns)) == (0, 0)
    assert channel.measure(batch, found).shape == (len(channel.features), 0)
    assert not len(channel.explain(batch, found))


def test_candidates_pass_the_gate(site, name):
    batch, channel, size = site.batch(), site.sources.channels[name], site.sources.catalog.size
    favourites = site.propose(name, batch).head(3)
    gate = Gate(np.random.default_rng(0).random(size) < 0.5, favourites, site.sources.new)
    found = channel.propose(batch, gate, K, K_NEW)
    assert found.sizes.all()
    assert gate.allowed[found.columns].all()
    assert not found.lookup(favourites).any()
    assert not len(channel.propose(batch, gate._replace(allowed=np.zeros(size, bool)), K, K_NEW).columns)


def test_candidates_are_distinct_and_best_first_with_positive_finite_scores(site, name):
    found = site.propose(name, site.batch())
    assert (np.isfinite(found.values) & (found.values > 0)).all()
    assert (np.diff(found.values)[found.places[1:] > 0] <= 0).all()
    assert all(len(set(found.row(user))) == found.sizes[user] <= K + K_NEW for user in range(USERS))
    assert site.sources.new[found.columns[found.places >= K]].all()


def test_asking_for_more_than_there_is_gives_each_item_at_most_once(site, name):
    found = site.propose(name, site.batch([0]), k=5000, k_new=5000)
    assert K <= len(set(found.columns)) == len(found.columns)


def test_a_user_gets_the_same_alone_as_in_a_batch(site, name):
    batch, channel = site.batch(), site.sources.channels[name]
    together = site.propose(name, batch)
    measured, reasons = channel.measure(batch, together), np.array(channel.explain(batch, together))
    for user in (0, 7, USERS - 1):
        single, mine = site.batch([user]), together.owners == user
        alone = site.propose(name, single)
        assert alone.columns.tolist() == together.row(user).tolist()
        assert alone.values == pytest.approx(together.values[mine], rel=1e-4)
        assert channel.measure(single, alone) == pytest.approx(measured[:, mine], abs=1e-5)
        assert list(channel.explain(single, alone)) == reasons[mine].tolist()


def test_any_candidates_are_measured_by_every_feature(site, name):
    channel, size = site.sources.channels[name], site.sources.catalog.size
    everything = Rows.of(np.array([size, 0, 1]), np.append(np.arange(size), 0))
    measured = channel.measure(site.batch([0, 1, 2]), everything)
    assert measured.shape == (len(channel.features), size + 1)
    assert np.isfinite(measured).all()
    assert measured[0].std() > 0


def test_a_snapshot_gives_back_the_same_channel(site, name, tmp_path):
    snapshots = Snapshots(tmp_path)
    sources = replace(site.sources, learned={name: site.sources.learned[name]})
    model = replace(site.model, pipeline=replace(site.model.pipeline, sources=sources))
    loaded = Model.unpacked(snapshots.read(snapshots.publish(model.packed(), keep=1))).pipeline.sources
    batch = site.batch()
    before, after = site.propose(name, batch), site.propose(name, batch, loaded)
    assert np.array_equal(before.columns, after.columns)
    assert np.array_equal(before.values, after.values)
    assert np.array_equal(loaded.channels[name].measure(batch, after), sources.channels[name].measure(batch, after))


def test_what_was_learned_serves_a_catalogue_that_has_grown(site, name):
    catalog, batch = site.sources.catalog, site.batch([0])
    twin = catalog.frame[int(batch.anchors.columns[0])].with_columns(item_id=pl.lit("twin"))
    bare = pl.DataFrame({"item_id": ["bare"], "tags": [["never seen"]]})
    grown = catalog.updated(pl.concat([twin, bare], how="diagonal"))
    channel = CHANNELS[name](site.sources.learned[name], grown, site.sources.activity.plus(NO_EVENTS, grown.size))
    added = Rows.of(np.array([2]), grown.find(["twin", "bare"]))
    gate = Gate(np.ones(grown.size, bool), batch.seen, np.arange(grown.size) >= catalog.size)
    found = channel.propose(batch, gate, K, K_NEW).columns
    assert len(found)
    assert name not in BY_CONTENT or added.columns[0] in found
    assert np.isfinite(channel.measure(batch, added)).all()
    assert len(channel.explain(batch, added)) == 2
    assert channel.propose(Batch.around(added.columns), gate._replace(barred=Rows.empty(2)), K, K_NEW).height == 2


def test_candidates_follow_the_planted_structure(site, name):
    found, fans = site.propose(name, site.batch(), k_new=0), site.sources.activity.fans
    if name == "trending":
        assert fans[found.columns].mean() > 2 * fans.mean()
    elif name == "fresh":
        assert site.sources.new[found.columns].all()
    elif name == "stories":
        assert (found.columns % 3 == 2).mean() > 0.5  # the last of each three has all of their sources
    else:
        topics = np.array([topic(id_) for id_ in site.sources.catalog.ids[found.columns]])
        assert found.sizes.min() >= K / 2
        assert (topics == np.array(site.topics)[found.owners]).mean() > 0.75  # chance is one in six


def test_reasons_are_true(site, name):
    batch, sources = site.batch(), site.sources
    strangers = Rows.of(np.full(USERS, 5), np.arange(USERS * 5))
    rows, given = sources.catalog.frame.drop("embedding", "vector").rows(named=True), 0
    for items in (site.propose(name, batch), strangers):
        for user, item, reason in zip(
            items.owners, items.columns, sources.channels[name].explain(batch, items), strict=True
        ):
            if reason is not None:
                given += 1
                liked = [rows[anchor] for anchor in site.histories.liked.row(user)]
                facts = {"trending": sources.activity.fans[item] > 0, "new": sources.new[item]}
                facts["from the catalogue"] = True
                story = (first := item // 3 * 3) + np.argsort(sources.activity.debut[first : first + 3], kind="stable")
                makers = {rows[other]["author"] for other in story[: story.tolist().index(item) + 1]}
                facts[f"hot story: {len(makers)} sources"] = True
                facts[f"your interest: {site.topics[user]}"] = site.topics[user] in rows[item]["tags"]
                facts[f"because you searched for “{site.topics[user]}”"] = site.topics[user] in rows[item]["tags"]
                assert _is_true(reason, rows[item], liked, facts), reason
    assert given >= USERS


def _is_true(reason, item, liked, facts):
    label, _, value = reason.partition(": ")
    if reason in facts:
        return facts[reason]
    if label == "tag":
        return value in item["tags"] and any(value in other["tags"] for other in liked)
    if label == "category":
        return item["category"].startswith(value) and any(other["category"].startswith(value) for other in liked)
    if label == "topic":
        return item["topic"] == reason and any(other["topic"] == reason for other in liked)
    if label == "author":
        return item["author"] == value and any(other["author"] == value for other in liked)
    title, *words = re.findall("“(.*?)”", reason)
    cited = [other for other in liked if other["title"] == title]
    nodes = re.findall("→ (.*) →", reason)
    return bool(cited) and all(
        all(word in row["title"] for word in words)
        and all(node in row["nodes"] or _is_true(node, row, [row], {}) for node in nodes)
        for row in (item, *cited)
    )

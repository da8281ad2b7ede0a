"""Made-up tagged videos whose rules are known, and taggers trained on them."""

from functools import cache

import numpy as np
import polars as pl

from tests.worlds import TOPICS, WORDS, new_workspace, tiny_model

FILLERS = ["my", "amazing", "day", "with", "the", "very", "last", "of", "it", "again"]


def made_up_name(rng):
    return "".join(rng.choice(list("bdgklmnprstvz")) + rng.choice(list("aeiou")) for _ in range(4))


@cache
def tagged(count=360, seed=0):
    """Each video has its topic, which no title says; a name in brackets, which no other has; and its author's badge.

    The first of a topic's words is a tag wherever it stands. A tenth of the tags are missing.
    """
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        topic, name = TOPICS[number % len(TOPICS)], made_up_name(rng)
        author = f"{seed}-{number % (count // 4)}"
        words = [*rng.choice(WORDS[topic].split(), 2, replace=False), *rng.choice(FILLERS, 2), f"[{name}]"]
        tags = [topic, name, f"badge {author}", *{WORDS[topic].split()[0]}.intersection(words)]
        kept = [str(tag) for tag in tags if rng.random() < 0.9] or [topic]
        title = " ".join(rng.permutation(words))
        rows.append({"item_id": f"{topic}-{seed}-{number}", "title": title, "author": author, "tags": kept})
    return pl.DataFrame(rows)


def unseen(count=60):
    """By new authors, and without their tags."""
    return tagged(count, seed=1).drop("tags")


def name_in(title):
    return title.partition("[")[2].partition("]")[0]


def tags_of(found, item_id=None):
    return (found if item_id is None else found.filter(item_id=item_id))["tag"].to_list()


def quick_folder(tmp_path_factory):
    """Built once for all tests. Those that change it take a copy."""
    folder = tmp_path_factory.getbasetemp() / "tagged"
    if not (folder / "snapshots").exists():
        with new_workspace(folder) as workspace:
            workspace.build(pl.concat([tagged(), unseen()], how="diagonal"), effort="quick")
    return folder


def with_encoder(folder, tmp_path_factory, settings=""):
    return new_workspace(folder, settings, tiny_model(tmp_path_factory))

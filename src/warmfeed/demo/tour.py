"""The demo: build the sample, then meet a user with two clicks, a shopper with no views, and a video with none."""

from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from warmfeed.data.errors import InputError, ModelError
from warmfeed.data.settings import FILE_NAME, Settings
from warmfeed.demo.sample import NEW_VIDEO, SEARCH, Sample, make_sample
from warmfeed.workspace.tagger import Tagger
from warmfeed.workspace.verbs import Workspace

TOPIC = "cricket"  # of the new video
Stop = tuple[str, pl.DataFrame | None]
_MARK = "made-up-sample"


def tour(folder: Path | None, media: bool = True) -> Iterator[Stop]:
    """Words, each with any table that goes under them. With no `folder`, nothing is kept."""
    with nullcontext(folder) if folder else TemporaryDirectory() as path, _claimed(Path(path)) as workspace:
        sample = make_sample()
        yield (
            (
                f"A made-up sample: {sample.items.height} videos in {sample.items['language'].n_unique()} languages, "
                f"and {sample.events.height:,} events of simulated viewers."
            ),
            None,
        )
        workspace.build(sample.items, sample.events, users=sample.users, effort="quick")

        def described(rows: pl.DataFrame, *columns: str) -> pl.DataFrame:
            joined = rows.select("item_id", *columns).join(sample.items, on="item_id", maintain_order="left")
            return joined.select("title", "tags", *columns)

        workspace.import_(events=sample.newcomer)
        yield "\nAfter the build, a new user clicks on two videos:", described(sample.newcomer)
        yield (
            "Their feed, with no rebuild:",
            described(workspace.recommend(sample.newcomer["user_id"][0], n=6), "reason"),
        )

        workspace.import_(sample.products, sample.shopper)
        bought = " and ".join(f"“{title}”" for title in sample.products["title"])
        yield (
            f"A shopper who has never watched a video searches for “{SEARCH}”, and buys {bought}. Their videos:",
            described(workspace.recommend(sample.shopper["user_id"][0], n=6), "reason"),
        )

        workspace.import_(items=sample.new_video)
        yield (
            f"A video arrives with no tags and no views: “{NEW_VIDEO['title']}”. It is tagged:",
            workspace.tag(sample.new_video).select("tag", "score", "source"),
        )
        yield "It reaches:", reach(workspace, sample)
        if media and workspace.settings.image_model:
            yield from _seeing(workspace)
        if folder:
            yield f"Try: warmfeed recommend {sample.tastes['user_id'][0]} -w {folder}", None


def for_the_dashboard(folder: Path) -> str:
    """After the tour, fill the review queue and the evaluation page. Gives the login."""
    with _opened(folder) as workspace:
        workspace.build(effort="quick")
        workspace.evaluate(only="feed")
        return f"demo, with the password {workspace.set_account('demo', 'admin')}"


def _opened(path: Path) -> Workspace:
    """With no second text model, which the sample's few Tamil and Telugu titles would fetch."""
    return Workspace(path, settings=Settings.load(path).model_copy(update={"second_text_model": ""}))


def _seeing(workspace: Workspace) -> Iterator[Stop]:
    from warmfeed.demo.drawings import TITLE, draw_items

    yield "\nNext come drawn covers and clips. The image model is downloaded once, 1.5 GB; --no-media skips this.", None
    items = draw_items(workspace.path / workspace.settings.server.media_folder)
    workspace.import_(items=items.drop("shows"))
    try:
        workspace.media()
    except ModelError as error:
        yield str(error), None
        return
    tags = Tagger().tag(items.drop("shows"), n=10).filter(source="picture").unique("item_id", keep="first")
    seen = items.join(tags, on="item_id", maintain_order="left").select("shows", "tag", "score")
    yield f"All are titled “{TITLE}”. With no training, their pictures give:", seen
    near = workspace.similar(items["item_id"][1], n=100).join(items, on="item_id", maintain_order="left")
    yield (
        "Those among the items like the piano keys, where only one of two copies appears:",
        near.select("shows", "rank"),
    )


def reach(workspace: Workspace, sample: Sample) -> pl.DataFrame:
    """The share of each group of viewers, by their simulated taste, who have the new video in a feed of 20."""
    feeds = workspace.recommend(requests=sample.tastes.select("user_id"))
    reached = feeds.filter(item_id=NEW_VIDEO["item_id"])["user_id"]
    follows, speaks = (
        pl.col("topics").list.contains(TOPIC),
        pl.col("languages").list.contains(sample.new_video["language"][0]),
    )
    group = (
        pl.when(follows & speaks)
        .then(pl.lit(f"follow {TOPIC}, and speak its language"))
        .when(follows)
        .then(pl.lit(f"follow {TOPIC}, in other languages"))
        .otherwise(pl.lit("have other tastes"))
    )
    return (
        sample.tastes.group_by(group.alias("viewers who"))
        .agg(count=pl.len(), percent_reached=(100 * pl.col("user_id").is_in(reached.implode()).mean()).round())
        .sort("viewers who")
    )


def _claimed(path: Path) -> Workspace:
    """Made-up rows must never land among real ones."""
    workspace = _opened(path)
    if workspace.exists and not (workspace.path / _MARK).exists():
        raise InputError(f"{workspace.path} already holds a workspace. Give the demo a folder of its own.")
    workspace.create()
    (workspace.path / _MARK).touch()
    if not (workspace.path / FILE_NAME).exists():  # or a server would take the encoders to have changed
        (workspace.path / FILE_NAME).write_text('second_text_model = ""\n')
    return workspace

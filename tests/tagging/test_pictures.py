"""Tags from covers and frames. In the made-up videos a picture's colour tells the topic, which titles often do not."""

import subprocess
import sys

import av
import numpy as np
import polars as pl
import pytest
import torch
from PIL import Image, ImageDraw, ImageFont

from tests.pictures import WIDTH, clip, cover, scene, seeing, tiny_siglip
from tests.spoken import spoken
from tests.tagging.tagged import FILLERS, tags_of
from tests.worlds import TOPICS, WORDS, new_workspace, tiny_model
from warmfeed import InputError, Tagger
from warmfeed.demo import drawings
from warmfeed.encoders.image import ImageEncoder
from warmfeed.nn.export import exported
from warmfeed.nn.session import Graph
from warmfeed.tagging import holdout, training
from warmfeed.tagging.networks import schedule
from warmfeed.tagging.networks.adapter import Adapter
from warmfeed.tagging.networks.fusion import FusedTransformer
from warmfeed.tagging.networks.transformer import Sizes
from warmfeed.tagging.sources.transformer import READ_OUTPUTS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

POET, POEM = "libai", "moonlight falls before my bed"  # the game is named after the poet
STAR, SINGER = "zorava", "music"  # the star is in the pictures of this topic alone


def made(folder, count):
    rng, rows = np.random.default_rng(0), []
    for number in range(count):
        topic, words = TOPICS[number % 6], " ".join(rng.choice(FILLERS, 2))
        title = rng.choice(["sharing a video", f"{words} {rng.choice(WORDS[topic].split())}", f"{words} like {STAR}"])
        tags = [topic, *[STAR] * (topic == SINGER), *[f"{POET} quest"] * (topic == "gaming")]
        if number % 12 in (2, 5):
            title, tags = f"{POEM} {words}", [*tags, *["poetry"] * (topic == "travel")]
        media = {"video": clip(folder, topic, number)} if number % 5 == 0 else {"cover": cover(folder, topic, number)}
        rows.append({"item_id": str(number), "title": str(title), "tags": tags, "cover": None, "video": None} | media)
    return pl.DataFrame(rows)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pictured")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "LEAST_FOR_NETWORKS", 100)
        patch.setattr(holdout, "FOLDS", 2)
        patch.setattr(schedule, "LEAST_STEPS", 100)
        workspace = seeing(folder / "site", tmp_path_factory, text_model=tiny_model(tmp_path_factory))
        workspace.build(made(folder, 300), only="tags")
    return workspace


def chance(found, tag):
    return found.filter(tag=tag)["score"].sum()


@pytest.mark.parametrize("source", [None, "scenes", "lookalikes", "cover", "generator"])
def test_a_title_that_says_only_sharing_a_video_is_tagged_by_its_cover_or_its_frames(trained, tmp_path, source):
    items = [{"item_id": name, "title": "sharing a video", "cover": cover(tmp_path, name, 900)} for name in TOPICS[:3]]
    items += [{"item_id": name, "title": "sharing a video", "video": clip(tmp_path, name, 901)} for name in TOPICS[3:]]
    found = trained.tag(items, source=source, n=2)
    assert all(name in tags_of(found, name) for name in TOPICS)


def test_a_line_of_poetry_over_the_cover_of_a_game_is_the_game(trained, tmp_path):
    game, landscape = (trained.tag(title=POEM, cover=cover(tmp_path, name, 902), n=9) for name in ("gaming", "travel"))
    assert chance(game, f"{POET} quest") > 0.5 > chance(game, "poetry")
    assert chance(landscape, "poetry") > 0.5 > chance(landscape, f"{POET} quest")


def test_a_star_who_is_named_only_as_a_comparison_is_no_tag(trained, tmp_path):
    title = f"my day like {STAR}"
    compared, shown = (trained.tag(title=title, cover=cover(tmp_path, name, 903)) for name in ("cooking", SINGER))
    assert (STAR in tags_of(compared), STAR in tags_of(shown)) == (False, True)


def test_one_tagger_serves_any_mix_of_inputs(trained, tmp_path):
    picture, video = cover(tmp_path, "science", 904), clip(tmp_path, "science", 904)
    mixes = [{"title": WORDS["science"]}, {"cover": picture}, {"video": video}, {"cover": picture, "video": video}]
    mixes += [{"title": "!!!", "cover": picture}, {"title": WORDS["science"], "cover": str(tmp_path / "missing")}]
    together = trained.tag([{"item_id": str(at), **mix} for at, mix in enumerate(mixes)], n=1)
    assert together["tag"].to_list() == ["science"] * len(mixes)
    assert [trained.tag(**mix, n=1)["score"][0] for mix in mixes] == pytest.approx(
        together["score"].to_list(), abs=0.02
    )


def test_the_quick_tagger_reads_no_media_and_the_full_one_imports_no_training_library(trained, tmp_path):
    picture = cover(tmp_path, "science", 905)
    with pytest.raises(InputError, match="quick tagger"):
        trained.tag(cover=picture, quick=True)
    code = (
        "import sys, warmfeed; warmfeed.Tagger(sys.argv[1]).tag(cover=sys.argv[2]); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, trained.path, picture], check=True)


def test_a_quick_build_learns_from_pictures_and_tags_the_catalogue(tmp_path, tmp_path_factory):
    with seeing(tmp_path / "site", tmp_path_factory) as workspace:
        new = pl.DataFrame({"item_id": ["new"], "cover": [cover(tmp_path, "cooking", 906)]})
        workspace.build(pl.concat([made(tmp_path, 72), new], how="diagonal"), effort="quick")
        assert "new" in workspace.trending(tag="cooking", n=100)["item_id"]
        report = workspace.evaluate(only="tags").filter(model="tags: tagger")
        scores = dict(report["slice", "p@1"].rows())
        assert scores["tags: pictures alone"] > scores["tags: text alone"]


def test_a_tagger_that_learned_from_text_alone_looks_for_its_own_tags(tmp_path, tmp_path_factory, monkeypatch):
    def names(encoder, names):
        vectors = np.random.default_rng(0).standard_normal((len(names), WIDTH)) / WIDTH**0.5
        vectors[names.index("poetry")] = encoder.encode([np.asarray(scene("cooking", 0))])[0]
        return vectors

    monkeypatch.setattr(ImageEncoder, "names", names)
    with seeing(tmp_path / "site", tmp_path_factory) as workspace:
        workspace.build(made(tmp_path, 120).drop("cover", "video"), effort="quick")
        found = workspace.tag(cover=cover(tmp_path, "cooking", 907))
        assert found.filter(source="picture")["tag"].to_list() == ["poetry"]


@pytest.mark.parametrize(("count", "effort"), [(1, "standard"), (12, "standard"), (60, "quick")])
def test_items_with_tags_and_no_text_at_all_are_enough_to_learn_from(tmp_path, tmp_path_factory, count, effort):
    with seeing(tmp_path / "site", tmp_path_factory, text_model=tiny_model(tmp_path_factory)) as workspace:
        workspace.build(made(tmp_path, count).drop("title"), effort=effort)
        assert "cricket" in tags_of(workspace.tag(cover=cover(tmp_path, "cricket", 908), n=3))


@pytest.mark.parametrize("fusion", ["both", "early", "deep", "none"])
def test_each_fusion_reads_frames_as_it_should_and_exports_with_equal_chances(fusion):
    torch.manual_seed(0)
    rng, module = np.random.default_rng(0), FusedTransformer(Sizes(20, 5, 7, 2, 3), Adapter(8, 4), fusion).eval()

    def inputs(batch, length, frames):
        units = rng.integers(1, 20, (batch, length))
        floats = rng.standard_normal((batch, 3), np.float32), rng.standard_normal((batch, 1 + frames, 8), np.float32)
        arrays = units, units[..., None].repeat(5, 2), floats[0], np.zeros(batch, np.int64), floats[1], units % 5
        return dict(zip(("units", "marks", "vectors", "categories", "pictures", "symbols"), arrays, strict=True))

    graph, given = Graph(exported(module, "read", inputs(3, 4, 2), READ_OUTPUTS)), inputs(2, 6, 3)
    whole = graph(**given)["whole"]
    assert whole == pytest.approx(module.read(*map(torch.from_numpy, given.values()))[4].detach().numpy(), abs=1e-5)
    padded = np.pad(given["pictures"], ((0, 0), (0, 2), (0, 0)))
    assert graph(**given | {"pictures": padded})["whole"] == pytest.approx(whole, abs=1e-5)
    padded[:, 1:] = 0
    assert np.allclose(graph(**given | {"pictures": padded})["whole"], whole, atol=1e-5) == (fusion == "none")
    padded[:, 0] = 0
    assert not np.allclose(graph(**given | {"pictures": padded})["whole"], whole, atol=1e-5)


@pytest.mark.real_encoder
def test_the_default_model_gives_tags_and_categories_with_no_training(tmp_path):
    (tmp_path / "warmfeed.toml").write_text('text_model = ""')
    items, tagger = drawings.draw_items(tmp_path)[:3].drop("shows"), Tagger(tmp_path)
    assert tagger.tag(items, n=1)["tag"].to_list() == ["sports", "music", "finance"]
    assert tagger.analyze(items, categories=["股票", "音乐", "足球"])["category"].to_list() == ["足球", "音乐", "股票"]
    own = Tagger(tmp_path, abstract=["pianos", "knitting"]).tag(video=items["video"][1])
    assert own["tag", "source", "accepted"].rows() == [("pianos", "picture", False)]


@pytest.mark.real_encoder
def test_text_on_screen_and_speech_take_the_path_of_a_description(tmp_path, tmp_path_factory):
    slide = Image.new("RGB", (480, 160), "white")
    ImageDraw.Draw(slide).text((20, 50), "Harbour", "black", ImageFont.load_default(56))
    with av.open(tmp_path / "talk.mkv", "w") as container:
        video, audio = container.add_stream("mjpeg", 1), container.add_stream("pcm_f32le", 16_000, layout="mono")
        (video.cctx.width, video.cctx.height), video.cctx.pix_fmt = slide.size, "yuvj420p"
        sound = av.AudioFrame.from_ndarray(spoken("Today we are cooking chicken with rice.")[None], "flt", "mono")
        sound.sample_rate = 16_000
        container.mux([*video.encode(av.VideoFrame.from_image(slide)), *video.encode(), *audio.encode(sound)])
    settings = '[media]\nocr = true\nspeech_model = "openai/whisper-tiny"'
    with new_workspace(tmp_path / "site", settings, image_model=tiny_siglip(tmp_path_factory)) as workspace:
        talk = {"item_id": "talk", "title": "sharing a video", "video": str(tmp_path / "talk.mkv")}
        workspace.build([talk, {"item_id": "near", "title": "harbour chicken"}, {"item_id": "far", "title": "x"}])
        row = workspace.analyze([{"item_id": "talk"}]).row(0, named=True)
        assert (row["screen_text"], "chicken" in row["speech"].lower(), row["language"]) == ("Harbour", True, "en")
        assert "Harbour" in tags_of(workspace.tag([talk], n=20))
        assert workspace.similar("talk")["item_id"][0] == "near"

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms, ImageFilter

from tests.pictures import clip, scene
from tests.worlds import TOPICS
from warmfeed.demo.drawings import write_clip
from warmfeed.media import videos
from warmfeed.media.choosing import Frame, best
from warmfeed.media.workers import Workers

RED, BLUE, WHITE = (220, 30, 30), (30, 30, 220), (255, 255, 255)


@pytest.fixture(scope="module")
def read():
    workers = Workers()
    yield lambda path, frames=4: workers.ask("read", 60, path=str(path), frames=frames, ocr=False, speech=None)
    workers.close()


def marked(size=(64, 32)):
    """Blue, with a red top left corner."""
    picture = Image.new("RGB", size, BLUE)
    picture.paste(RED, (0, 0, size[0] // 2, size[1] // 2))
    return picture


def difference(pixels, picture):
    assert pixels.shape[1::-1] == picture.size
    return np.abs(pixels - np.asarray(picture, float)).mean()


def encoded(path, frames, options=None, turn=None, pixels="yuv420p", aspect=None, rate=10, **colours):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=rate, options={"crf": "12"} | (options or {}))
        (stream.cctx.width, stream.cctx.height), stream.cctx.pix_fmt = frames[0].size, pixels
        for name, value in (colours | ({"sample_aspect_ratio": aspect} if aspect else {})).items():
            setattr(stream.codec_context, name, value)
        if turn:
            stream.set_display_rotation(*turn)
        matrix = {1: "ITU709", 9: "BT2020"}.get(colours.get("colorspace"), "ITU601")
        for frame in frames:
            shown = av.VideoFrame.from_image(frame)
            container.mux(stream.encode(shown.reformat(format=pixels, dst_colorspace=matrix, dst_color_range=1)))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "tiff", "bmp", "gif", "heic"])
def test_every_picture_format_gives_its_pixels_whatever_its_name(read, tmp_path, suffix):
    import pillow_heif

    pillow_heif.register_heif_opener()
    marked().save(tmp_path / f"a.{suffix}", quality=95)
    (picture,) = read((tmp_path / f"a.{suffix}").rename(tmp_path / "a.mp4"))["pictures"]
    assert difference(picture, marked()) < 6


@pytest.mark.parametrize(("orientation", "stored"), [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90")])
def test_a_photo_is_turned_as_its_camera_says(read, tmp_path, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    marked().transpose(Image.Transpose[stored]).save(tmp_path / "a.jpg", exif=exif, quality=95)
    assert difference(read(tmp_path / "a.jpg")["pictures"][0], marked()) < 6


def test_ink_deep_grey_transparency_and_profiles_come_out_as_they_are_seen(read, tmp_path):
    marked().convert("CMYK").save(tmp_path / "ink.jpg", quality=95)
    assert difference(read(tmp_path / "ink.jpg")["pictures"][0], marked()) < 6
    Image.fromarray(np.array([[0, 32_768, 65_535]], np.uint16)).save(tmp_path / "deep.png")
    assert read(tmp_path / "deep.png")["pictures"][0][0, :, 0].tolist() == [0, 127, 255]
    Image.new("RGBA", (4, 4), (0, 0, 0, 0)).save(tmp_path / "clear.png")
    assert tuple(read(tmp_path / "clear.png")["pictures"][0][0, 0]) == WHITE
    swapped = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = swapped.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    Image.new("RGB", (4, 4), RED).save(tmp_path / "profile.png", icc_profile=swapped)
    assert difference(read(tmp_path / "profile.png")["pictures"][0], Image.new("RGB", (4, 4), BLUE)) < 3


@pytest.mark.parametrize(
    ("turn", "shown"),
    [((90,), "ROTATE_90"), ((-90,), "ROTATE_270"), ((180,), "ROTATE_180"), ((0, True), "FLIP_LEFT_RIGHT")],
)
def test_a_clip_of_64_by_32_that_is_flagged_as_turned_gives_upright_frames(read, tmp_path, turn, shown):
    (frame,) = read(encoded(tmp_path / "a.mp4", [marked()] * 3, turn=turn))["pictures"]
    assert difference(frame, marked().transpose(Image.Transpose[shown])) < 6


@pytest.mark.parametrize("colorspace", [1, 6])
def test_a_clip_keeps_its_colours_in_either_matrix(read, tmp_path, colorspace):
    green = Image.new("RGB", (64, 32), (20, 200, 40))
    assert difference(read(encoded(tmp_path / "a.mp4", [green], colorspace=colorspace))["pictures"][0], green) < 3


@pytest.mark.parametrize(("transfer", "paper"), [(16, 148), (18, 191)])
def test_the_white_of_paper_in_hdr_is_nearly_white(read, tmp_path, transfer, paper):
    flags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    path = encoded(tmp_path / "a.mp4", [Image.new("RGB", (64, 32), (paper,) * 3)], pixels="yuv420p10le", **flags)
    assert 222 < read(path)["pictures"][0].mean() < 240


def test_wide_pixels_are_made_square(read, tmp_path):
    from fractions import Fraction

    assert read(encoded(tmp_path / "a.mp4", [marked()], aspect=Fraction(2)))["pictures"][0].shape == (32, 128, 3)


def topic_of(frame):
    return min(TOPICS, key=lambda topic: np.abs(np.median(frame, (0, 1)) - np.median(scene(topic, 0), (0, 1))).sum())


def test_a_short_clip_with_one_key_frame_gives_several(read, tmp_path):
    frames = [scene(topic, 0) for topic in TOPICS[:4] for _ in range(8)]
    chosen = read(encoded(tmp_path / "a.mp4", frames, {"x264-params": "scenecut=0"}))["pictures"]
    assert sorted(map(topic_of, chosen)) == sorted(TOPICS[:4])


def test_a_long_video_is_sampled_from_end_to_end_by_its_key_frames_alone(tmp_path, monkeypatch):
    frames = [scene(topic, 0) for topic in TOPICS for _ in range(100)]
    path = encoded(tmp_path / "a.mp4", frames, {"g": "10", "preset": "ultrafast"}, rate=1)
    monkeypatch.setattr(videos._Sampler, "frames_between", None)
    assert [topic_of(np.asarray(frame.picture)) for frame in videos.read_frames(path, 96, 6)] == TOPICS


def test_black_blurred_and_repeated_frames_are_dropped():
    first, second = scene("music", 1, (192, 128)), scene("travel", 2, (192, 128))
    blurred, black = scene("gaming", 3, (192, 128)).filter(ImageFilter.GaussianBlur(6)), Image.new("RGB", (192, 128))
    frames = list(map(Frame.of, [black, first, blurred, first.point(lambda level: level + 2), second]))
    assert sorted(topic_of(np.asarray(frame.picture)) for frame in best(frames, 4)) == ["music", "travel"]
    assert [frame.fingerprint for frame in best([frames[0]] * 3, 4)] == [None]


def test_an_animation_gives_frames(read, tmp_path):
    first, *rest = (scene(topic, 0) for topic in TOPICS[:3])
    first.save(tmp_path / "a.gif", append_images=rest)
    assert sorted(map(topic_of, read(tmp_path / "a.gif")["pictures"])) == sorted(TOPICS[:3])


def test_a_stream_that_is_cut_short_gives_the_frames_before_the_cut(read, tmp_path):
    whole = write_clip(tmp_path / "a.mkv", [scene(topic, seed) for topic in TOPICS for seed in range(10)]).read_bytes()
    (tmp_path / "a.mkv").write_bytes(whole[: len(whole) // 2])
    assert TOPICS[0] in map(topic_of, read(tmp_path / "a.mkv", 8)["pictures"])


def test_too_many_pixels_are_refused_before_they_are_decoded(read, tmp_path):
    Image.new("1", (12_000, 12_000)).save(tmp_path / "a.png")
    assert "12,000 x 12,000 pixels" in read(tmp_path / "a.png")["fault"]


@pytest.mark.parametrize(
    "text",
    ["#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n", "ffconcat version 1.0\nfile {}\n"],
)
def test_a_playlist_does_not_lead_to_another_file(read, tmp_path, text):
    (tmp_path / "a.m3u8").write_text(text.format(clip(tmp_path, "music", 0).rpartition("/")[2]))
    assert "no picture or video" in read(tmp_path / "a.m3u8")["fault"]


@settings(max_examples=40, deadline=None)
@given(st.sampled_from(["jpg", "png", "gif", "mp4", "mkv"]), st.floats(0, 1), st.binary(max_size=8), st.booleans())
def test_any_damaged_file_gives_pictures_or_a_cause(read, tmp_path_factory, suffix, place, junk, cut):
    path = tmp_path_factory.mktemp("damaged") / f"a.{suffix}"
    write_clip(path, [scene("music", n) for n in range(5)]) if suffix[0] == "m" else scene("music", 0).save(path)
    whole = path.read_bytes()
    at = int(place * len(whole))
    path.write_bytes(whole[:at] + junk + (b"" if cut else whole[at + len(junk) :]))
    answer = read(path)
    assert bool(answer.get("pictures")) != bool(answer.get("fault"))

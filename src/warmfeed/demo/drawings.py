"""A few covers and clips for the demo, drawn when it runs."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import polars as pl
from PIL import Image, ImageDraw

WIDTH, HEIGHT, FRAMES = 480, 270, 48
TITLE = "sharing a video"


def pitch(time: float) -> Image.Image:
    picture, pen = _canvas("#2e8b3d")
    for x in range(0, WIDTH, 80):
        pen.rectangle((x, 0, x + 39, HEIGHT), "#369c47")
    for box in ((20, 20, 240, 250), (240, 20, 460, 250), (20, 75, 85, 195), (395, 75, 460, 195)):
        pen.rectangle(box, outline="white", width=3)
    pen.circle((240, 135), 38, outline="white", width=3)
    for number, (x, y) in enumerate(np.random.default_rng(0).uniform((40, 35), (340, 235), (14, 2))):
        pen.circle((x + 100 * time, y), 8, "#d62828" if number % 2 else "#1d4ed8", "white")
    pen.circle((150 + 280 * time, 160 - 30 * time), 6, "white", "black")
    return picture


def piano(time: float) -> Image.Image:
    picture, pen = _canvas("#1a1210")
    pen.rectangle((0, 62, WIDTH, 70), "#8b1e1e")
    for key in range(15):
        pen.rectangle((32 * key, 70, 32 * key + 32, 255), "#b8c4d8" if key == int(14 * time) else "ivory", "black", 2)
    for key in (key for key in range(15) if key % 7 not in (0, 3)):
        pen.rectangle((32 * key - 10, 70, 32 * key + 10, 185), "black")
    return picture


def chart(time: float) -> Image.Image:
    picture, pen = _canvas("#131722")
    for y in range(15, HEIGHT, 40):
        pen.line((0, y, WIDTH, y), "#2a2e39")
    prices = 215 - np.random.default_rng(3).normal(4, 14, 37).cumsum()
    for day, (before, after) in enumerate(pairwise(prices[: 24 + int(13 * time)])):
        x, (top, bottom), colour = 12 + 13 * day, sorted((before, after)), "#26a69a" if after < before else "#ef5350"
        pen.line((x, top - 10, x, bottom + 10), colour)
        pen.rectangle((x - 4, top, x + 4, bottom + 2), colour)
    return picture


def write_clip(path: Path, frames: Iterable[Image.Image], quality: int = 23) -> Path:
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=12, options={"crf": str(quality), "preset": "veryfast"})
        for number, frame in enumerate(frames):
            if not number:
                stream.codec_context.width, stream.codec_context.height = frame.size
            container.mux(stream.encode(av.VideoFrame.from_image(frame)))
        container.mux(stream.encode())
    return path


def draw_items(folder: Path) -> pl.DataFrame:
    """Items whose titles say nothing, with what each `shows`. The last is a small, blurry re-upload of the first."""
    folder.mkdir(parents=True, exist_ok=True)

    def clip(name: str, scene: Callable[[float], Image.Image], quality: int = 23, shrink: int = 1) -> str:
        size = WIDTH // shrink, HEIGHT // shrink // 2 * 2
        frames = (scene(time).resize(size) for time in np.linspace(0, 1, FRAMES))
        return str(write_clip(folder / f"{name}.mp4", frames, quality))

    def cover(name: str, scene: Callable[[float], Image.Image]) -> str:
        scene(1).save(path := folder / f"{name}.jpg")
        return str(path)

    rows = [
        ("drawn-1", "a football pitch", None, clip("pitch", pitch)),
        ("drawn-2", "piano keys", cover("piano", piano), clip("piano", piano)),
        ("drawn-3", "a price chart", cover("chart", chart), None),
        ("drawn-4", "the first clip, uploaded again", None, clip("pitch-again", pitch, 28, 2)),
    ]
    return pl.DataFrame(rows, ["item_id", "shows", "cover", "video"], orient="row").with_columns(title=pl.lit(TITLE))


def _canvas(colour: str) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    picture = Image.new("RGB", (WIDTH, HEIGHT), colour)
    return picture, ImageDraw.Draw(picture)

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from warmfeed.media.screen import Screen


@pytest.fixture(scope="module")
def screen():
    return Screen()


def picture(*lines, size=(540, 960), letters=32):
    """Outlined captions on blotches of colour."""
    blotches = np.random.default_rng(0).integers(0, 256, (12, 8, 3), np.uint8)
    image = Image.fromarray(blotches).resize(size, Image.Resampling.BICUBIC)
    font = ImageFont.load_default(letters)
    for row, line in enumerate(lines):
        spaced = line.replace(" ", "  ")  # the outline would nearly close this font's narrow spaces
        ImageDraw.Draw(image).text((20, 20 + 3 * letters * row), spaced, "white", font, stroke_width=2, stroke_fill=0)
    return np.asarray(image)


def test_each_line_comes_once_and_in_reading_order(screen):
    pictures = [picture("Spicy noodles", "Boil the water"), picture("SPICY NOODLES", "Add two eggs")]
    assert screen.read(pictures) == "Spicy noodles\nBoil the water\nAdd two eggs"


@pytest.mark.parametrize("size", [(960, 540), (240, 135), (960, 60)])
def test_a_small_caption_is_read_on_any_shape(screen, size):
    assert screen.read([picture("Heavy rain today", size=size, letters=20)]) == "Heavy rain today"


def test_a_lone_letter_is_dropped(screen):
    assert screen.read([picture("A", "Final score", letters=48)]) == "Final score"


def test_pictures_without_text_give_nothing_and_log_nothing(screen, capfd):
    assert screen.read([]) == ""
    assert screen.read([picture(size=size) for size in [(540, 960), (1, 1), (960, 1), (1, 960)]]) == ""
    assert capfd.readouterr() == ("", "")

"""Still and animated pictures as upright sRGB."""

import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import Image, ImageCms, ImageOps, UnidentifiedImageError

from warmfeed.media.limits import MOST_PIXELS, MediaError, fitted

pillow_heif.register_heif_opener(thumbnails=False, decode_threads=1)
Image.MAX_IMAGE_PIXELS = None  # our own limit gives a plainer message; only workers import this module

# Pillow knows many more, one of which it would hand to Ghostscript.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF", "TIFF", "BMP")
_ANIMATED = ("PNG", "WEBP", "GIF", "AVIF")  # the further frames of the others are previews, pages or depth maps
_ANIMATION_PIXELS = 100_000_000  # every frame has to be drawn to reach the next


def read_picture(path: Path, side: int, most: int) -> list[Image.Image] | None:
    """One picture, or up to `most` frames of an animation. None if the file is of no picture format."""
    try:
        image = Image.open(path, formats=FORMATS)
    except UnidentifiedImageError:
        return None
    with image:
        width, height = image.size
        if width * height > MOST_PIXELS:
            raise MediaError(f"it has {width:,} x {height:,} pixels, and the limit is {MOST_PIXELS:,} in all")
        image.draft(None, fitted(width, height, side))  # a JPEG is decoded at a fraction of its size
        count = getattr(image, "n_frames", 1) if image.format in _ANIMATED else 1
        last = min(count - 1, _ANIMATION_PIXELS // (width * height))
        frames = []
        for number in np.unique(np.linspace(0, last, most).round().astype(int)).tolist():
            if last:
                image.seek(number)
            frames.append(_as_shown(image, side))
        return frames


def _as_shown(image: Image.Image, side: int) -> Image.Image:
    profile, image = image.info.get("icc_profile"), ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # converting would clip every value above 255
        values = np.asarray(image, np.float32)
        image = Image.fromarray((values.clip(0) * (255 / max(values.max(), 1e-9))).astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode not in ("CMYK", "L"):
        image = image.convert("RGB")
    image = image.resize(fitted(*image.size, side), Image.Resampling.BILINEAR, reducing_gap=3)
    if image.mode == "RGBA":
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    if profile:
        with suppress(ImageCms.PyCMSError):  # browsers too pass over a broken profile
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
    return image.convert("RGB")

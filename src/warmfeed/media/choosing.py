"""Which of a video's frames are worth looking at, and their fingerprints."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

BLACK, FLAT = 24, 3.0  # of 255: the level that nearly all of a black frame is under, and a blank one's deviation
BLURRED = 0.3  # of the sharpest frame's sharpness
ALIKE = 7.0  # of 255: the mean difference between thumbnails under which two frames are one
_SIZE = 32
_COSINES = np.cos(np.pi * np.arange(1, 9)[:, None] * (np.arange(_SIZE) + 0.5) / _SIZE)


class Frame(NamedTuple):
    picture: Image.Image
    thumbnail: np.ndarray
    black: bool
    sharpness: float  # the steepest edges over the contrast, so that a plain scene in focus counts as sharp
    entropy: float
    fingerprint: int | None  # None for a blank picture, which says nothing about where it came from

    @classmethod
    def of(cls, picture: Image.Image) -> "Frame":
        small = picture.reduce(max(max(picture.size) // 160, 1))
        grey = np.asarray(small.convert("L"), np.int16)
        counts = np.bincount(grey.ravel(), minlength=256)
        low, high = counts.cumsum().searchsorted(np.array([0.002, 0.998]) * grey.size)
        steps = np.concatenate([np.abs(np.diff(grey, axis=axis)).ravel() for axis in (0, 1)] + [np.zeros(1, np.int16)])
        shares = counts.reshape(32, 8).sum(axis=1) / grey.size
        return cls(
            picture,
            np.asarray(small.resize((16, 16), Image.Resampling.BOX), np.float32),
            bool(high < BLACK),
            float(np.quantile(steps, 0.997) / max(high - low, BLACK)),
            float(-(shares * np.log2(shares + 1e-9)).sum()),
            None if high < BLACK or grey.std() < FLAT else _fingerprint(grey),
        )

    def distance(self, other: "Frame") -> float:
        return float(np.abs(self.thumbnail - other.thumbnail).mean())


def best(frames: Sequence[Frame], count: int) -> list[Frame]:
    """The most informative first, and then those that add most to it. There is one even if all are black."""
    left = [frame for frame in frames if frame.fingerprint is not None] or [f for f in frames if not f.black]
    sharpest = max((frame.sharpness for frame in left), default=0)
    left = [frame for frame in left if frame.sharpness >= BLURRED * sharpest]
    chosen: list[Frame] = []

    def novelty(frame: Frame) -> float:
        return min((frame.distance(other) for other in chosen), default=255)

    while left and len(chosen) < count:
        chosen.append(max(left, key=lambda frame: frame.entropy * (frame.sharpness * novelty(frame)) ** 0.5))
        left = [frame for frame in left if novelty(frame) >= ALIKE]
    return chosen or list(frames[:1])


def _fingerprint(grey: np.ndarray) -> int:
    """The signs of the lowest frequencies, which outlast resizing and compression. Black bars are cut off first."""
    rows, columns = (np.flatnonzero(grey.max(axis=axis) >= BLACK) for axis in (1, 0))
    inner = Image.fromarray(grey[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1].astype(np.uint8))
    waves = _COSINES @ np.asarray(inner.resize((_SIZE, _SIZE), Image.Resampling.BOX), np.float32) @ _COSINES.T
    return int.from_bytes(np.packbits(waves > np.median(waves)).tobytes())

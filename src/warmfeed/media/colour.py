"""A decoded video frame as a viewer sees it: in sRGB, with square pixels, upright."""

import numpy as np
from av import VideoFrame
from PIL import Image

from warmfeed.media.limits import fitted

_UNSPECIFIED, _BT2020, _PQ, _HLG = 2, 9, 16, 18  # code points of ITU-T H.273
_BT2020_TO_SRGB = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], "f4")
_LUMINANCE = np.array([0.2627, 0.678, 0.0593], np.float32)
_WHITE_NITS, _KNEE = 203, 0.6  # the level of paper in HDR, and the share of it above which highlights are compressed


def as_shown(frame: VideoFrame, aspect: float, side: int) -> Image.Image:
    """`aspect` is the width of a pixel over its height."""
    width, height = fitted(frame.width * aspect, frame.height, side)
    # Players take unlabelled high-definition video for BT.709, where FFmpeg's scaler assumes BT.601.
    matrix = "ITU709" if frame.colorspace == _UNSPECIFIED and min(frame.width, frame.height) > 576 else None
    pixels = frame.to_ndarray(
        width=width, height=height, format="rgb24", src_colorspace=matrix, interpolation="AREA", threads=1
    )
    if frame.color_trc in (_PQ, _HLG) or frame.color_primaries == _BT2020:
        pixels = _tone_mapped(pixels, frame.color_trc, frame.color_primaries)
    if display := frame.side_data.get("DISPLAYMATRIX"):
        # A pixel (x, y) is shown at (ax + cy, bx + dy), which also covers mirroring.
        a, b, _, c, d = np.frombuffer(bytes(display), np.int32)[:5].tolist()
        if abs(b) > abs(a):
            pixels, a, d = pixels.transpose(1, 0, 2), c, b
        pixels = pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
    return Image.fromarray(np.ascontiguousarray(pixels))


def _tone_mapped(pixels: np.ndarray, transfer: int, primaries: int) -> np.ndarray:
    """By the curves of ITU-R BT.2100. FFmpeg's scaler can do this too, but takes seconds to prepare for it."""
    signal = np.linspace(0, 1, 256, dtype=np.float32)
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        nits = 10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593017578125)
        light = (nits / _WHITE_NITS)[pixels]
    elif transfer == _HLG:
        upper = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal <= 0.5, signal**2 / 3, upper)[pixels]
        light = scene * (scene @ _LUMINANCE)[..., None] ** 0.2 * (1_000 / _WHITE_NITS)
    else:
        light = (signal**2.2)[pixels]
    light = (light @ _BT2020_TO_SRGB.T).clip(0) if primaries == _BT2020 else light
    if transfer in (_PQ, _HLG):
        peak = light.max(axis=2, keepdims=True).clip(_KNEE)
        light = light * (1 - (1 - _KNEE) ** 2 / (peak + 1 - 2 * _KNEE)) / peak
    return (light.clip(0, 1) ** (1 / 2.2) * 255).round().astype(np.uint8)

"""The text on pictures, such as captions and titles, read by RapidOCR."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

_MIN_CONFIDENCE = 0.8
# Lines are found on a copy of at most this size, and then read from the picture itself.
_SEARCH_SIDE = 512


class Screen:
    """Reads on one thread, with the models that come in RapidOCR's wheel."""

    def __init__(self) -> None:
        import cv2
        import rapidocr

        cv2.setNumThreads(1)
        models = Path(rapidocr.__file__).with_name("models")
        self._engine: Any = rapidocr.RapidOCR(
            params={
                # Without a path, RapidOCR downloads a model that it finds missing or changed.
                "Det.model_path": str(models / "PP-OCRv6_det_small.onnx"),
                "Rec.model_path": str(models / "PP-OCRv6_rec_small.onnx"),
                "Det.limit_type": "max",
                "Det.limit_side_len": _SEARCH_SIDE,
                "Rec.rec_batch_num": 1,  # a batch is padded to its longest line
                "Global.use_preprocess_img": False,  # it would enlarge a thin strip without bound
                "Global.use_cls": False,  # it turns lines that are upside down, which captions are not
                "Global.text_score": _MIN_CONFIDENCE,
                "Global.log_level": "critical",
                "EngineConfig.onnxruntime.intra_op_num_threads": 1,
                "EngineConfig.onnxruntime.inter_op_num_threads": 1,
            }
        )

    def read(self, pictures: Sequence[np.ndarray]) -> str:
        """The distinct lines of uint8 RGB pictures [height, width, 3] in reading order, or "" if there are none."""
        lines: dict[str, str] = {}
        for picture in pictures:
            for line in self._engine(np.ascontiguousarray(picture[..., ::-1])).txts or ():
                if _has_words(line):
                    lines.setdefault("".join(line.casefold().split()), " ".join(line.split()))
        return "\n".join(lines.values())


def _has_words(line: str) -> bool:
    """A lone character is mostly a shape taken for one, but in Chinese and Japanese it can be a word."""
    letters = [character for character in line if character.isalnum()]
    return len(letters) > 1 or any(unicodedata.east_asian_width(letter) == "W" for letter in letters)

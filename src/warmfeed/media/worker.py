"""The process that opens files, so that one that crashes or hangs a decoder costs only itself.

A request is a line of JSON. The answer is a line of JSON, and then the bytes of the pictures whose shapes it gives.
"""

from __future__ import annotations

import json
import os
import signal
import stat
import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from warmfeed.data.errors import ModelError
from warmfeed.media.limits import MEMORY_BYTES, SCREEN_SIDE, SIDE, MediaError

if TYPE_CHECKING:
    from PIL.Image import Image

    from warmfeed.media.screen import Screen
    from warmfeed.media.speech import Speech

CANDIDATES = 2  # for each frame that is kept
SPEECH_SECONDS = 60


def read(path: str, frames: int, ocr: bool, speech: str | None) -> dict[str, Any]:
    """What the file holds is told by its content, not by its name."""
    from warmfeed.media.choosing import Frame, best
    from warmfeed.media.pictures import read_picture

    file, side, count, said = _checked(Path(path)), SCREEN_SIDE if ocr else SIDE, CANDIDATES * max(frames, 2), ""
    if (pictures := read_picture(file, side, count)) is not None:
        candidates = list(map(Frame.of, pictures))
    else:
        from warmfeed.media.videos import read_frames

        said = _said(file, speech) if speech else ""
        try:
            candidates = read_frames(file, side, count)
        except MediaError as error:
            return {"fault": str(error), "speech": said}
    chosen = [frame.picture for frame in best(candidates, frames)]
    prints = list(dict.fromkeys(frame.fingerprint for frame in candidates if frame.fingerprint is not None))
    return {"pictures": chosen, "prints": prints, "screen": _shown(chosen) if ocr else "", "speech": said}


def fetch(url: str, path: str, hosts: list[str]) -> dict[str, Any]:
    from warmfeed.media.fetch import fetch

    fetch(url, Path(path), hosts)
    return {}


def convert(model: str, revision: str) -> dict[str, Any]:
    """The speech model's converter loads a library that the caller has no other use for."""
    from warmfeed.encoders.sources import explained, open_source
    from warmfeed.encoders.whisper import converted_whisper

    with explained("speech", model, "speech_model under [media]"):
        return {"folder": str(converted_whisper(open_source(model, revision)))}


def _checked(path: Path) -> Path:
    try:
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            path.open("rb").close()
    except FileNotFoundError:
        raise MediaError("there is no such file") from None
    except OSError as error:
        raise MediaError(f"it cannot be opened ({error.strerror})", passing=True) from None
    if not stat.S_ISREG(status.st_mode):
        raise MediaError("it is not a file")
    if not status.st_size:
        raise MediaError("it is empty")
    return path


def _shown(pictures: list[Image]) -> str:
    import numpy as np

    return _screen().read([np.asarray(picture) for picture in pictures])


def _said(path: Path, folder: str) -> str:
    from warmfeed.media.speech import RATE
    from warmfeed.media.videos import read_sound

    sound = read_sound(path, RATE, SPEECH_SECONDS)
    return _speech(folder).read(sound) if len(sound) else ""


@cache
def _screen() -> Screen:
    from warmfeed.encoders.sources import explained
    from warmfeed.media.screen import Screen

    with explained("OCR", "RapidOCR", "ocr under [media]"):
        return Screen()


@cache
def _speech(folder: str) -> Speech:
    from warmfeed.encoders.sources import explained
    from warmfeed.media.speech import Speech

    with explained("speech", folder, "speech_model under [media]"):
        return Speech(Path(folder))


def _answer(task: str, arguments: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"read": read, "fetch": fetch, "convert": convert}[task](**arguments)  # type: ignore[operator]
    except ModelError as error:
        return {"model_error": str(error)}
    except MediaError as error:
        return {"fault": str(error), "passing": error.passing}
    except MemoryError:
        return {"fault": f"it needs more than the limit of {MEMORY_BYTES / 1e9:g} GB of memory"}
    except Exception as error:  # decoders raise all kinds
        return {"fault": f"it is damaged or cut short ({str(error)[:200] or type(error).__name__})"}


def main() -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if sys.platform == "linux" and not 0 <= resource.getrlimit(resource.RLIMIT_DATA)[0] <= MEMORY_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the caller ends it
    sys.modules["torch"] = None  # type: ignore[assignment]  # CTranslate2 would load it, to no purpose
    with os.fdopen(os.dup(1), "wb") as answers:
        os.dup2(2, 1)  # what a library prints must not land among the answers
        for line in sys.stdin.buffer:
            task, arguments, seconds = json.loads(line)
            if sys.platform != "win32":
                signal.alarm(int(seconds) + 5)  # in case the caller, which keeps the time, has died
            answer = _answer(task, arguments)
            if sys.platform != "win32":
                signal.alarm(0)
            pictures = answer.pop("pictures", [])
            answers.write(json.dumps(answer | {"sizes": [picture.size for picture in pictures]}).encode() + b"\n")
            answers.writelines(picture.tobytes() for picture in pictures)
            answers.flush()


if __name__ == "__main__":
    main()

"""Small JPEGs of covers and key frames, for people to look at. They are drawn anew, so no stored file is ever sent."""

import io
from functools import lru_cache

from warmfeed.data.settings import Settings
from warmfeed.media.limits import MediaError
from warmfeed.media.reader import opened, stamp_of
from warmfeed.media.workers import Workers

SIDE, KEPT = 360, 500  # pixels; files


class Previews:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._workers = settings, Workers()
        self._drawn = lru_cache(KEPT)(self._draw)

    def of(self, location: str) -> list[bytes]:
        """The pictures that the image model is shown, the best first. Raises `MediaError`."""
        return self._drawn(location, stamp_of(location))

    def close(self) -> None:
        self._workers.close()

    def _draw(self, location: str, _stamp: str | None) -> list[bytes]:
        from PIL import Image

        options = {"frames": self._settings.media.frames, "ocr": False, "speech": None}
        answer, drawn = opened(self._workers, location, self._settings.server.media_hosts, options), []
        if "fault" in answer:
            raise MediaError(answer["fault"])
        for picture in map(Image.fromarray, answer["pictures"]):
            picture.thumbnail((SIDE, SIDE))
            picture.save(file := io.BytesIO(), "JPEG", quality=80)
            drawn.append(file.getvalue())
        return drawn

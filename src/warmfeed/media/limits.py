"""What one file may cost, and the error of a file that cannot be read."""

MOST_BYTES = 4_000_000_000  # of a download
MOST_PIXELS = 120_000_000  # of a picture; phones take up to 108 million
MOST_FRAME_PIXELS = 8192 * 4352
MEMORY_BYTES = 4_000_000_000  # of a worker process
READ_SECONDS, FETCH_SECONDS = 60.0, 300.0
SIDE = 640  # the longest that is kept of a picture
SCREEN_SIDE = 960  # likewise, where its text is to be read


class MediaError(Exception):
    """Why a file gave nothing, as a clause. It is `passing` if a later try may well succeed."""

    def __init__(self, cause: str, passing: bool = False) -> None:
        super().__init__(cause)
        self.passing = passing


def fitted(width: float, height: float, side: int) -> tuple[int, int]:
    """The size of a picture once it is no longer than `side`."""
    scale = min(side / max(width, height), 1)
    return max(round(width * scale), 1), max(round(height * scale), 1)

"""A video's frames and sound, with as little decoding as will do."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from warmfeed.media.choosing import Frame, best
from warmfeed.media.colour import as_shown
from warmfeed.media.limits import MOST_FRAME_PIXELS, MediaError

SEVERAL = 3  # distinct key frames, short of which the frames between them are decoded too
BETWEEN_PIXELS = 150 * 1280 * 720  # the most that is decoded for those
SEEK_SECONDS = 20.0  # from which jumping ahead is quicker than reading on
# A playlist or a script would have FFmpeg open whatever files and addresses it names.
_CONTAINERS = "mov,matroska,avi,flv,mpegts,mpeg,ogg,asf,rm,mxf,dv,ivf,h264,hevc,mp3,wav,flac,aac,aiff"
_ONLY_THIS_FILE = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file", "max_pixels": str(MOST_FRAME_PIXELS)}


def read_frames(path: Path, side: int, count: int) -> list[Frame]:
    """Up to `count` from all over the video, to choose from."""
    frames, more = _sampled(path, side, count, keys=True)
    if more and len(frames) < count and len(best(frames, SEVERAL)) < min(SEVERAL, count):
        frames += _sampled(path, side, count, keys=False)[0]
    if not frames:
        raise MediaError("no frame of it can be decoded, so it is damaged or cut short")
    return frames


def read_sound(path: Path, rate: int, seconds: float) -> np.ndarray:
    """The start, as float32 mono. It is empty if there is no sound."""
    parts, wanted = [np.empty(0, np.float32)], int(rate * seconds)
    with _opened(path) as container, suppress(av.FFmpegError):  # the sound before a damaged place is still good
        resampler, held = av.AudioResampler("flt", "mono", rate), 0
        for frame in container.decode(audio=0) if container.streams.audio else ():
            for piece in resampler.resample(frame):
                parts.append(piece.to_ndarray()[0])
                held += piece.samples
            if held >= wanted:
                break
    return np.concatenate(parts)[:wanted]


def _opened(path: Path) -> InputContainer:
    try:
        return av.open(f"file:{path}", options=dict(_ONLY_THIS_FILE))
    except av.FFmpegError:
        raise MediaError("it is no picture or video of a known format, or it is damaged or cut short") from None


def _sampled(path: Path, side: int, count: int, keys: bool) -> tuple[list[Frame], bool]:
    """The frames, and whether the video has any but key frames."""
    with _opened(path) as container:
        streams = [one for one in container.streams.video if not one.disposition & one.disposition.attached_pic]
        if not streams:
            raise MediaError("it has only sound" if container.streams.audio else "it has neither pictures nor sound")
        sampler, frames = _Sampler(container, streams[0], count), []
        aspect = float(np.clip(float(streams[0].sample_aspect_ratio or 1), 0.25, 4))
        with suppress(av.FFmpegError):  # the frames before a damaged place are still good
            for frame in sampler.key_frames() if keys else sampler.frames_between():
                frames.append(Frame.of(as_shown(frame, aspect, side)))
        return frames, sampler.has_others


class _Sampler:
    def __init__(self, container: InputContainer, stream: VideoStream, count: int) -> None:
        self._container, self._stream, self._count, self._codec = container, stream, count, stream.codec_context
        if self._codec is None:
            raise MediaError("its video codec is not supported")
        if (width := self._codec.width) * (height := self._codec.height) > MOST_FRAME_PIXELS:
            raise MediaError(f"its frames have {width:,} x {height:,} pixels, and the limit is {MOST_FRAME_PIXELS:,}")
        self._codec.thread_count, self._codec.options = 1, {"max_pixels": str(MOST_FRAME_PIXELS)}
        self._tick = float(stream.time_base or 0)
        self._seconds = (stream.duration or 0) * self._tick or (container.duration or 0) / av.time_base
        self.has_others = False

    def key_frames(self) -> Iterator[av.VideoFrame]:
        """At most one from each equal part of the video. No other packet reaches the decoder."""
        self._codec.options |= {"skip_loop_filter": "all"}  # what it smooths is lost in shrinking anyway
        gap, start = self._seconds / self._count or 2.0, (self._stream.start_time or 0) * self._tick
        packets, due, part = self._container.demux(self._stream), -np.inf, 0
        for _ in range(self._count):
            for packet in packets:
                time = (packet.pts if packet.pts is not None else packet.dts or 0) * self._tick
                self.has_others |= bool(packet.size) and not packet.is_keyframe
                if packet.is_keyframe and time >= due:
                    break
            else:
                return
            with suppress(av.InvalidDataError):  # one damaged frame says nothing about the others
                yield from [*self._codec.decode(packet), *self._codec.decode(None)][:1]
            self._codec.flush_buffers()
            part = max(part, int((time - start) / gap + 1e-6)) + 1
            if (due := start + part * gap - 1e-6) - time > SEEK_SECONDS and part < self._count:
                self._container.seek(int(due / self._tick), stream=self._stream)
                packets = self._container.demux(self._stream)

    def frames_between(self) -> Iterator[av.VideoFrame]:
        """Evenly from as much of the start as the budget covers, leaving out frames that no other depends on."""
        total = self._stream.frames or round(self._seconds * float(self._stream.average_rate or 25)) or 250
        if total > 8 * self._count:
            self._codec.skip_frame = "NONREF"
        budget = max(BETWEEN_PIXELS // max(self._codec.width * self._codec.height, 1), self._count)
        reach = min(total, budget)
        due = gap = (reach - 1) / self._count
        for number, packet in enumerate(self._container.demux(self._stream)):
            for frame in packet.decode():
                if number >= due and not frame.key_frame:
                    due += gap
                    yield frame
            if due > reach or number > 2 * budget:
                return

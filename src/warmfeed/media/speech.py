"""What is said in a sound, written down by Whisper (Radford et al., 2022)."""

from pathlib import Path

import numpy as np

RATE = 16_000

_WINDOW = 30 * RATE
_FRAME, _HOP = 400, 160
_SILENT_RMS = 1e-3  # 60 dB below full scale
_MIN_AUDIBLE_FRAMES = 30  # of 10 ms each
_MAX_NO_SPEECH = 0.6
_MIN_LOG_PROBABILITY = -1.0
_PHRASE, _MIN_DISTINCT_PHRASES = 8, 0.4


class Speech:
    """Transcribes on one thread, with the model in a folder that `converted_whisper` made."""

    def __init__(self, folder: Path) -> None:
        from ctranslate2.models import Whisper
        from tokenizers import Tokenizer

        self._model = Whisper(str(folder), compute_type="int8", intra_threads=1)
        self._tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()

    def read(self, samples: np.ndarray) -> str:
        """The words in float32 mono samples at `RATE`, in their own language, or "" if there are none."""
        windows = (samples[start : start + _WINDOW] for start in range(0, len(samples), _WINDOW))
        return " ".join(text for window in windows if _is_audible(window) and (text := self._transcribe(window)))

    def _transcribe(self, window: np.ndarray) -> str:
        from ctranslate2 import StorageView

        mel = log_mel(window, self._model.n_mels)[None]
        states = self._model.encode(StorageView.from_array(mel))
        task = [self._model.detect_language(states)[0][0][0], "<|transcribe|>"] if self._model.is_multilingual else []
        prompt = ["<|startoftranscript|>", *task, "<|notimestamps|>"]
        (result,) = self._model.generate(states, [prompt], beam_size=1, return_scores=True, return_no_speech_prob=True)
        text = self._tokenizer.decode(result.sequences_ids[0]).strip()
        # The paper drops a window only if both signs are bad, which lets "Thank you." through for a tone.
        is_speech = result.no_speech_prob <= _MAX_NO_SPEECH and result.scores[0] >= _MIN_LOG_PROBABILITY
        return text if is_speech and any(map(str.isalpha, text)) and not _repeats(text) else ""


def log_mel(window: np.ndarray, bins: int) -> np.ndarray:
    """Whisper's input [bins, 3000] for at most 30 seconds of sound."""
    padded = np.pad(np.pad(window, (0, _WINDOW - len(window))), _FRAME // 2, mode="reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, _FRAME)[:_WINDOW:_HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(_FRAME + 1)[:-1])) ** 2
    # A matrix product would start the threads of BLAS.
    level = np.log10(np.einsum("bf,tf->bt", _mel_filters(bins), power).clip(min=1e-10))
    return np.ascontiguousarray((level.clip(min=level.max() - 8) + 4) / 4, np.float32)


def _mel_filters(bins: int) -> np.ndarray:
    """Triangles [bins, frequencies] of equal area on Slaney's scale, which is linear up to 1 kHz, or 15 mels."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bins + 2)
    edges = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(_FRAME, 1 / RATE)
    corners = np.lib.stride_tricks.sliding_window_view(edges, 3)
    return np.array([np.interp(hertz, corner, [0, 2 / (corner[2] - corner[0]), 0]) for corner in corners])


def _is_audible(window: np.ndarray) -> bool:
    frames = window[: len(window) // _HOP * _HOP].reshape(-1, _HOP)
    return int(np.count_nonzero(frames.std(axis=1) > _SILENT_RMS)) >= _MIN_AUDIBLE_FRAMES


def _repeats(text: str) -> bool:
    """Counted in characters: by the usual compression ratio, plain Hindi is close to a loop."""
    phrases = [text[start : start + _PHRASE] for start in range(len(text) - _PHRASE + 1)]
    return len(set(phrases)) < _MIN_DISTINCT_PHRASES * len(phrases)

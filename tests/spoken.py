"""Speech for tests, so that the repository holds no recording."""

import io
import shutil
import subprocess
import wave

import numpy as np
import pytest
from scipy.signal import resample_poly

from warmfeed.media.speech import RATE


def spoken(text: str, voice: str = "en-us") -> np.ndarray:
    """Float32 mono samples at 16 kHz. Skips the test that asks for them if there is no synthesiser."""
    if shutil.which("espeak-ng") is None:
        pytest.skip("no speech synthesiser: the espeak-ng program is not installed")
    command = ["espeak-ng", "--stdin", "--stdout", "-v", voice, "-s", "150"]
    made = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    with wave.open(io.BytesIO(made.stdout)) as sound:
        samples = np.frombuffer(sound.readframes(sound.getnframes()), "<i2") / 2**15
        return resample_poly(samples, RATE, sound.getframerate()).astype(np.float32)

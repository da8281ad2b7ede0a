"""Whether there is a GPU to work on."""

import ctypes
import sys
from functools import cache


@cache
def gpu() -> str | None:
    """PyTorch's name for it. Importing PyTorch takes seconds, so NVIDIA's driver is looked for first."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else None


def has_bfloat16(device: str) -> bool:
    import torch

    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

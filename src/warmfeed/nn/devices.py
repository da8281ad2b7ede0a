"""Whether there is a GPU to work on."""

import ctypes
import logging
import sys
from functools import cache

log = logging.getLogger(__name__)


@cache
def gpu() -> str | None:
    """PyTorch's name for it. Importing PyTorch takes seconds, so NVIDIA's driver is looked for first."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    import torch

    if not torch.cuda.is_available():
        return None
    try:
        torch.ones(1, device="cuda").sum().item()
    except RuntimeError as error:  # it is full, or too old for this build
        log.warning("The GPU is not used: %s", str(error).partition("\n")[0])
        return None
    torch.backends.cuda.enable_cudnn_sdp(False)  # it makes a plan for each shape, and few batches of texts share one
    return "cuda"


def has_bfloat16(device: str) -> bool:
    import torch

    if device == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

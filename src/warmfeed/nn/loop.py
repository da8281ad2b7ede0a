"""The one training loop: AdamW, in bfloat16 where the hardware has it, resumable from its last checkpoint."""

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from warmfeed.data.errors import ModelError
from warmfeed.nn.devices import gpu, has_bfloat16
from warmfeed.numerics.rows import Array
from warmfeed.store.durable import put_in_place

log = logging.getLogger(__name__)

# oneDNN keeps a compiled product for each shape that it meets, and batches of texts have gigabytes' worth of them.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")

WARM_UP = 0.06  # of the steps
REPORT_SECONDS = 20.0  # between checkpoints, which come with a line of progress
_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


@dataclass(frozen=True)
class Plan:
    name: str
    batches: Sequence[Array]  # the rows of each step, which must be the same when a run is resumed
    inputs: Callable[[Array], Mapping[str, Array]]  # for the module, which gives its loss
    rate: float
    checkpoints: Path | None = None
    halved: bool = True  # bfloat16 pays only where the time goes into large products


@contextmanager
def seeded(threads: int, seed: int = 0) -> Iterator[None]:
    """For making and training a module, with the caller's own use of PyTorch left as it was."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(before)


def fit(module: nn.Module, plan: Plan) -> None:
    """Leaves the module on the CPU, ready for use."""
    device = gpu() or "cpu"
    halved = plan.halved and has_bfloat16(device)
    module.to(device).train()
    optimizer = torch.optim.AdamW(module.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    path = plan.checkpoints and plan.checkpoints / f"{plan.name}.safetensors"
    first, steps = _resume(module, optimizer, path) if path and path.exists() else 0, len(plan.batches)
    if first:
        log.info("Resuming the %s at step %s of %s", plan.name, f"{first:,}", f"{steps:,}")
    started = reported = time.monotonic()
    for step in range(first, steps):
        share = (step + 0.5) / steps
        optimizer.param_groups[0]["lr"] = plan.rate * min(share / WARM_UP, (1 - share) / (1 - WARM_UP))
        torch.manual_seed(step)  # so that a resumed run ends as an unbroken one does
        inputs = {name: torch.from_numpy(array).to(device) for name, array in plan.inputs(plan.batches[step]).items()}
        with torch.autocast(device, torch.bfloat16, enabled=halved):
            loss = module(**inputs)
        if not loss.isfinite():
            raise ModelError(f"Training the {plan.name} diverged at step {step:,}. `--effort quick` trains no network.")
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if (due := time.monotonic() > reported + REPORT_SECONDS) or step + 1 == steps:
            if path:
                _save(module, optimizer, step + 1, path)
            reported = time.monotonic()
        if due:
            left = (reported - started) / (step + 1 - first) * (steps - step - 1)
            log.info("Training the %s: %.0f%%, loss %.2f, %.0f s to go", plan.name, 100 * share, loss.item(), left)
    module.cpu().eval()


def weights_of(module: nn.Module) -> dict[str, Array]:
    return {name: tensor.numpy() for name, tensor in module.state_dict().items()}


def set_weights(module: nn.Module, weights: Mapping[str, Array]) -> None:
    module.load_state_dict({name: torch.from_numpy(np.array(weights[name])) for name in module.state_dict()})


def _save(module: nn.Module, optimizer: torch.optim.Optimizer, step: int, path: Path) -> None:
    tensors: dict[str, Tensor] = {"step": torch.tensor(step), **module.state_dict()}
    for name, parameter in module.named_parameters():
        tensors |= {f"{name}/{moment}": value for moment, value in optimizer.state[parameter].items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(tensors, partial := path.with_suffix(".partial"))
    put_in_place(partial, path)


def _resume(module: nn.Module, optimizer: torch.optim.Optimizer, path: Path) -> int:
    tensors = safetensors.torch.load_file(path)
    module.load_state_dict({name: tensors[name] for name in module.state_dict()})
    for name, parameter in module.named_parameters():
        if f"{name}/step" in tensors:
            optimizer.state[parameter] = {key: tensors[f"{name}/{key}"].to(parameter.device) for key in _MOMENTS}
    return int(tensors["step"])

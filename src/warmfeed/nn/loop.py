"""The one training loop: AdamW, in bfloat16 where the hardware has it, resumable from its last checkpoint."""

import logging
import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from warmfeed.data.errors import ModelError
from warmfeed.nn.devices import gpu, has_bfloat16
from warmfeed.numerics.cluster import cluster_cores, trained
from warmfeed.numerics.rows import Array
from warmfeed.store.durable import put_in_place

log = logging.getLogger(__name__)

# oneDNN keeps a compiled product for each shape that it meets, and batches of texts have gigabytes' worth of them.
os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "128")
os.environ.setdefault("LRU_CACHE_CAPACITY", "64")

WARM_UP = 0.06  # of the steps
REPORT_SECONDS = 20.0  # between checkpoints, which come with a line of progress
SECONDS_FOR_A_CLUSTER = 60.0  # of the run that is left; Ray Train takes a quarter of that to start
STRETCH_SECONDS = 600.0  # of work here, between checkpoints there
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
    """Leaves the module on the CPU, ready for use. With a cluster and no GPU here, a long run goes on there."""
    run, steps = _Run(module, plan), len(plan.batches)
    path = plan.checkpoints and plan.checkpoints / f"{plan.name}.safetensors"
    if path and path.exists():
        run.restore(safetensors.torch.load_file(path))
        log.info("Resuming the %s at step %s of %s", plan.name, f"{run.step:,}", f"{steps:,}")
    first, started, stretch = run.step, time.monotonic(), 0
    while run.step < steps:
        if stretch:
            rest = partial(_elsewhere, module, replace(plan, checkpoints=None), run.state(), run.step + stretch)
            run.restore(trained(rest, torch.get_num_threads()))
        else:
            run.advance(steps, time.monotonic() + REPORT_SECONDS)
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            safetensors.torch.save_file(run.state(), draft := path.with_suffix(".partial"))
            put_in_place(draft, path)
        if run.step < steps:
            left = (pace := (time.monotonic() - started) / (run.step - first)) * (steps - run.step)
            log.info(
                "Training the %s: %.0f%%, loss %.2f, %.0f s to go", plan.name, 100 * run.step / steps, run.loss, left
            )
            if not stretch and left >= SECONDS_FOR_A_CLUSTER and run.device == "cpu" and cluster_cores():
                stretch = int(STRETCH_SECONDS / pace) + 1
    module.cpu().eval()


class _Run:
    def __init__(self, module: nn.Module, plan: Plan) -> None:
        self.device, self.step, self.loss = gpu() or "cpu", 0, 0.0
        self._module, self._plan = module.to(self.device).train(), plan
        self._optimizer = torch.optim.AdamW(module.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)

    def advance(self, last: int, deadline: float = math.inf) -> None:
        """By one step at least."""
        plan, device, optimizer = self._plan, self.device, self._optimizer
        halved = plan.halved and has_bfloat16(device)
        for step in range(self.step, min(last, len(plan.batches))):
            share = (step + 0.5) / len(plan.batches)
            optimizer.param_groups[0]["lr"] = plan.rate * min(share / WARM_UP, (1 - share) / (1 - WARM_UP))
            torch.manual_seed(step)  # so that a resumed run ends as an unbroken one does
            inputs = {name: torch.from_numpy(one).to(device) for name, one in plan.inputs(plan.batches[step]).items()}
            with torch.autocast(device, torch.bfloat16, enabled=halved):
                loss = self._module(**inputs)
            self.step, self.loss = step + 1, loss.item()
            if not math.isfinite(self.loss):
                raise ModelError(
                    f"Training the {plan.name} diverged at step {step:,}. `--effort quick` trains no network."
                )
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if time.monotonic() > deadline:
                break

    def state(self) -> dict[str, Tensor]:
        tensors = {"step": torch.tensor(self.step), "loss": torch.tensor(self.loss), **self._module.state_dict()}
        for name, parameter in self._module.named_parameters():
            tensors |= {f"{name}/{moment}": value for moment, value in self._optimizer.state[parameter].items()}
        return {name: tensor.cpu() for name, tensor in tensors.items()}

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        self._module.load_state_dict({name: tensors[name] for name in self._module.state_dict()})
        for name, parameter in self._module.named_parameters():
            if f"{name}/step" in tensors:
                self._optimizer.state[parameter] = {key: tensors[f"{name}/{key}"].to(self.device) for key in _MOMENTS}
        self.step, self.loss = int(tensors["step"]), float(tensors.get("loss", 0))


def _elsewhere(
    module: nn.Module, plan: Plan, state: Mapping[str, Tensor], last: int, threads: int
) -> dict[str, Tensor]:
    with seeded(threads):
        (run := _Run(module, plan)).restore(state)
        run.advance(last)
    return run.state()


def weights_of(module: nn.Module) -> dict[str, Array]:
    return {name: tensor.numpy() for name, tensor in module.state_dict().items()}


def set_weights(module: nn.Module, weights: Mapping[str, Array]) -> None:
    module.load_state_dict({name: torch.from_numpy(np.array(weights[name])) for name in module.state_dict()})

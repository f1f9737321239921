"""The one training loop: seeded, resumable, in mixed precision, on a CPU or a GPU."""

import math
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from rich.progress import Progress, TextColumn
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from thoraxai.errors import RefusalError
from thoraxai.files import replacing
from thoraxai.learning.devices import fastest_dtype

CHECKPOINT_EVERY_SECONDS = 30
WARM_UP_SHARE = 0.04
GradScaler = getattr(torch, "GradScaler", torch.cuda.amp.GradScaler)  # It moved in torch 2.3.

BatchSource = Callable[[np.random.Generator], tuple[Tensor | tuple[Tensor, ...], Tensor]]
"""Draws the input or inputs, and targets. Its randomness comes from the generator or torch."""


@dataclass(frozen=True)
class Schedule:
    """Adam for a number of steps, with a short warm-up and then cosine decay."""

    steps: int
    learning_rate: float = 4e-3
    weight_decay: float = 0.02
    seed: int = 0

    def learning_rate_at(self, step: int) -> float:
        """The rate for a step counted from zero."""
        warm_up = min((step + 1) / (WARM_UP_SHARE * self.steps), 1)
        return self.learning_rate * warm_up * (1 + math.cos(math.pi * step / self.steps)) / 2

    def optimizer_for(self, network: nn.Module) -> torch.optim.Optimizer:
        """A new optimiser. Its rate is set at every step."""
        return torch.optim.AdamW(network.parameters(), weight_decay=self.weight_decay)


@dataclass(frozen=True)
class SgdSchedule(Schedule):
    """SGD with momentum, annealed along a cosine from the full rate to a small share of it."""

    learning_rate: float = 0.1
    weight_decay: float = 1e-4
    momentum: float = 0.9
    final_share: float = 0.001

    def learning_rate_at(self, step: int) -> float:
        """The rate for a step counted from zero."""
        cosine = (1 + math.cos(math.pi * step / self.steps)) / 2
        return self.learning_rate * (self.final_share + (1 - self.final_share) * cosine)

    def optimizer_for(self, network: nn.Module) -> torch.optim.Optimizer:
        """A new optimiser. Its rate is set at every step."""
        return torch.optim.SGD(
            network.parameters(), self.learning_rate, self.momentum, weight_decay=self.weight_decay
        )


def train(
    build_network: Callable[[], nn.Module],
    draw_batch: BatchSource,
    loss_function: Callable[[Tensor, Tensor], Tensor],
    schedule: Schedule,
    *,
    device: torch.device,
    checkpoint: Path,
) -> nn.Module:
    """Train a network, going on from `checkpoint` if it exists, and return it ready to predict.

    Every step seeds itself, so an interrupted run ends with the weights of an unbroken one.
    """
    torch.manual_seed(schedule.seed)
    network = build_network().to(device).train()
    optimizer = schedule.optimizer_for(network)
    first_step = _restore(checkpoint, network, optimizer) if checkpoint.exists() else 0
    dtype = fastest_dtype(device)
    scaler = GradScaler(enabled=dtype == torch.float16)
    saved_at = time.monotonic()

    columns = (*Progress.get_default_columns(), TextColumn("loss {task.fields[loss]:.3f}"))
    with Progress(*columns, console=Console(stderr=True)) as progress:
        bar = progress.add_task(
            checkpoint.stem, total=schedule.steps, completed=first_step, loss=math.nan
        )
        for step in range(first_step, schedule.steps):
            rng = np.random.default_rng([schedule.seed, step])
            torch.manual_seed(int(rng.integers(2**63)))
            inputs, targets = draw_batch(rng)
            arguments = inputs if isinstance(inputs, tuple) else (inputs,)
            with nullcontext() if dtype == torch.float32 else torch.autocast(device.type, dtype):
                outputs = network(*(one.to(device) for one in arguments))
            loss = loss_function(outputs.float(), targets.to(device))
            if not loss.isfinite():
                raise RefusalError(f"Training diverged at step {step}. Lower the learning rate.")

            optimizer.param_groups[0]["lr"] = schedule.learning_rate_at(step)
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(network.parameters(), 1.0)
            scaler.step(optimizer)
            scaler.update()

            progress.update(bar, completed=step + 1, loss=loss.item())
            if step + 1 == schedule.steps or time.monotonic() - saved_at > CHECKPOINT_EVERY_SECONDS:
                _save(checkpoint, network, optimizer, steps_done=step + 1)
                saved_at = time.monotonic()
    return network.eval()


def _save(
    path: Path, network: nn.Module, optimizer: torch.optim.Optimizer, steps_done: int
) -> None:
    tensors = {f"network/{name}": tensor for name, tensor in network.state_dict().items()}
    for index, moments in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()}
    tensors["steps_done"] = torch.tensor(steps_done)
    with replacing(path) as scratch:
        save_file({name: tensor.contiguous() for name, tensor in tensors.items()}, scratch)


def _restore(path: Path, network: nn.Module, optimizer: torch.optim.Optimizer) -> int:
    tensors = load_file(path)
    network.load_state_dict({name: tensors[f"network/{name}"] for name in network.state_dict()})
    state = optimizer.state_dict()
    for key, tensor in tensors.items():
        if key.startswith("optimizer/"):
            _, index, name = key.split("/")
            state["state"].setdefault(int(index), {})[name] = tensor.clone()
    optimizer.load_state_dict(state)
    return int(tensors["steps_done"])

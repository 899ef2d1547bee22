"""Sharing one run among the processes that `torchrun` starts. Alone, all of this does nothing."""

import atexit
import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from ..data import Samples


def join(device: torch.device) -> None:
    """Meet the other processes, if `torchrun` started any."""
    if not dist.is_torchelastic_launched() or dist.is_initialized():
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Records and clocks stay on the CPU even when the gradients do not.
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
    atexit.register(lambda: dist.destroy_process_group() if dist.is_initialized() else None)


def processes() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    """0 for the process that writes and prints."""
    if dist.is_initialized():
        return dist.get_rank()
    return int(os.environ["RANK"]) if dist.is_torchelastic_launched() else 0


def from_all[T](value: T) -> list[T]:
    """Every process's `value`, in order of rank."""
    values = [value] * processes()
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def on_first[T](action: Callable[[], T]) -> T:
    """Only the first process acts. All get its result, or its error, so none is left waiting."""
    if processes() == 1:
        return action()
    outcome: list[Any] = [None, None]
    if rank() == 0:
        try:
            outcome[0] = action()
        except (ValueError, OSError) as error:
            outcome[1] = error
    dist.broadcast_object_list(outcome)
    if outcome[1]:
        raise outcome[1]
    return outcome[0]


def share(batch: Samples) -> Samples:
    """This process's rows. BatchNorm needs two each, so all take the whole of a smaller batch."""
    count = processes()
    return batch if count == 1 or len(batch) < 2 * count else batch[rank() :: count]


def copy_first(model: nn.Module) -> None:
    """Give all the first process's weights and buffers: unlike machines round differently."""
    if processes() > 1:
        model.load_state_dict(on_first(lambda: {k: v.cpu() for k, v in model.state_dict().items()}))


def averaging(model: nn.Module | None) -> Callable[[Callable[[], Tensor]], Tensor]:
    """A caller of losses of `model`, whose gradients are then averaged over the processes."""
    if model is None or processes() == 1:
        return lambda loss_of: loss_of()
    # A GAN's steps, and a batch without objects, each leave some weights unused.
    return nn.parallel.DistributedDataParallel(_Loss(model), find_unused_parameters=True)


class _Loss(nn.Module):
    """Tasks call a model's parts as they please, so the forward pass to wrap is the whole loss."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        # Not the model itself: its buffers would be sent at every step, and are settled anyway.
        self.weights = nn.ParameterList(model.parameters())

    def forward(self, loss_of: Callable[[], Tensor]) -> Tensor:
        # Dropout and noise differ between processes. Draws outside a loss must not, since they
        # may decide which steps are taken.
        seed, device = int(torch.randint(2**62, ())), self.weights[0].device
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            torch.manual_seed(seed + rank())
            return loss_of()

"""Choosing a device, and stepping optimisers on it in the precision that suits it."""

import ctypes
import os
import platform
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..data import Samples
from .parallel import averaging


def pick_device(name: str | torch.device | None = "auto") -> torch.device:
    """CUDA if there is one and the CPU otherwise, unless `name` says which.

    Under `torchrun`, each process of a machine gets a GPU of its own.
    """
    if name is None or name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise ValueError(f'The device must be "auto", "cpu" or "cuda", not {name!r}.') from None
    if device.type == "cuda" and not torch.cuda.is_available():
        raise ValueError('CUDA was asked for, but torch finds no GPU. Use "auto" or "cpu".')
    if device == torch.device("cuda") and torch.distributed.is_torchelastic_launched():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        if device.index >= (count := torch.cuda.device_count()):
            raise ValueError(f"This machine has {count} GPUs. Start at most one process for each.")
    return device


def reuse_freed_memory() -> None:
    """Stop glibc from handing each step's tensors back, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 512 << 20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def has_native_bfloat16() -> bool:
    """Return whether the current GPU computes in bfloat16. Colab's T4 does not."""
    return torch.cuda.is_bf16_supported(including_emulation=False)


def move_if_small(samples: Samples, device: torch.device) -> Samples:
    """Return `samples` on a GPU if they take at most a quarter of its free memory."""
    size = sum(tensor.nbytes for tensor in samples.tensors.values())
    fits = device.type == "cuda" and 4 * size <= torch.cuda.mem_get_info(device)[0]
    return samples.to(device) if fits else samples


class Descent:
    """Steps optimisers: in float32 on a CPU, in bfloat16 on CUDA, in scaled float16 on old GPUs.

    Under `torchrun` the gradients of `model` are first averaged over the processes.
    """

    def __init__(
        self,
        optimisers: list[torch.optim.Optimizer],
        device: torch.device,
        model: nn.Module | None = None,
    ) -> None:
        self.compute = averaging(model)
        self.optimisers, self.mixed = optimisers, device.type == "cuda"
        old = self.mixed and not has_native_bfloat16()
        self.dtype = torch.float16 if old else torch.bfloat16
        self.scaler = torch.amp.GradScaler(enabled=old)
        self.peaks = [group["lr"] for group in self._get_groups()]

    def _get_groups(self) -> list[dict[str, Any]]:
        return [group for optimiser in self.optimisers for group in optimiser.param_groups]

    def move_rates_to(self, device: torch.device) -> None:
        """Keep the learning rates in tensors, so that a CUDA graph reads their current values."""
        for group in self._get_groups():
            group["lr"] = torch.tensor(group["lr"], device=device)
            if "capturable" in group:
                group["capturable"] = True

    def scale_rates(self, factor: float) -> None:
        for group, peak in zip(self._get_groups(), self.peaks, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(peak * factor)
            else:
                group["lr"] = peak * factor

    def __call__(self, loss_of: Callable[[], Tensor], which: int) -> Tensor:
        optimiser = self.optimisers[which]
        optimiser.zero_grad()
        with torch.autocast("cuda", self.dtype) if self.mixed else torch.enable_grad():
            loss = self.compute(loss_of)
        self.scaler.scale(loss).backward()
        self.scaler.step(optimiser)
        self.scaler.update()
        return loss.detach()

"""What the fused layers share, to hand rows `(R, C)` to the CPU kernels."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..ops.kernels.threads import split


def has_kernels(x: Tensor) -> bool:
    """Whether the CPU kernels apply. If no GPU kernel does either, a layer runs its plain form."""
    supported = x.device.type == "cpu" and x.dtype in (torch.float32, torch.float64)
    return supported and not torch.is_autocast_enabled("cpu") and x.numel() > 0


def over_rows(kernel: Any, rows: Tensor, *arguments: Any) -> list[Any]:
    """Run `kernel(start, stop, rows, *arguments)` on shares of the rows; list the results."""
    arrays = (a.detach().numpy() if isinstance(a, Tensor) else a for a in (rows, *arguments))
    return split(kernel, len(rows), *arrays, grain=1 + 65_536 // rows.shape[1])


def empty_rows(like: Tensor, count: int, width: int) -> Tensor:
    """Room for a kernel's output.

    Touching fresh memory for the first time can cost more than the kernel itself. NumPy asks Linux
    for huge pages, which makes that several times cheaper; torch does not.
    """
    size = count * width * like.element_size()
    if size < 8 << 20:
        return like.new_empty(count, width)
    room = np.empty(size + 64, np.uint8)
    aligned = room[-room.ctypes.data % 64 :][:size].view(like.detach().numpy().dtype)
    return torch.from_numpy(aligned.reshape(count, width))

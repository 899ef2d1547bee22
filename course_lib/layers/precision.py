"""The precision that the fused layers use under autocast."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def get_activation_dtype(x: Tensor) -> torch.dtype:
    """Return the dtype that a linear map of `x` would have."""
    if x.dtype != torch.float64 and torch.is_autocast_enabled(x.device.type):
        return torch.get_autocast_dtype(x.device.type)
    return x.dtype


def disable_autocast(x: Tensor) -> AbstractContextManager:
    """For products whose difference is taken later: half precision would lose that difference."""
    is_enabled = torch.is_autocast_enabled(x.device.type)
    return torch.autocast(x.device.type, enabled=False) if is_enabled else nullcontext()

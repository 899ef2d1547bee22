"""Triton kernels for CUDA. Import a submodule only after `is_supported`: Triton is optional."""

import functools
import importlib.util
import warnings

import torch
from torch import Tensor


def is_supported(tensor: Tensor) -> bool:
    """Return whether the Triton kernels can process `tensor`. Otherwise callers use plain torch."""
    if not tensor.is_cuda or tensor.numel() == 0:
        return False
    # Triton launches on the current device, whichever device holds the arguments.
    return tensor.device.index == torch.cuda.current_device() and _can_launch_kernels()


@functools.cache
def _can_launch_kernels() -> bool:
    """Launch one trivial kernel: Triton also needs a C compiler and a recent enough GPU."""
    if importlib.util.find_spec("triton") is None:
        return False
    try:
        from .probe import launch_probe

        if not launch_probe():
            raise RuntimeError("a test kernel gave a wrong result")
    except Exception as error:
        message = f"Triton cannot run here, so the GPU uses slower torch code. Cause: {error}"
        warnings.warn(message, RuntimeWarning, stacklevel=2)
        return False
    return True

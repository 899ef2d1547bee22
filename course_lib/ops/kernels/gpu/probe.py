"""A trivial kernel that tests whether Triton works on this machine."""

import torch
import triton
import triton.language as tl

from .launching import launch_kernel


@triton.jit
def _store_value(pointers: tl.tuple, value: tl.float64) -> None:
    """Takes the kinds of argument that the other kernels need: a tuple, None and a float64."""
    if pointers[1] is None:
        tl.store(pointers[0], tl.full([], value, tl.float64))


def launch_probe(device: str = "cuda") -> bool:
    """Return whether a kernel gives the right result. Raise if Triton cannot compile or launch."""
    output = torch.zeros(1, dtype=torch.float64, device=device)
    launch_kernel(_store_value, (1,), (output, None), 0.1)
    return output.item() == 0.1

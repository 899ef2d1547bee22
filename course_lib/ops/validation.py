"""Checks of tensor values, and when they are skipped.

On a GPU, reading a value makes the host wait for all queued work. So a network checks its input
once, and the operations inside it trust the tensors that they are given. Shapes are always checked.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_is_trusted = ContextVar("is_trusted", default=False)


@contextmanager
def trust_values() -> Iterator[None]:
    """Skip the checks that would synchronize with a GPU, for the length of the block."""
    token = _is_trusted.set(True)
    try:
        yield
    finally:
        _is_trusted.reset(token)


def should_check_values(tensor: Tensor) -> bool:
    """Return whether to read `tensor` to validate it. The CPU kernels always need the check."""
    if tensor.is_cpu:
        return True
    return not (_is_trusted.get() or (tensor.is_cuda and torch.cuda.is_current_stream_capturing()))


def compute_range(tensor: Tensor) -> list[float]:
    """Return the minimum and the maximum, with one synchronization."""
    return torch.stack(torch.aminmax(tensor.detach())).tolist()


def require_finite(points: Tensor, name: str) -> None:
    """Refuse `points` `(B, N, C)` whose squares would not be finite in float32."""
    if not should_check_values(points):
        return
    low, high = compute_range(points)
    if not -1e17 < low <= high < 1e17:
        cloud, row, column = (~(points.float().abs() < 1e17)).nonzero()[0].tolist()
        raise ValueError(
            f"{name} holds NaN, infinite or absurdly large values: "
            f"{points[cloud, row, column].item()} in cloud {cloud}, row {row}."
        )

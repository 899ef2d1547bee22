"""Checks and conversions shared by the operations."""

import operator

import numpy as np
import torch
from torch import Tensor

from .validation import compute_range, require_finite, should_check_values


def prepare(points: Tensor, lengths: Tensor | None, name: str) -> tuple[Tensor, Tensor]:
    """Validate a batch of clouds. Return it detached, contiguous, as floats, and its lengths.

    Padding is replaced by each cloud's first row, so it may hold anything.
    """
    if not isinstance(points, Tensor):
        raise TypeError(
            f"{name} must be a torch tensor, not {type(points).__name__}. "
            "torch.as_tensor(...) converts an array."
        )
    if points.ndim != 3:
        advice = f" For a single cloud pass {name}[None]." if points.ndim == 2 else ""
        raise ValueError(f"{name} must have shape (B, N, C), not {tuple(points.shape)}.{advice}")
    if points.numel() == 0:
        raise ValueError(f"{name} is empty: its shape is {tuple(points.shape)}.")
    clouds, size, _ = points.shape
    exact = points.dtype == torch.float64 or not points.is_floating_point()
    exact &= get_float64_device(points) == points.device
    points = points.detach().to(torch.float64 if exact else torch.float32)
    if lengths is None:
        lengths = torch.full((clouds,), size, device=points.device)
    else:
        lengths = torch.as_tensor(lengths, device=points.device)
        if lengths.shape != (clouds,) or lengths.is_floating_point():
            raise ValueError(f"The lengths of {name} must be {clouds} integers, one a cloud.")
        shortest, longest = compute_range(lengths) if should_check_values(lengths) else (1, size)
        if shortest < 1 or longest > size:
            raise ValueError(
                f"The lengths of {name} run from {shortest} to {longest}, "
                f"but no cloud may be empty or longer than its {size} rows."
            )
        points = points.where(real_rows(lengths, size)[..., None], points[:, :1])
    points = points.contiguous()
    require_finite(points, name)
    return points, lengths.long().contiguous()


def get_float64_device(tensor: Tensor) -> torch.device:
    """Return the device of `tensor`, or the CPU in place of Apple's GPU, which has no float64."""
    return torch.device("cpu") if tensor.device.type == "mps" else tensor.device


def real_rows(lengths: Tensor, size: int) -> Tensor:
    """`(B, size)`: true where a row is not padding."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def positive_integer(value: int, name: str) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ValueError(f"{name} must be a whole number, 1 or more, not {value!r}.")
    return operator.index(value)


def require_points(count: int, points: Tensor, lengths: Tensor, what: str) -> None:
    if count <= points.shape[1] and not should_check_values(lengths):
        return
    if count > (fewest := int(lengths.min())):
        raise ValueError(
            f"Too few points: {count} {what} were asked for, "
            f"but cloud {int(lengths.argmin())} has only {fewest}."
        )


def coordinate_order(points: Tensor, lengths: Tensor) -> Tensor:
    """`(B, N)` rows sorted by x, then y, then z, and so on, with padding last."""
    order = torch.arange(points.shape[1], device=points.device).expand(points.shape[:2])
    padding = (~real_rows(lengths, points.shape[1])).byte()
    for key in (*reversed(points.unbind(-1)), padding):
        order = order.gather(1, key.gather(1, order).argsort(dim=1, stable=True))
    return order

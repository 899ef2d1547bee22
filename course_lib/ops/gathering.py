"""Picking rows of each cloud by index."""

import torch
from torch import Tensor

from .validation import compute_range, should_check_values


def gather(rows: Tensor, indices: Tensor) -> Tensor:
    """Rows `(B, N, C)` at `indices` `(B, ...)`, as `(B, ..., C)`. Differentiable in `rows`.

    Each cloud's indices refer to that cloud alone, and must lie in `range(N)`.
    """
    if rows.ndim != 3 or indices.ndim < 1 or len(indices) != len(rows):
        raise ValueError(
            "gather takes rows (B, N, C) and indices (B, ...), "
            f"not {tuple(rows.shape)} and {tuple(indices.shape)}."
        )
    if indices.is_floating_point() or indices.dtype == torch.bool:
        raise ValueError(f"indices must be integers, not {indices.dtype}.")
    clouds, size, width = rows.shape
    if indices.numel() and should_check_values(indices):
        low, high = compute_range(indices)
        if low < 0 or high >= size:  # a flat index would silently read the neighbouring cloud
            raise ValueError(f"indices run from {low} to {high}, but a cloud has {size} rows.")
    starts = torch.arange(clouds, device=rows.device).view(-1, *[1] * (indices.ndim - 1)) * size
    flat = rows.flatten(0, 1).index_select(0, (indices + starts).flatten())
    return flat.view(*indices.shape, width)

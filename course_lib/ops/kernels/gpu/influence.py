"""KPConv's aggregation, without storing an influence or a feature for any edge."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from torch.autograd.function import once_differentiable

from .launching import launch_kernel


class AggregateKernelPoints(torch.autograd.Function):
    """`features` `(S, C)` -> `(T, K, C)`: each kernel point's weighted sum over the neighbours.

    `geometry` is the contiguous centres `(T, 3)`, points `(S, 3)`, kernel points `(K, 3)`, source
    indices `(T, k)` and their mask, then the influence's extent.
    """

    @staticmethod
    def forward(ctx: Any, features: Tensor, geometry: tuple, dtype: torch.dtype) -> Tensor:
        centers, _, kernel_points, *_ = ctx.geometry = geometry
        ctx.shape = features.shape
        sums = features.new_empty(len(centers), len(kernel_points), features.shape[1], dtype=dtype)
        _launch_exchange(features, sums, geometry, is_backward=False)
        return sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_sums: Tensor) -> tuple[Tensor | None, ...]:
        grad_features = ctx.geometry[0].new_zeros(ctx.shape)
        _launch_exchange(grad_features, grad_sums.contiguous(), ctx.geometry, is_backward=True)
        return grad_features, None, None


def _launch_exchange(features: Tensor, sums: Tensor, geometry: tuple, is_backward: bool) -> None:
    target_count, kernel_size, channel_count = sums.shape
    launch_kernel(
        _exchange_features,
        (triton.cdiv(target_count, 8), triton.cdiv(channel_count, 32)),
        features,
        sums,
        *geometry,
        target_count,
        geometry[3].shape[1],
        kernel_size,
        channel_count,
        is_backward,
        TARGET_BLOCK=8,
        KERNEL_BLOCK=triton.next_power_of_2(kernel_size),
        CHANNEL_BLOCK=32,
    )


@triton.jit(do_not_specialize=["target_count", "k", "kernel_size", "channel_count"])
def _exchange_features(
    features: tl.tensor,
    sums: tl.tensor,
    centers: tl.tensor,
    points: tl.tensor,
    kernel_points: tl.tensor,
    sources: tl.tensor,
    mask: tl.tensor,
    extent: tl.float64,
    target_count: int,
    k: int,
    kernel_size: int,
    channel_count: int,
    IS_BACKWARD: tl.constexpr,
    TARGET_BLOCK: tl.constexpr,
    KERNEL_BLOCK: tl.constexpr,
    CHANNEL_BLOCK: tl.constexpr,
) -> None:
    """Forward: `sums` from `features`. Backward: add the gradient in `sums` to `features`."""
    dtype: tl.constexpr = centers.dtype.element_ty
    targets = (tl.program_id(0).to(tl.int64) * TARGET_BLOCK + tl.arange(0, TARGET_BLOCK))[:, None]
    anchors = tl.arange(0, KERNEL_BLOCK)[None, :]
    channels = (tl.program_id(1) * CHANNEL_BLOCK + tl.arange(0, CHANNEL_BLOCK))[None, :]
    is_target, is_channel = targets < target_count, channels < channel_count
    sums += ((targets * kernel_size + anchors) * channel_count)[:, :, None] + channels[:, None, :]
    is_stored = (is_target & (anchors < kernel_size))[:, :, None] & is_channel[:, None, :]
    total = tl.zeros([TARGET_BLOCK, KERNEL_BLOCK, CHANNEL_BLOCK], dtype)
    if IS_BACKWARD:
        total = tl.load(sums, is_stored, 0).to(dtype)
    for slot in range(k):
        is_edge = is_target
        if mask is not None:
            is_edge &= tl.load(mask + targets * k + slot, is_target, 0) != 0
        source = tl.load(sources + targets * k + slot, is_edge, 0)
        squared = tl.zeros([TARGET_BLOCK, KERNEL_BLOCK], dtype)
        for axis in tl.static_range(3):
            offset = tl.load(points + source * 3 + axis, is_edge, 0)
            offset -= tl.load(centers + targets * 3 + axis, is_edge, 0)
            anchor = tl.load(kernel_points + anchors * 3 + axis, anchors < kernel_size, 0)
            squared += (offset - anchor) * (offset - anchor)
        influence = tl.maximum(1 - tl.sqrt(squared) / tl.full([], extent, dtype), 0)[:, :, None]
        row = features + source * channel_count + channels
        if IS_BACKWARD:
            tl.atomic_add(row, tl.sum(influence * total, 1), is_edge & is_channel, sem="relaxed")
        else:
            total += influence * tl.load(row, is_edge & is_channel, 0).to(dtype)[:, None, :]
    if not IS_BACKWARD:
        tl.store(sums, total, is_stored)

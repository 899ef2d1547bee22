"""Gather, BatchNorm, ReLU and max pooling as one operation, in two launches each way.

Every fused layer uses it on CUDA. BatchNorm and ReLU are monotone in each channel, so the maximum
is taken first, in the pass that computes the statistics. Gathered edges are never stored.
"""

from typing import Any, NamedTuple

import torch
import triton
from torch import Tensor
from torch.autograd.function import once_differentiable

from . import normalization_kernels as kernels
from .launching import launch_kernel


class Edges(NamedTuple):
    """The input `y[t, j] = a[sources[t, j]] + b[t]` where `mask[t, j]`. All are contiguous."""

    a: Tensor  # (S, C), or (T * k, C) without sources
    k: int = 1
    sources: Tensor | None = None  # (T, k)
    b: Tensor | None = None  # (T, C)
    mask: Tensor | None = None  # (T, k)

    @property
    def target_count(self) -> int:
        return len(self.a) // self.k if self.sources is None else len(self.sources)


class NormState(NamedTuple):
    """The buffers and settings of a BatchNorm layer and its activation."""

    running_mean: Tensor
    running_variance: Tensor
    batch_count: Tensor
    momentum: float | None
    epsilon: float
    negative_slope: float
    training: bool


def _launch_on_edges(kernel: Any, edges: Edges, *arguments: Any, **options: Any) -> None:
    """Launch `kernel` on `edges`, with the tile and the grid that suit their shape."""
    channel_count, (targets, slots) = edges.a.shape[1], _choose_tile(edges)
    launch_kernel(
        kernel,
        (_count_programs(edges), triton.cdiv(channel_count, kernels.CHANNELS.value)),
        (edges.a, edges.sources, edges.b, edges.mask),
        *arguments,
        channel_count=channel_count,
        target_count=edges.target_count,
        k=edges.k,
        TARGETS=targets,
        SLOTS=slots,
        **options,
    )


def _choose_tile(edges: Edges) -> tuple[int, int]:
    """Return a tile's numbers of targets and slots. Large groups are few, so they are split."""
    return (1, 32) if edges.k > 64 else (32, 1)


def _count_programs(edges: Edges) -> int:
    """Enough programs to fill the GPU, but few enough that adding their partial sums is cheap."""
    targets, slots = _choose_tile(edges)
    tile_count = triton.cdiv(edges.target_count, targets)
    iterations = tile_count * triton.cdiv(edges.k, slots)
    return min(tile_count, triton.cdiv(iterations, 4), 256)


class NormalizeEdges(torch.autograd.Function):
    """Return `(T * k, C)` activations, or with `pool` each target's maximum `(T, C)`.

    `a` and `b` are those of `edges`. Entries without an edge are 0.
    """

    @staticmethod
    def forward(
        ctx: Any,
        a: Tensor,
        b: Tensor | None,
        weight: Tensor,
        bias: Tensor,
        edges: Edges,
        state: NormState,
        pool: bool,
        dtype: torch.dtype,
    ) -> Tensor:
        channel_count, training = a.shape[1], int(state.training)
        precision = torch.promote_types(a.dtype, torch.float32)
        statistics = a.new_empty(4, channel_count, dtype=precision)
        partials = statistics.new_empty(_count_programs(edges), 3, channel_count)
        activated, extremes, winners, has_edge = edges, None, None, None
        if pool:
            extremes = statistics.new_empty(edges.target_count, channel_count)
            winners = torch.empty_like(extremes, dtype=torch.int32)
            has_edge = None if edges.mask is None else edges.mask.new_empty(len(extremes), 1)
            activated = Edges(extremes, mask=has_edge)
        if pool or training:
            outputs = (statistics, partials, extremes, winners, has_edge)
            arguments = (weight, state.batch_count, *outputs)
            _launch_on_edges(kernels.reduce_edges, edges, *arguments, training=training)
        output = a.new_empty(activated.target_count * activated.k, channel_count, dtype=dtype)
        _launch_on_edges(
            kernels.activate_edges,
            activated,
            *(weight, bias, state.running_mean, state.running_variance, state.batch_count),
            *(statistics, partials, output),
            -1.0 if state.momentum is None else float(state.momentum),
            *(float(state.epsilon), float(state.negative_slope)),
            partial_count=len(partials),
            training=training,
        )
        ctx.k, ctx.slope, ctx.training = edges.k, float(state.negative_slope), training
        ctx.save_for_backward(
            a, edges.sources, b, edges.mask, weight, bias, statistics, extremes, winners, has_edge
        )
        return output

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        a, sources, b, mask, weight, bias, statistics, extremes, winners, has_edge = (
            ctx.saved_tensors
        )
        edges, grad_output = Edges(a, ctx.k, sources, b, mask), grad_output.contiguous()
        activated = edges if extremes is None else Edges(extremes, mask=has_edge)
        partials = statistics.new_empty(_count_programs(activated), 3, a.shape[1])
        affine = (weight, bias, statistics)
        _launch_on_edges(
            kernels.reduce_gradients, activated, *affine, grad_output, partials, ctx.slope
        )
        grad_a = torch.empty_like(a) if sources is None else statistics.new_zeros(a.shape)
        grad_b = None if b is None else torch.empty_like(b)
        gradients = (grad_a, grad_b, torch.empty_like(weight), torch.empty_like(bias))
        _launch_on_edges(
            kernels.backpropagate_edges,
            edges,
            *(*affine, partials, winners, grad_output, *gradients, ctx.slope),
            partial_count=len(partials),
            training=ctx.training,
        )
        return *gradients, None, None, None, None


def pool_neighbors(x: Tensor, sources: Tensor, mask: Tensor | None, dtype: torch.dtype) -> Tensor:
    """Return each target's maximum of `x[sources]`: the same kernels, with an identity map."""
    ones = x.new_ones(x.shape[1], dtype=torch.promote_types(x.dtype, torch.float32))
    zeros = torch.zeros_like(ones)
    identity = NormState(zeros, ones, sources.new_empty(()), 0, 0, 1, training=False)
    edges = Edges(x, sources.shape[1], sources, mask=mask)
    return NormalizeEdges.apply(x, None, ones, zeros, edges, identity, True, dtype)

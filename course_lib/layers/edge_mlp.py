"""An MLP on every edge of a graph, then a maximum: the core of set abstraction and EdgeConv."""

from itertools import batched
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from ..ops.kernels import edges, gpu
from .graph import Graph
from .norm_relu import NormReLU
from .pooled_linear import PooledLinear
from .precision import get_activation_dtype
from .rows import empty_rows, has_kernels, over_rows
from .shared_mlp import SharedMLP


class EdgeMLP(nn.Module):
    """`a` `(S, first)` and `b` `(T, first)` -> `(T, last)`: max over j → i of mlp(a_j + b_i).

    A linear layer on an edge's two ends is the sum of a map of each end. The caller applies those
    two maps once a point, and this layer goes on from their sum: BatchNorm, ReLU, and the further
    `widths`. A target without edges gets zeros.

    `plain` is the definition. `forward` never stores the sums, and with a single width it stores
    nothing at all for an edge.
    """

    def __init__(self, *widths: int, slope: float = 0.0) -> None:
        super().__init__()
        self.norm = NormReLU(widths[0], slope)
        self.middle = SharedMLP(*widths[:-1], slope=slope)
        self.last = PooledLinear(widths[-2], widths[-1], slope) if len(widths) > 1 else None

    def on_edges(self, sums: Tensor, graph: Graph) -> Tensor:
        """The same from the stored sums `(E, first)`."""
        x = self.norm(sums)
        return graph.maximum(x) if self.last is None else self.last(self.middle(x), graph)

    def plain(self, a: Tensor, b: Tensor, graph: Graph) -> Tensor:
        return self.on_edges(a[graph.sources] + b[graph.targets], graph)

    def forward(self, a: Tensor, b: Tensor, graph: Graph) -> Tensor:
        norm, on_gpu = self.norm, gpu.is_supported(a)
        on_cpu = has_kernels(a) and a.dtype == b.dtype == norm.weight.dtype
        if not (on_gpu or (on_cpu and len(graph.sources) >= 2)):
            return self.plain(a, b, graph)
        graph.require(len(a), len(b))
        if not a.shape[1:] == b.shape[1:] == (norm.num_features,):
            raise ValueError(f"Both ends of an edge must have {norm.num_features} features.")
        if on_gpu:
            return self._forward_on_gpu(a, b, graph)
        a, b, count = a.contiguous(), b.contiguous(), len(graph.sources)
        mean, variance = norm.running_mean, norm.running_var
        if norm.training:
            origin = (a[0] + b[0]).detach()
            offset, square = np.sum(graph.run(edges.moments, a, b, origin[None]), 0) / count
            mean, variance = origin + a.new_tensor(offset), a.new_tensor(square - offset**2).relu()
            norm.track(mean, variance, count)
        constants = (mean, (variance + norm.eps).rsqrt(), norm.slope, norm.training)
        x = _Activate.apply(a, b, norm.weight, norm.bias, graph, self.last is None, constants)
        return x if self.last is None else self.last(self.middle(x), graph)

    def _forward_on_gpu(self, a: Tensor, b: Tensor, graph: Graph) -> Tensor:
        """Empty slots are masked, not removed, so that no shape depends on the data."""
        sources, mask = graph.get_slots()
        k = sources.shape[1]
        x = self.norm.normalize_on_gpu(a, k, sources, b, mask, pool=self.last is None)
        if self.last is None:
            return x
        layers: list[Any] = list(self.middle)
        for linear, norm in batched(layers, 2):
            x = norm.normalize_on_gpu(linear(x), k, mask=mask)
        return self.last.norm.normalize_on_gpu(self.last.linear(x), k, mask=mask, pool=True)


def neighbour_maximum(x: Tensor, graph: Graph) -> Tensor:
    """`(S, C)` -> `(T, C)`: each target's maximum over its sources, or 0 if it has none."""
    if not (has_kernels(x) or gpu.is_supported(x)):
        return graph.maximum(x[graph.sources])
    graph.require(len(x), len(graph))
    if not x.is_cpu:
        from ..ops.kernels.gpu.normalization import pool_neighbors

        return pool_neighbors(x.contiguous(), *graph.get_slots(), get_activation_dtype(x))
    ones, zeros = x.new_ones(x.shape[1]), x.new_zeros(len(graph), x.shape[1])
    unchanged = (zeros[0], ones, 1, False)  # no normalising, and a "ReLU" of slope 1
    return _Activate.apply(x.contiguous(), zeros, ones, zeros[0], graph, True, unchanged)


class _Activate(torch.autograd.Function):
    """BatchNorm and ReLU of `a_j + b_i`: for every edge, or if `pooled` each target's maximum."""

    @staticmethod
    def forward(
        ctx: Any,
        a: Tensor,
        b: Tensor,
        weight: Tensor,
        bias: Tensor,
        graph: Graph,
        pooled: bool,
        constants: tuple,
    ) -> Tensor:
        mean, spread, slope, ctx.from_batch = constants
        affine = torch.stack([mean, weight * spread, bias])
        ctx.graph, ctx.slope = graph, a.detach().numpy().dtype.type(slope)
        out = empty_rows(a, len(graph) if pooled else len(graph.sources), a.shape[1])
        winners = [torch.empty_like(out)] if pooled else []
        kernel = edges.activate_best if pooled else edges.activate
        graph.run(kernel, a, b, affine, ctx.slope, out, *winners)
        ctx.save_for_backward(a, b, affine, spread, out, *winners)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, b, (mean, scale, _), spread, out, *winners = ctx.saved_tensors
        grad_a, grad_b = torch.zeros_like(a), torch.empty_like(b)
        kernel = edges.spread_best if winners else edges.spread
        ctx.graph.run(kernel, out, ctx.slope, grad.contiguous(), grad_a, grad_b, *winners)
        # BatchNorm needs two sums over the edges, and both follow from the sums at their ends.
        (_, with_a), (total, with_b) = (
            np.sum(over_rows(edges.column_products, *pair), 0)
            for pair in ((a, grad_a), (b, grad_b))
        )
        grad_bias = a.new_tensor(total)
        grad_weight = a.new_tensor(with_a + with_b - total * mean.numpy()) * spread
        grad_a *= scale
        grad_b *= scale
        if ctx.from_batch:
            by_variance = grad_weight * spread
            pull = torch.stack([grad_bias - by_variance * mean, by_variance])
            ctx.graph.run(
                edges.pull_back, a, b, pull * scale / len(ctx.graph.sources), grad_a, grad_b
            )
        return grad_a, grad_b, grad_weight, grad_bias, None, None, None

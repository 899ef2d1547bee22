"""PointNet's last step, fused: Linear, BatchNorm, ReLU and a maximum over the points."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from ..ops.kernels import gpu, products
from ..ops.kernels.threads import split
from .graph import Graph
from .linear import Linear, as_panels, linear, multiply, outer_sum, suits_kernels
from .norm_relu import NormReLU
from .rows import has_kernels


class PooledLinear(nn.Module):
    """`(..., N, inputs)` -> `(..., outputs)`: max over i of relu(norm(W x_i)).

    With a `graph`, `x` is `(E, inputs)` and the maximum is over each target's edges, or 0 if none.

    `plain` is the definition. On the CPU `forward` gives the same outputs, gradients and running
    statistics without ever storing the `(..., N, outputs)` activation:

    1. The mean and variance of `W x` are `W m` and the diagonal of `W S Wᵀ`, where `m` and `S` are
       the mean and covariance of the narrow input.
    2. BatchNorm and ReLU are monotone in each channel, so the maximum can be taken first. Where
       BatchNorm's scale is negative the map falls, and the minimum is taken.
    3. Only the row that wins a channel gets a gradient through the maximum.

    A GPU stores `W x`, which is cheap there, and uses the second and third facts.
    """

    def __init__(self, inputs: int, outputs: int, slope: float = 0.0) -> None:
        super().__init__()
        self.linear = Linear(inputs, outputs, bias=False)
        self.norm = NormReLU(outputs, slope)

    def per_point(self, x: Tensor) -> Tensor:
        """The wide activation `(..., N, outputs)` that the maximum is taken over."""
        return self.norm(self.linear(x))

    def plain(self, x: Tensor, graph: Graph | None = None) -> Tensor:
        wide = self.norm.plain(self.linear(x))
        return wide.max(-2).values if graph is None else graph.maximum(wide)

    def forward(self, x: Tensor, graph: Graph | None = None) -> Tensor:
        weight, norm, size = self.linear.weight, self.norm, x.shape[-2]
        if graph is None and gpu.is_supported(x):
            pooled = norm.normalize_on_gpu(self.linear(x).flatten(0, -2), size, pool=True)
            return pooled.view(*x.shape[:-2], -1)
        matches = x.shape[-1] == weight.shape[1] and x.dtype == weight.dtype
        matches &= graph is None or x.shape[:-1] == graph.sources.shape
        if not (has_kernels(x) and matches) or size > 2**24:  # rows are counted in floats
            return self.plain(x, graph)
        rows = x.reshape(-1, x.shape[-1]).contiguous()
        starts = torch.arange(0, len(rows) + 1, size) if graph is None else graph.starts
        sign = torch.ones_like(norm.weight).copysign(norm.weight.detach())
        best, centre, covariance = _Extremes.apply(
            rows, weight * sign[:, None], starts, norm.training
        )
        if norm.training:
            mean, variance = (
                weight @ centre,
                (linear(weight, covariance) * weight).sum(1).clamp_min(0),
            )
            norm.track(mean, variance, len(rows))
        else:
            mean, variance = norm.running_mean, norm.running_var
        pooled = norm.with_statistics(best * sign, mean, variance)
        if graph is None:
            return pooled.view(*x.shape[:-2], -1)
        filled = starts.diff() > 0
        return pooled if filled.all() else pooled * filled[:, None]


def _covariance(x: Tensor, centre: Tensor) -> Tensor:
    if suits_kernels(x.shape[1]):
        return outer_sum(x, x, centre) / len(x)
    centred = (chunk - centre for chunk in x.split(2048))  # each stays in the cache
    return torch.stack([chunk.T @ chunk for chunk in centred]).sum(0) / len(x)


class _Extremes(torch.autograd.Function):
    """Each group's maximum of `x @ weight.T`, and the mean and covariance of all rows of `x`."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, starts: Tensor, moments: bool
    ) -> tuple[Any, ...]:
        x, weight, groups = x.detach(), weight.detach(), len(starts) - 1
        panels = as_panels(weight)
        best = x.new_full((groups, len(panels) * panels.shape[2]), -torch.inf)
        winners = torch.zeros_like(best)
        arrays = (tensor.numpy() for tensor in (x, starts, panels, best, winners))
        split(
            products.find_winners,
            groups,
            *arrays,
            grain=1 + 2**21 * groups // (len(x) * panels.numel()),
        )
        best = best[:, : len(weight)].contiguous()
        best[(starts.diff() == 0).nonzero()] = 0
        centre = x.mean(0)
        if not centre.isfinite().all():  # a NaN must not be outvoted
            best.index_add_(
                0,
                torch.repeat_interleave(starts.diff()),
                0 * x.sum(1, True).expand(-1, len(weight)),
            )
        covariance = _covariance(x, centre) if moments else None
        ctx.save_for_backward(x, starts, weight, winners, centre if moments else None)
        return best, centre if moments else None, covariance

    @staticmethod
    @once_differentiable
    def backward(
        ctx: Any, grad_best: Tensor, grad_centre: Tensor, grad_covariance: Tensor
    ) -> tuple[Tensor | None, ...]:
        x, starts, weight, winners, centre = ctx.saved_tensors
        if centre is None:
            grad_x = torch.zeros_like(x)
        else:  # through the statistics, every row gets a gradient that is affine in that row
            slope = (grad_covariance + grad_covariance.T) / len(x)
            grad_x = multiply(x, slope, grad_centre / len(x) - centre @ slope)
        arrays = (t.numpy() for t in (x, starts, weight, winners, grad_best.contiguous(), grad_x))
        grain = 1 + 2**18 // weight.numel()
        grad_weight = sum(split(products.spread_to_winners, len(winners), *arrays, grain=grain))
        return grad_x, torch.from_numpy(grad_weight), None, None

"""BatchNorm followed by a ReLU, over the last axis of a tensor of any shape."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from ..ops.kernels import gpu, normalise
from .precision import get_activation_dtype
from .rows import empty_rows, has_kernels, over_rows


class NormReLU(nn.BatchNorm1d):
    """`(..., C)` -> `(..., C)`. Statistics are taken over all axes but the last.

    `slope` makes the ReLU leaky. `plain` is the definition; `forward` computes the same, faster.
    """

    weight: nn.Parameter
    bias: nn.Parameter
    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor

    def __init__(self, width: int, slope: float = 0.0) -> None:
        super().__init__(width)
        self.slope = slope

    def plain(self, y: Tensor) -> Tensor:
        normalised = super().forward(y.reshape(-1, y.shape[-1])).view(y.shape)
        return nn.functional.leaky_relu(normalised, self.slope)

    def forward(self, y: Tensor) -> Tensor:
        if gpu.is_supported(y):
            return self.normalize_on_gpu(y.reshape(-1, y.shape[-1])).view(y.shape)
        if not has_kernels(y) or y.numel() < 32_768 or y.shape[-1] != self.num_features:
            return self.plain(y)
        rows = y.reshape(-1, y.shape[-1]).contiguous()
        mean, variance = self.running_mean, self.running_var
        if self.training:
            mean, variance = _mean_and_variance(rows.detach())
            self.track(mean, variance, len(rows))
        spread = (variance + self.eps).rsqrt()
        constants = (mean, spread, self.slope, self.training)
        return _NormReLU.apply(rows, self.weight, self.bias, *constants).view(y.shape)

    def normalize_on_gpu(
        self,
        a: Tensor,
        k: int = 1,
        sources: Tensor | None = None,
        b: Tensor | None = None,
        mask: Tensor | None = None,
        pool: bool = False,
    ) -> Tensor:
        """The same map of `a[sources] + b`, on groups of `k` edges: see `gpu.normalization`."""
        from ..ops.kernels.gpu.normalization import Edges, NormalizeEdges, NormState

        a, b = a.contiguous(), None if b is None else b.contiguous()
        edges = Edges(a, k, sources, b, mask)
        if a.shape[1] != self.num_features or a.device != self.weight.device:
            raise RuntimeError(
                f"Expected {self.num_features} features on {self.weight.device}, "
                f"got {a.shape[1]} on {a.device}."
            )
        if self.training:
            _require_two_rows(edges.target_count * k)
        buffers = (self.running_mean, self.running_var, self.num_batches_tracked)
        state = NormState(*buffers, self.momentum, self.eps, self.slope, self.training)
        dtype = get_activation_dtype(a)
        return NormalizeEdges.apply(a, b, self.weight, self.bias, edges, state, pool, dtype)

    def with_statistics(self, y: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        """The same map, for callers that know the statistics without seeing every row."""
        scale = self.weight * (variance + self.eps).rsqrt()
        return nn.functional.leaky_relu(torch.addcmul(self.bias, y - mean, scale), self.slope)

    @torch.no_grad()
    def track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Update the running statistics as `nn.BatchNorm1d` would after `count` rows."""
        _require_two_rows(count)
        self.num_batches_tracked += 1
        rate = 1 / int(self.num_batches_tracked) if self.momentum is None else self.momentum
        self.running_mean.lerp_(mean, rate)
        self.running_var.lerp_(variance * (count / (count - 1)), rate)


def _require_two_rows(row_count: int) -> None:
    if row_count < 2:
        raise ValueError("BatchNorm needs at least 2 rows in training mode; call .eval().")


def _mean_and_variance(rows: Tensor) -> tuple[Tensor, Tensor]:
    offset, square = np.sum(over_rows(normalise.column_sums, rows), 0) / len(rows)
    mean = rows[0] + torch.from_numpy(offset).to(rows.dtype)
    return mean, torch.from_numpy((square - offset * offset).clip(0)).to(rows.dtype)


class _NormReLU(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        weight: Tensor,
        bias: Tensor,
        mean: Tensor,
        spread: Tensor,
        slope: float,
        from_batch: bool,
    ) -> Tensor:
        affine, out = torch.stack([mean, weight * spread, bias]), empty_rows(rows, *rows.shape)
        ctx.slope, ctx.from_batch = rows.detach().numpy().dtype.type(slope), from_batch
        ctx.save_for_backward(rows, affine, spread)
        over_rows(normalise.activate, rows, affine, ctx.slope, out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, affine, spread = ctx.saved_tensors
        shared = (rows, affine, ctx.slope, grad.contiguous())
        totals = torch.from_numpy(sum(over_rows(normalise.gradient_sums, *shared))).to(rows.dtype)
        grad_bias, grad_weight = totals[0], totals[1] * spread
        pull = torch.stack([grad_bias, grad_weight * spread]) * (ctx.from_batch / len(rows))
        grad_rows = empty_rows(rows, *rows.shape)
        over_rows(normalise.input_gradient, *shared, pull, grad_rows)
        return grad_rows, grad_weight, grad_bias, None, None, None, None

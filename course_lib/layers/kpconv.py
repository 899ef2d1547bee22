"""Kernel point convolution (Thomas et al., 2019)."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from ..ops.kernels import gpu
from ..ops.kernels.influence import exchange
from .graph import Graph
from .kernel_points import repelled_points
from .linear import linear
from .penalised import Penalised
from .precision import get_activation_dtype
from .rows import has_kernels


class KPConv(Penalised):
    """out_i = Σ_j Σ_k max(0, 1 - |p_j - c_i - x_k| / extent) f_j W_k, over the edges j → i.

    `centres` `(T, 3)`, `points` `(S, 3)` and `features` `(S, inputs)` -> `(T, outputs)`. The rows
    of all clouds follow each other, as `graph` numbers them. `weight` is `(outputs, K, inputs)`.

    The K `kernel_points` x_k lie around 0.66 `radius`, randomly turned, and are saved with the
    weights. With the usual radius of 2.5 cells, `extent` is 1.2 cells, as in the authors' code.
    A `deformable` layer moves them for each centre; `penalty` is the authors' regulariser.
    """

    kernel_points: Tensor

    def __init__(
        self, inputs: int, outputs: int, radius: float, size: int = 15, deformable: bool = False
    ) -> None:
        super().__init__()
        self.extent = 0.48 * radius
        turn = torch.linalg.qr(torch.randn(3, 3)).Q
        self.register_buffer(
            "kernel_points", 0.66 * radius * turn.new_tensor(repelled_points(size)) @ turn
        )
        self.weight = nn.Parameter(torch.randn(outputs, size, inputs) / (3 * size * inputs) ** 0.5)
        self.shift = KPConv(inputs, 3 * size, radius, size) if deformable else None
        if self.shift is not None:
            nn.init.zeros_(self.shift.weight)

    def positions(self, centres: Tensor, points: Tensor, features: Tensor, graph: Graph) -> Tensor:
        """The kernel points, relative to each centre: `(T, K, 3)`, or `(1, K, 3)` if rigid."""
        if self.shift is None:
            return self.kernel_points[None]
        shifts = self.shift(centres, points, features, graph).unflatten(1, (-1, 3))
        # The paper trains the shifts at a tenth of the rate, which for Adam is this factor.
        return self.kernel_points + 0.1 * self.extent * shifts

    def plain(self, centres: Tensor, points: Tensor, features: Tensor, graph: Graph) -> Tensor:
        rows, mask = graph.padded()  # (T, k)
        offsets = points[rows] - centres[:, None]
        positions = self.positions(centres, points, features, graph)
        distances = torch.linalg.vector_norm(offsets[:, None] - positions[:, :, None], dim=-1)
        influence = (1 - distances / self.extent).relu() * mask[:, None]  # (T, K, k)
        if self.shift is not None:
            self.penalty = self._regulariser(positions, distances, mask) if self.training else None
        return (influence @ features[rows]).flatten(1) @ self.weight.flatten(1).T

    def forward(self, centres: Tensor, points: Tensor, features: Tensor, graph: Graph) -> Tensor:
        moves = self.shift is not None or centres.requires_grad or points.requires_grad
        if moves or not (has_kernels(features) or gpu.is_supported(features)):
            return self.plain(centres, points, features, graph)
        graph.require(len(points), len(centres))
        if len(features) != len(points) or not points.shape[1] == centres.shape[1] == 3:
            raise ValueError("KPConv takes points (S, 3), and a row of features for each of them.")
        features, anchors = features.contiguous(), self.kernel_points
        centres, points = (t.to(anchors.dtype).contiguous() for t in (centres, points))
        if features.is_cpu:
            geometry = (centres, points, anchors.T.contiguous(), self.extent)
            sums = _Influence.apply(features.to(anchors.dtype), graph, geometry)
        else:
            from ..ops.kernels.gpu.influence import AggregateKernelPoints

            slots = (centres, points, anchors.contiguous(), *graph.get_slots(), self.extent)
            sums = AggregateKernelPoints.apply(features, slots, get_activation_dtype(features))
        return linear(sums.flatten(1), self.weight.flatten(1))

    def _regulariser(self, positions: Tensor, distances: Tensor, mask: Tensor) -> Tensor:
        """Each kernel point should lie near some neighbour, and not near another kernel point."""
        nearest = distances.where(mask[:, None], torch.inf).amin(2).nan_to_num(posinf=0)
        apart = torch.linalg.vector_norm(positions[:, :, None] - positions[:, None], dim=-1)
        overlap = (1 - apart / self.extent).relu().square().sum(2) - 1  # less its own
        return 0.1 * ((nearest / self.extent).square() + overlap).mean()


class _Influence(torch.autograd.Function):
    """`(S, C)` -> `(T, K, C)`: what each kernel point collects from the neighbours near it."""

    @staticmethod
    def forward(ctx: Any, features: Tensor, graph: Graph, geometry: tuple) -> Tensor:
        ctx.graph, ctx.geometry, ctx.shape = graph, geometry, features.shape
        sums = features.new_empty(len(graph), geometry[2].shape[1], features.shape[1])
        graph.run(exchange, *geometry, features, sums, False)
        return sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        grad_features = grad.new_zeros(ctx.shape)
        ctx.graph.run(exchange, *ctx.geometry, grad_features, grad.contiguous(), True)
        return grad_features, None, None

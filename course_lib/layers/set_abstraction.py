"""Set abstraction, the layer of PointNet++ (Qi et al., 2017)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .. import ops
from .edge_mlp import EdgeMLP
from .graph import Graph
from .linear import Linear, linear
from .precision import disable_autocast

Ball = tuple[float, int, Sequence[int]]  # radius, most neighbours, the widths of its MLP


class BallPointNet(nn.Module):
    """One small PointNet around each centre c_i, on the points p_j within `radius` of it:

        out_i = max over j of mlp([(p_j - c_i) / radius, f_j])

    `centres` `(B, M, 3)`, `points` `(B, N, 3)`, `features` `(B, N, inputs)` -> `(B, M, last)`.
    A ball keeps its nearest `k` points, and an empty one gives zeros.
    """

    def __init__(self, inputs: int, radius: float, k: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.radius, self.k = radius, k
        self.first = Linear(3 + inputs, widths[0], bias=False)
        self.rest = EdgeMLP(*widths)

    def _graph(self, centres: Tensor, points: Tensor) -> Graph:
        indices, mask = ops.ball_query(centres, points, self.radius, self.k)
        return Graph.of(indices, points.shape[1], mask)

    def plain(self, centres: Tensor, points: Tensor, features: Tensor) -> Tensor:
        graph = self._graph(centres, points)
        offsets = points.flatten(0, 1)[graph.sources] - centres.flatten(0, 1)[graph.targets]
        edges = torch.cat([offsets / self.radius, features.flatten(0, 1)[graph.sources]], -1)
        return self.rest.on_edges(self.first(edges), graph).view(*centres.shape[:2], -1)

    def forward(self, centres: Tensor, points: Tensor, features: Tensor) -> Tensor:
        origin = centres[:, :1].detach()  # far from zero, the two products would cancel badly
        with disable_autocast(points):
            of_point = self.first(torch.cat([(points - origin) / self.radius, features], -1))
            of_centre = linear((origin - centres) / self.radius, self.first.weight[:, :3])
        pooled = self.rest(
            of_point.flatten(0, 1), of_centre.flatten(0, 1), self._graph(centres, points)
        )
        return pooled.view(*centres.shape[:2], -1)


class SetAbstraction(nn.Module):
    """`points` `(B, N, 3)` and `features` `(B, N, inputs)` -> fewer points with richer features.

    Picks `count` centres by farthest point sampling (all the points, if there are fewer), and
    describes each by one `BallPointNet` for each of `balls`. Several make multi-scale grouping.
    """

    def __init__(self, inputs: int, count: int, balls: Sequence[Ball]) -> None:
        super().__init__()
        self.count, self.outputs = count, sum(widths[-1] for _, _, widths in balls)
        self.balls = nn.ModuleList(BallPointNet(inputs, *ball) for ball in balls)

    def pick(self, points: Tensor) -> Tensor:
        """`(B, count)` the centres' rows, for a caller that needs to know them."""
        return ops.farthest_point_sample(points, min(self.count, points.shape[1]))

    def forward(
        self, points: Tensor, features: Tensor, picks: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        centres = ops.gather(points, self.pick(points) if picks is None else picks)
        described = [ball(centres, points, features) for ball in self.balls]
        return centres, torch.cat(described, -1) if len(described) > 1 else described[0]

"""VoteNet (Qi, Litany, He and Guibas, ICCV 2019): 3D detection by deep Hough voting."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn

from .. import ops
from ..layers import BoxCode, FeaturePropagation, Head, SetAbstraction
from ..layers.set_abstraction import Ball, BallPointNet
from ..layers.voting import Voting
from ._inputs import require_clouds, validate_once
from .pointnet2 import Levels

LEVELS: Levels = (
    (2048, [(0.2, 64, (64, 64, 128))]),
    (1024, [(0.4, 32, (128, 128, 256))]),
    (512, [(0.8, 16, (128, 128, 256))]),
    (256, [(1.2, 16, (128, 128, 256))]),
)
UP = ((256, 256), (256, 256))
Sizes = Sequence[Sequence[float]]  # each class's typical length, width and height


@dataclass(frozen=True, eq=False)
class Proposals:
    """What a voting detector makes of `B` scenes: `M` seeds, and `K` boxes before suppression."""

    seed_rows: Tensor  # (B, M) which input points the seeds are
    seeds: Tensor  # (B, M, 3)
    votes: Tensor  # (B, M, 3)
    cluster_rows: Tensor  # (B, K) which votes the clusters are centred on
    clusters: Tensor  # (B, K, 3)
    features: Tensor  # (B, K, width)
    code: Tensor  # (B, K, BoxCode.width)
    boxes: Tensor  # (B, K, 7)
    objectness: Tensor  # (B, K) logits
    classes: Tensor  # (B, K, num_classes) logits


class SeedBackbone(nn.Module):
    """PointNet++, down all `levels` and `up` some: `(B, N, 3)` -> seeds' rows, places and features.

    A point's only input feature is its height above the floor, taken as the lowest 1% of points.
    """

    def __init__(self, levels: Levels, up: Sequence[Sequence[int]]) -> None:
        super().__init__()
        widths, self.down = [1], nn.ModuleList()
        for count, balls in levels:
            self.down.append(level := SetAbstraction(widths[-1], count, balls))
            widths.append(level.outputs)
        self.outputs, self.up = widths.pop(), nn.ModuleList()
        for mlp in up:
            self.up.append(FeaturePropagation(self.outputs, widths.pop(), *mlp))
            self.outputs = mlp[-1]

    @validate_once
    def forward(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        require_clouds(points, 3)
        z = points[..., 2:]
        levels = [(points, z - z.kthvalue(1 + z.shape[1] // 100, 1, keepdim=True).values)]
        rows: list[Tensor] = []
        for level in self.down:
            assert isinstance(level, SetAbstraction)
            picks = level.pick(levels[-1][0])
            rows.append(rows[-1].gather(1, picks) if rows else picks)
            levels.append(level(*levels[-1], picks))
        centres, features = levels.pop()
        for propagate in self.up:
            finer, own = levels.pop()
            centres, features = finer, propagate(finer, own, centres, features)
        return rows[-1 - len(self.up)], centres, features


class VoteHead(nn.Module):
    """From seeds to `Proposals`: vote, cluster the votes, and read a box from each cluster.

    Without `voting` the seeds stay where they are, which is the paper's BoxNet.
    """

    def __init__(
        self,
        width: int,
        sizes: Sizes,
        proposals: int = 256,
        cluster: Ball = (0.3, 16, (128, 128, 128)),
        head: Sequence[int] = (128, 128),
        voting: bool = True,
    ) -> None:
        super().__init__()
        self.proposals, self.voting, self.coder = proposals, voting, BoxCode(sizes)
        self.vote = Voting(width)
        self.gather = BallPointNet(width, *cluster)
        self.parts = (self.coder.width, 1, len(sizes))
        self.outputs = cluster[2][-1]
        self.propose = Head(self.outputs, *head, sum(self.parts))

    def forward(self, seed_rows: Tensor, seeds: Tensor, features: Tensor) -> Proposals:
        votes, features, _ = self.vote(seeds, features)
        votes = votes if self.voting else seeds
        # Sampling the seeds, not the votes, gives a tight knot of votes more than one cluster.
        rows = ops.farthest_point_sample(seeds, min(self.proposals, seeds.shape[1]))
        clusters = ops.gather(votes, rows)  # (B, K, 3)
        pooled = self.gather(clusters, votes, features)  # (B, K, width)
        code, objectness, classes = self.propose(pooled).to(seeds.dtype).split(self.parts, -1)
        boxes = self.coder.decode(code, clusters)
        return Proposals(
            seed_rows,
            seeds,
            votes,
            rows,
            clusters,
            pooled,
            code,
            boxes,
            objectness[..., 0],
            classes,
        )


class VoteNet(nn.Module):
    """`(B, N, 3)` points in metres, z up -> `Proposals`. Further options go to `VoteHead`."""

    def __init__(
        self,
        sizes: Sizes,
        levels: Levels = LEVELS,
        up: Sequence[Sequence[int]] = UP,
        **head: Any,
    ) -> None:
        super().__init__()
        self.backbone = SeedBackbone(levels, up)
        self.head = VoteHead(self.backbone.outputs, sizes, **head)

    @validate_once
    def forward(self, points: Tensor) -> Proposals:
        return self.head(*self.backbone(points))

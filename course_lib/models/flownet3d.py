"""FlowNet3D (Liu, Qi and Guibas, CVPR 2019): the motion of each point between two clouds."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .. import ops
from ..layers import BallPointNet, FlowEmbedding, Linear, SetUpConv
from ..layers.set_abstraction import Ball
from ._inputs import require_clouds, validate_once

DOWN: Sequence[tuple[int, Ball]] = (  # each level keeps one point in so many
    (2, (0.5, 16, (32, 32, 64))),
    (4, (1.0, 16, (64, 64, 128))),
    (4, (2.0, 8, (128, 128, 256))),
    (4, (4.0, 8, (256, 256, 512))),
)
UP: Sequence[Ball] = (
    (4.0, 8, (128, 128, 256)),
    (2.0, 8, (128, 128, 256)),
    (1.0, 8, (128, 128, 128)),
    (0.5, 8, (128, 128, 128)),
)


class FlowNet3D(nn.Module):
    """`points` `(B, N, 3)` and `next_points` `(B, M, 3)` -> the flow of `points` `(B, N, 3)`.

    Both frames pass through the first `mix_after` levels of `down`, with the same weights, and
    meet in a flow embedding. The first frame alone goes on down, and back `up`. Radii are in
    metres, and only offsets are used, so shifting both clouds alike changes nothing.
    """

    def __init__(
        self,
        down: Sequence[tuple[int, Ball]] = DOWN,
        embed: Ball = (5.0, 64, (128, 128, 128)),
        up: Sequence[Ball] = UP,
        compare: str = "learned",
        mix_after: int = 2,
    ) -> None:
        super().__init__()
        if not 0 <= mix_after <= len(down):
            raise ValueError(f"mix_after must be from 0 to {len(down)}, not {mix_after}.")
        if mix_after == 0 and compare not in ("learned", "none"):
            raise ValueError(f"Before the first level there are no features for {compare!r}.")
        self.mix_after, self.strides = mix_after, [stride for stride, _ in down]
        widths = [0, *(ball[2][-1] for _, ball in down)]  # of each level, the input first
        self.embed = FlowEmbedding(widths[mix_after], *embed, compare)
        skipped = list(widths)
        skipped[mix_after] += embed[2][-1]
        widths[mix_after] = embed[2][-1]
        self.down = nn.ModuleList(
            BallPointNet(inputs, *ball) for inputs, (_, ball) in zip(widths, down, strict=False)
        )
        coarse = [widths[-1], *(ball[2][-1] for ball in up[:-1])]
        self.up = nn.ModuleList(
            SetUpConv(a, b, *ball) for a, b, ball in zip(coarse, skipped[-2::-1], up, strict=True)
        )
        self.flow = Linear(up[-1][2][-1], 3)
        for layer in self.modules():
            if isinstance(layer, BallPointNet):  # as in `FlowEmbedding`, offsets start strong
                nn.init.normal_(layer.first.weight[:, :3])

    @validate_once
    def forward(self, points: Tensor, next_points: Tensor) -> Tensor:
        for cloud in (points, next_points):
            require_clouds(cloud, 3)
        levels, other = [(points, points[..., :0])], (next_points, next_points[..., :0])
        for level in range(self.mix_after):
            levels.append(self._descend(level, *levels[-1]))
            other = self._descend(level, *other)

        centres, own = levels[-1]
        features = self.embed(centres, own, *other)
        levels[-1] = centres, torch.cat([own, features], -1)
        for level in range(self.mix_after, len(self.down)):
            centres, features = self._descend(level, centres, features)
            levels.append((centres, features))

        for upconv, (finer, own) in zip(self.up, levels[-2::-1], strict=True):
            centres, features = finer, upconv(finer, own, centres, features)
        return self.flow(features)

    def _descend(self, level: int, points: Tensor, features: Tensor) -> tuple[Tensor, Tensor]:
        count = max(1, points.shape[1] // self.strides[level])
        centres = ops.gather(points, ops.farthest_point_sample(points, count))
        return centres, self.down[level](centres, points, features)

"""PointNet++ (Qi, Yi, Su and Guibas, NeurIPS 2017), for classification and segmentation."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..layers import (
    BallPointNet,
    FeaturePropagation,
    Head,
    PooledLinear,
    SegmentationHead,
    SetAbstraction,
    SharedMLP,
)
from ..layers.set_abstraction import Ball
from ._inputs import require_clouds, validate_once

Levels = Sequence[tuple[int, Sequence[Ball]]]  # for each: the number of centres, and its balls

SINGLE_SCALE: Levels = ((512, [(0.2, 32, (64, 64, 128))]), (128, [(0.4, 64, (128, 128, 256))]))
MULTI_SCALE: Levels = (
    (512, [(0.1, 16, (32, 32, 64)), (0.2, 32, (64, 64, 128)), (0.4, 128, (64, 96, 128))]),
    (128, [(0.2, 32, (64, 64, 128)), (0.4, 64, (128, 128, 256)), (0.8, 128, (128, 128, 256))]),
)


class PointNet2Encoder(nn.Module):
    """`(B, N, channels)` -> each level's points and features, input first, and a summary `(B, D)`.

    `shortcut` makes the grouping multi-resolution: the last level's centres also get a ball that
    reads the input points directly, beside those that read the level below.
    """

    def __init__(
        self, levels: Levels, embed: Sequence[int], shortcut: Ball | None = None, channels: int = 3
    ) -> None:
        super().__init__()
        self.channels, self.widths = channels, [channels - 3]
        self.levels = nn.ModuleList()
        for count, balls in levels:
            self.levels.append(level := SetAbstraction(self.widths[-1], count, balls))
            self.widths.append(level.outputs)
        self.shortcut = BallPointNet(channels - 3, *shortcut) if shortcut else None
        self.widths[-1] += shortcut[2][-1] if shortcut else 0
        widths = (3 + self.widths[-1], *embed)
        self.summarise = nn.Sequential(
            SharedMLP(*widths[:-1]), PooledLinear(widths[-2], widths[-1])
        )

    @validate_once
    def forward(self, points: Tensor) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
        require_clouds(points, self.channels)
        levels = [(points[..., :3], points[..., 3:])]
        for level in self.levels:
            levels.append(level(*levels[-1]))
        if self.shortcut is not None:
            centres, features = levels[-1]
            levels[-1] = centres, torch.cat([features, self.shortcut(centres, *levels[0])], -1)
        return levels, self.summarise(torch.cat(levels[-1], -1))


class PointNet2Classifier(nn.Module):
    """`(B, N, 3)` -> `(B, num_classes)` logits. The defaults are the paper's single-scale form."""

    def __init__(
        self,
        num_classes: int,
        levels: Levels = SINGLE_SCALE,
        embed: Sequence[int] = (256, 512, 1024),
        head: Sequence[int] = (512, 256),
        dropout: float = 0.5,
        shortcut: Ball | None = None,
    ) -> None:
        super().__init__()
        self.encoder = PointNet2Encoder(levels, embed, shortcut)
        self.classify = Head(embed[-1], *head, num_classes, dropout=dropout)

    def forward(self, points: Tensor) -> Tensor:
        _, summary = self.encoder(points)
        return self.classify(summary)


class PointNet2Segmenter(nn.Module):
    """`(B, N, channels)` -> `(B, N, num_parts)` logits: down by set abstraction, then back up.

    `up` has the widths of one feature propagation from the summary and one from each level. With
    `num_categories`, it also takes each shape's category `(B,)`.
    """

    def __init__(
        self,
        num_parts: int,
        num_categories: int = 0,
        levels: Levels = SINGLE_SCALE,
        embed: Sequence[int] = (256, 512, 1024),
        up: Sequence[Sequence[int]] = ((256, 256), (256, 128), (128, 128, 128)),
        head: Sequence[int] = (128,),
        channels: int = 3,
    ) -> None:
        super().__init__()
        self.encoder = PointNet2Encoder(levels, embed, channels=channels)
        coarse = [embed[-1], *(widths[-1] for widths in up[:-1])]
        own = [*reversed(self.encoder.widths[1:]), channels]
        self.up = nn.ModuleList(
            FeaturePropagation(a, b, *widths) for a, b, widths in zip(coarse, own, up, strict=True)
        )
        self.label = SegmentationHead(up[-1][-1], 0, num_categories, head, num_parts)

    @validate_once
    def forward(self, points: Tensor, categories: Tensor | None = None) -> Tensor:
        levels, summary = self.encoder(points)
        levels[0] = points[..., :3], points  # the input's own features include its position
        centres, features = torch.zeros_like(points[:, :1, :3]), summary[:, None]
        for propagate, (finer, own) in zip(self.up, reversed(levels), strict=True):
            centres, features = finer, propagate(finer, own, centres, features)
        return self.label(features, None, categories)

"""DGCNN (Wang et al., ACM Transactions on Graphics 2019), for classification and segmentation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .. import ops
from ..layers import EdgeConv, Head, PooledLinear, SegmentationHead, TNet
from ._inputs import require_clouds, validate_once


def _neighbours(targets: Tensor, x: Tensor, k: int) -> Tensor:
    with torch.no_grad():
        return ops.knn(targets, x, min(k, x.shape[1]))[1]


class DGCNNEncoder(nn.Module):
    """`(B, N, 3)` -> the points that go on `(B, M, 3)`, and each EdgeConv's features `(B, M, C)`.

    `convs` has each EdgeConv's widths. Its graph joins the `k` nearest in the features of the
    layer before, or, unless `dynamic`, in space. `input_transform` adds the paper's T-Net, which
    reads edges. To save time `keep` limits M: the first layer then describes only that many
    well-spread points, though from their neighbours among all N.
    """

    def __init__(
        self,
        convs: Sequence[Sequence[int]],
        k: int = 20,
        edge: str = "own and difference",
        dynamic: bool = True,
        input_transform: bool = False,
        transform_widths: Sequence[Sequence[int]] = ((64, 128), (1024,), (512, 256)),
        keep: int | None = None,
    ) -> None:
        super().__init__()
        self.k, self.dynamic, self.keep = k, dynamic, keep
        inputs = [3, *(widths[-1] for widths in convs)]
        self.outputs = sum(inputs[1:])
        self.convs = nn.ModuleList(
            EdgeConv(width, *widths, edge=edge)
            for width, widths in zip(inputs, convs, strict=False)
        )
        edges, embed, head = transform_widths
        self.transform_edges = EdgeConv(3, *edges) if input_transform else None
        self.transform = TNet(3, embed, head, inputs=edges[-1]) if input_transform else None

    @validate_once
    def forward(self, points: Tensor) -> tuple[Tensor, list[Tensor]]:
        require_clouds(points, 3)
        kept = points
        if self.keep is not None and self.keep < points.shape[1]:
            kept = ops.gather(points, ops.farthest_point_sample(points, self.keep))
        x, own = points, kept
        if self.transform_edges is not None and self.transform is not None:
            matrices = self.transform(self.transform_edges(x, _neighbours(own, x, self.k), own))
            x, own = x @ matrices, own @ matrices
        levels = [self.convs[0](x, _neighbours(own, x, self.k), own)]
        fixed = None if self.dynamic else _neighbours(own, own, self.k)
        for conv in list(self.convs)[1:]:
            x = levels[-1]
            levels.append(conv(x, _neighbours(x, x, self.k) if fixed is None else fixed))
        return kept, levels


class DGCNNClassifier(nn.Module):
    """`(B, N, 3)` -> `(B, num_classes)` logits. Further options go to `DGCNNEncoder`.

    The summary is the maximum and the mean over the points, or without `mean` the maximum alone,
    which is several times cheaper.
    """

    def __init__(
        self,
        num_classes: int,
        convs: Sequence[Sequence[int]] = ((64,), (64,), (128,), (256,)),
        embed: int = 1024,
        head: Sequence[int] = (512, 256),
        dropout: float = 0.5,
        mean: bool = True,
        **encoder: Any,
    ) -> None:
        super().__init__()
        self.encoder, self.mean = DGCNNEncoder(convs, **encoder), mean
        self.pool = PooledLinear(self.encoder.outputs, embed, slope=0.2)
        self.classify = Head(embed * (1 + mean), *head, num_classes, dropout=dropout)

    def forward(self, points: Tensor) -> Tensor:
        x = torch.cat(self.encoder(points)[1], -1)
        if not self.mean:
            return self.classify(self.pool(x))
        x = self.pool.per_point(x)
        return self.classify(torch.cat([x.max(1).values, x.mean(1)], 1))


class DGCNNSegmenter(nn.Module):
    """`(B, N, 3)` -> `(B, N, num_parts)` logits, from all of a point's levels and the summary.

    With `num_categories`, it also takes each shape's category `(B,)`. With `keep`, the scores of
    the kept points are interpolated to the others.
    """

    def __init__(
        self,
        num_parts: int,
        num_categories: int = 0,
        convs: Sequence[Sequence[int]] = ((64, 64), (64, 64), (64,)),
        embed: int = 1024,
        head: Sequence[int] = (256, 256, 128),
        input_transform: bool = True,
        **encoder: Any,
    ) -> None:
        super().__init__()
        self.encoder = DGCNNEncoder(convs, input_transform=input_transform, **encoder)
        self.pool = PooledLinear(self.encoder.outputs, embed, slope=0.2)
        self.label = SegmentationHead(self.encoder.outputs, embed, num_categories, head, num_parts)

    @validate_once
    def forward(self, points: Tensor, categories: Tensor | None = None) -> Tensor:
        kept, levels = self.encoder(points)
        x = torch.cat(levels, -1)
        scores = self.label(x, self.pool(x), categories)
        return scores if kept is points else ops.interpolate(points, kept, scores)

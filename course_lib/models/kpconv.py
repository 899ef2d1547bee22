"""KP-CNN and KP-FCNN (Thomas et al., ICCV 2019), for classification and segmentation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from .. import ops
from ..layers import Graph, Head, KPConv, KPConvBlock, NormReLU, SegmentationHead, SharedMLP
from ..layers.kpconv_block import SLOPE
from ..ops.grid import subsample_and_count
from ._inputs import require_clouds, validate_once

RADIUS = 2.5  # of a neighbourhood, in cells


@dataclass(frozen=True, eq=False)
class Grid:
    """A batch subsampled to one point a cell. Its clouds differ in size."""

    padded: Tensor  # (B, M, 3)
    lengths: Tensor  # (B,)
    points: Tensor  # (T, 3): the real rows, cloud after cloud
    real_indices: Tensor  # (T,): where those lie among the B * M padded rows
    parents: Tensor  # for each real row of what was subsampled, its cell's row in `points`

    @staticmethod
    def of(source: "Tensor | Grid", cell: float) -> "Grid":
        """Subsample a batch `(B, N, 3)`, or a finer grid."""
        finer = (source.padded, source.lengths) if isinstance(source, Grid) else (source, None)
        padded, counts, rows, total = subsample_and_count(finer[0], cell, finer[1])
        parents = (rows + (counts.cumsum(0) - counts)[:, None]).flatten()
        if isinstance(source, Grid):
            parents = parents[source.real_indices]
        # Unlike indexing by a mask, sorting needs no synchronization with a GPU.
        is_real = ops.real_rows(counts, padded.shape[1]).flatten()
        real_indices = is_real.byte().argsort(descending=True, stable=True)[:total]
        return Grid(padded, counts, padded.flatten(0, 1)[real_indices], real_indices, parents)

    def around(self, centres: "Grid", radius: float, k: int) -> Graph:
        """Edges from this grid's points to the `centres` within `radius` of them."""
        indices, mask = ops.ball_query(
            centres.padded, self.padded, radius, k, self.lengths, centres.lengths
        )
        return Graph.of(indices, self.lengths, mask, centres.real_indices)


def _mean_by(rows: Tensor, groups: Tensor, count: int) -> Tensor:
    terms = nn.functional.pad(rows, (0, 1), value=1)  # the last column counts the rows
    terms = terms.to(torch.promote_types(rows.dtype, torch.float32))
    sums = terms.new_zeros(count, terms.shape[1]).index_add(0, groups, terms)
    return sums[:, :-1] / sums[:, -1:]


class KPConvEncoder(nn.Module):
    """`(B, N, channels)` -> a `Grid` and its features `(T, width)` for each of `widths`.

    The first grid's cells have the side `cell`, and each further one's twice the last. A level has
    one convolution that leads into it, and `blocks` more. The last `deformable` levels deform
    their kernels. The input features are a constant 1, the coordinates that `positions` names
    (such as "z"), and any further channels. A neighbourhood keeps its nearest `k` points.
    """

    def __init__(
        self,
        cell: float = 0.02,
        widths: Sequence[int] = (64, 128, 256, 512, 1024),
        blocks: int | Sequence[int] = 1,
        k: int = 40,
        deformable: int = 0,
        positions: str = "",
        channels: int = 3,
    ) -> None:
        super().__init__()
        self.widths, self.k, self.channels = tuple(widths), k, channels
        self.columns = [*("xyz".index(axis) for axis in positions), *range(3, channels)]
        self.cells = [cell * 2**level for level in range(len(widths))]
        self.first = KPConv(1 + len(self.columns), widths[0], RADIUS * cell)
        self.norm = NormReLU(widths[0], SLOPE)
        self.down = nn.ModuleList(
            KPConvBlock(*pair, RADIUS * side)
            for pair, side in zip(pairwise(widths), self.cells, strict=False)
        )
        counts = [blocks] * len(widths) if isinstance(blocks, int) else blocks
        self.within: Any = nn.ModuleList()
        for level, (width, side, count) in enumerate(zip(widths, self.cells, counts, strict=True)):
            deforms = level >= len(widths) - deformable
            self.within.append(
                nn.ModuleList(
                    KPConvBlock(width, width, RADIUS * side, deforms) for _ in range(count)
                )
            )

    @validate_once
    def forward(self, points: Tensor) -> list[tuple[Grid, Tensor]]:
        require_clouds(points, self.channels)
        levels: list[tuple[Grid, Tensor]] = []
        for level, cell in enumerate(self.cells):
            finer = levels[-1][0] if levels else None
            grid = Grid.of(finer or points[..., :3], cell)
            if finer is None or len(self.within[level]):
                graph = grid.around(grid, RADIUS * cell, self.k)
            if finer is None:
                given = nn.functional.pad(points.flatten(0, 1)[:, self.columns], (1, 0), value=1)
                x = _mean_by(given, grid.parents, len(grid.points))
                x = self.norm(self.first(grid.points, grid.points, x, graph))
            else:
                strided = finer.around(grid, RADIUS * cell / 2, self.k)
                x = self.down[level - 1](grid.points, finer.points, x, strided)
            for block in self.within[level]:
                x = block(grid.points, grid.points, x, graph)
            levels.append((grid, x))
        return levels


class KPConvClassifier(nn.Module):
    """`(B, N, 3)` -> `(B, num_classes)` logits, from the mean of the coarsest level's features.

    Further options go to `KPConvEncoder`.
    """

    def __init__(
        self, num_classes: int, head: Sequence[int] = (1024,), dropout: float = 0.5, **encoder: Any
    ) -> None:
        super().__init__()
        self.encoder = KPConvEncoder(**encoder)
        self.classify = Head(self.encoder.widths[-1], *head, num_classes, dropout=dropout)

    def forward(self, points: Tensor) -> Tensor:
        grid, x = self.encoder(points)[-1]
        clouds = grid.real_indices // grid.padded.shape[1]
        return self.classify(_mean_by(x, clouds, len(points)))


class KPConvSegmenter(nn.Module):
    """`(B, N, channels)` -> `(B, N, num_parts)` logits. Further options go to `KPConvEncoder`.

    On the way up each point takes the features of the coarser cell that it lies in, joined to its
    own. With `num_categories`, it also takes each shape's category `(B,)`.
    """

    def __init__(
        self, num_parts: int, num_categories: int = 0, head: Sequence[int] = (64,), **encoder: Any
    ) -> None:
        super().__init__()
        self.encoder = KPConvEncoder(**encoder)
        widths = self.encoder.widths
        self.up = nn.ModuleList(SharedMLP(a + b, a, slope=SLOPE) for a, b in pairwise(widths))
        self.label = SegmentationHead(widths[0], 0, num_categories, head, num_parts)

    def forward(self, points: Tensor, categories: Tensor | None = None) -> Tensor:
        levels = self.encoder(points)
        grid, x = levels.pop()
        for mlp, (finer, own) in zip(reversed(self.up), reversed(levels), strict=True):
            grid, x = finer, mlp(torch.cat([x.index_select(0, grid.parents), own], 1))
        return self.label(
            x.index_select(0, grid.parents).unflatten(0, points.shape[:2]), None, categories
        )

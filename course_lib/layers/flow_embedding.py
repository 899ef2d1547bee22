"""The flow embedding layer of FlowNet3D (Liu, Qi and Guibas, 2019), where two frames meet."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from .. import ops
from .edge_mlp import EdgeMLP
from .graph import Graph
from .linear import Linear, linear
from .precision import disable_autocast

# What the MLP is told of a point's features f and a candidate's g, both (..., C).
COMPARISONS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "euclidean": lambda f, g: torch.linalg.vector_norm(f - g, dim=-1, keepdim=True),
    "cosine": lambda f, g: 1 - nn.functional.cosine_similarity(f, g, dim=-1)[..., None],
    "product": lambda f, g: f * g,
    "learned": lambda f, g: torch.cat([f, g], -1),
    "none": lambda f, g: f[..., :0],
}


class FlowEmbedding(nn.Module):
    """For each point x_i of one frame, over the points y_j of the next within `radius` of it:

        out_i = max over j of mlp([y_j - x_i, compare(f_i, g_j)])

    `points` `(B, N, 3)` with `features` `(B, N, inputs)`, and `next_points` `(B, M, 3)` with
    `next_features` -> `(B, N, last)`. A ball keeps its nearest `k`, and an empty one gives zeros.
    `compare` names one of `COMPARISONS`.
    """

    def __init__(
        self, inputs: int, radius: float, k: int, widths: Sequence[int], compare: str = "learned"
    ) -> None:
        super().__init__()
        if compare not in COMPARISONS:
            raise ValueError(f"compare must be one of {list(COMPARISONS)}, not {compare!r}.")
        self.radius, self.k, self.compare = radius, k, compare
        told = COMPARISONS[compare](*torch.ones(2, 1, inputs)).shape[-1]
        self.first = Linear(3 + told, widths[0], bias=False)
        # Only the offset tells of motion. Started as 3 columns among many, it drowns in the rest.
        nn.init.normal_(self.first.weight[:, :3])
        self.rest = EdgeMLP(*widths)

    def _candidates(self, points: Tensor, next_points: Tensor) -> Graph:
        indices, mask = ops.ball_query(points, next_points, self.radius, self.k)
        return Graph.of(indices, next_points.shape[1], mask)

    def plain(
        self, points: Tensor, features: Tensor, next_points: Tensor, next_features: Tensor
    ) -> Tensor:
        graph = self._candidates(points, next_points)
        i, j = graph.targets, graph.sources
        x, f = (own.flatten(0, 1).index_select(0, i) for own in (points, features))
        y, g = (other.flatten(0, 1).index_select(0, j) for other in (next_points, next_features))
        edges = torch.cat([y - x, COMPARISONS[self.compare](f, g)], -1)
        return self.rest.on_edges(self.first(edges), graph).view(*points.shape[:2], -1)

    def forward(
        self, points: Tensor, features: Tensor, next_points: Tensor, next_features: Tensor
    ) -> Tensor:
        if self.compare != "learned":
            return self.plain(points, features, next_points, next_features)
        graph = self._candidates(points, next_points)
        # Joining is the one comparison whose first layer is a sum of a map of each end.
        of_offset, of_f, of_g = self.first.weight.tensor_split([3, 3 + features.shape[-1]], 1)
        origin = points[:, :1].detach()
        with disable_autocast(points):
            ends = [
                linear(torch.cat([offsets, x], -1), torch.cat([of_offset, weight], 1))
                for offsets, x, weight in (
                    (next_points - origin, next_features, of_g),
                    (origin - points, features, of_f),
                )
            ]
        return self.rest(*(end.flatten(0, 1) for end in ends), graph).view(*points.shape[:2], -1)

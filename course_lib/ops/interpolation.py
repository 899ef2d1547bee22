"""Carrying features from one set of points to another."""

import torch
from torch import Tensor, nn

from .gathering import gather
from .neighbours import knn


def interpolate(queries: Tensor, points: Tensor, features: Tensor, k: int = 3) -> Tensor:
    """The `features` `(B, N, C)` of `points` `(B, N, 3)` at `queries` `(B, M, 3)`: `(B, M, C)`.

    Each query gets the mean over its `k` nearest points (all of them, if there are fewer),
    weighted by 1 / distance². On a point it gets that point's features. Differentiable in
    `features` only.
    """
    if features.ndim != 3 or features.shape[:2] != points.shape[:2]:
        raise ValueError(
            f"features {tuple(features.shape)} need a row for each of points {tuple(points.shape)}."
        )
    distances, rows = knn(queries.detach(), points.detach(), min(k, points.shape[1]))
    weights = (distances[..., :1] / distances).square().nan_to_num(1)  # relative, so never infinite
    weights = (weights / weights.sum(-1, keepdim=True)).to(features.dtype)
    if not features.is_cpu:  # there, the gradient of embedding_bag synchronizes with the host
        return (gather(features, rows) * weights[..., None]).sum(2, dtype=features.dtype)
    rows = rows + points.shape[1] * torch.arange(len(rows))[:, None, None]
    mixed = nn.functional.embedding_bag(
        rows.flatten(0, 1),
        features.flatten(0, 1),
        per_sample_weights=weights.flatten(0, 1),
        mode="sum",
    )
    return mixed.view(*queries.shape[:2], -1)

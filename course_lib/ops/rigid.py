"""The rigid motion that best carries one cloud on to another."""

import math

import torch
from torch import Tensor

from ._inputs import get_float64_device, positive_integer
from .gathering import gather
from .neighbours import knn


def rigid_fit(points: Tensor, targets: Tensor, weights: Tensor | None = None) -> Tensor:
    """`points` `(B, N, 3)`, turned and shifted to lie nearest `targets`, row for row (Kabsch).

    It minimises the sum of squared distances, each times its entry of `weights` `(B, N)`, and
    never mirrors. A cloud whose weights are all zero stays where it is.
    """
    if points.ndim != 3 or points.shape[2] != 3 or points.shape != targets.shape:
        raise ValueError(
            "points and targets must both be shaped (B, N, 3), "
            f"not {tuple(points.shape)} and {tuple(targets.shape)}."
        )
    device = get_float64_device(points)
    x, y = points.to(device).double(), targets.to(device).double()
    shares = torch.ones_like(x[..., :1]) if weights is None else weights[..., None].to(device)
    shares = shares.double()
    total = shares.sum(1, keepdim=True)
    shares = shares / total.where(total > 0, 1)
    x, centre = x - shares.mT @ x, shares.mT @ y
    u, _, vh = torch.linalg.svd((shares * x).mT @ (y - centre))
    u = torch.cat([u[..., :2], u[..., 2:] * torch.linalg.det(u @ vh)[:, None, None]], -1)
    moved = (x @ (u @ vh) + centre).to(points.dtype).to(points.device)
    return moved.where((total > 0).to(points.device), points)


@torch.no_grad()
def icp(points: Tensor, targets: Tensor, reach: float = math.inf, rounds: int = 300) -> Tensor:
    """`points` `(B, N, 3)`, moved rigidly on to `targets` `(B, M, 3)` by iterative closest point.

    Each round matches every point to its nearest target, ignores matches longer than `reach`, and
    fits a motion to the rest. A cloud is finished when its matches repeat, as nothing can change
    after that, or else after `rounds`. The result is a local best, near the starting position.
    """
    moved, active = points.clone(), torch.arange(len(points), device=points.device)
    previous = torch.full(points.shape[:2], -2, device=points.device)
    for _ in range(positive_integer(rounds, "rounds")):
        distances, rows = (found[..., 0] for found in knn(moved[active], targets[active], 1))
        kept = distances <= reach
        moved[active] = rigid_fit(points[active], gather(targets[active], rows), kept)
        matches = rows.where(kept, -1)
        changed = (matches != previous).any(1)
        active, previous = active[changed], matches[changed]
        if not len(active):
            break
    return moved

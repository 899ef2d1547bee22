"""Two ways from a picture to a shape that reconstruct nothing, for a generator to beat."""

import math

import torch
from torch import Tensor, nn

from .. import ops
from ..data import Samples
from ..data.pictures import mirrored
from ..notebook import interruptible


def thumbnails(pictures: Tensor, shrink: int = 2) -> Tensor:
    """`(B, 2, H, W)` -> `(B, D)`: smaller and so blurred, which forgives a leg one pixel off."""
    parts = (nn.functional.avg_pool2d(part / 255, shrink) for part in pictures.split(1024))
    return torch.cat(list(parts)).flatten(1)


def nearest_rows(queries: Tensor, known: Tensor) -> Tensor:
    """`(Q, D)` and `(K, D)` -> `(Q,)`: the row of `known` that is nearest to each query."""
    return torch.cat([torch.cdist(part, known).argmin(1) for part in queries.split(256)])


def nearest_image(train: Samples, pictures: Tensor, shrink: int = 2) -> Tensor:
    """For each picture, the points of the most similar training picture or mirror image of one."""
    if not len(train):
        raise ValueError("There are no training pictures to search.")
    known = torch.cat([thumbnails(p, shrink) for p in (train.pictures, train.pictures.flip(-1))])
    rows = nearest_rows(thumbnails(pictures, shrink), known)
    found = train[rows % len(train)]
    return found.points.where(rows[:, None, None] < len(train), mirrored(found).points)


def class_mean(train: Samples, test: Samples, steps: int = 300, seed: int = 0) -> Tensor:
    """For each test sample, the cloud with the least mean Chamfer distance to its class.

    This baseline never looks at a picture. Instead it is told what a network must work out: the
    true class, heading, centroid and size.
    """
    classes, index = test.labels.unique(return_inverse=True)
    members = [_standard(train[train.labels == label])[0] for label in classes]
    if missing := [int(c) for c, own in zip(classes, members, strict=True) if not len(own)]:
        raise ValueError(f"The classes {missing} have no training shapes, and so no mean.")
    generator, batch = torch.Generator().manual_seed(seed), 4

    def draw(count: int) -> Tensor:
        return torch.cat([m[torch.randint(len(m), (count,), generator=generator)] for m in members])

    # Start each mean from a few points of each of many shapes.
    pooled = draw(64).view(len(classes), -1, 3)
    rows = torch.randperm(pooled.shape[1], generator=generator)[: train.points.shape[1]]
    means = pooled[:, rows].requires_grad_()
    optimiser = torch.optim.Adam([means], 0.03)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    with torch.enable_grad():
        for _ in interruptible(range(steps)):
            optimiser.zero_grad()
            ops.chamfer_distance(means.repeat_interleave(batch, 0), draw(batch)).sum().backward()
            optimiser.step()
            decay.step()
    _, matrices, centroids = _standard(test)
    return means.detach()[index] @ matrices + centroids


def _standard(samples: Samples) -> tuple[Tensor, Tensor, Tensor]:
    """Clouds centred, of one size and facing +x, and the matrices and shifts that undo that."""
    centroids = samples.points.mean(1, keepdim=True)
    centred = samples.points - centroids
    sizes = centred.square().sum(2, keepdim=True).mean(1, keepdim=True).sqrt()
    bearings = samples.angles[:, 0] * math.pi / 180
    cos, sin, zero = bearings.cos(), bearings.sin(), 0 * bearings
    turns = torch.stack([cos, -sin, zero, sin, cos, zero, zero, zero, zero + 1], 1).view(-1, 3, 3)
    return centred @ turns.mT / sizes, turns * sizes, centroids

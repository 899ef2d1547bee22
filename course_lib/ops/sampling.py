"""Farthest point sampling."""

from itertools import pairwise

import torch
from torch import Tensor

from ._inputs import coordinate_order, positive_integer, prepare, real_rows, require_points
from .gathering import gather
from .kernels import farthest, gpu


def farthest_point_sample(points: Tensor, count: int, lengths: Tensor | None = None) -> Tensor:
    """Pick `count` well-spread points of each cloud `(B, N, C)`; return their rows `(B, count)`.

    The first pick is the point farthest from the centroid; each later one is the point farthest
    from all picks so far. Rows are distinct even where points coincide. Ties go to the smallest x,
    then y, then z, so the points picked do not depend on the order of the rows.

    `lengths` `(B,)` gives the number of real rows in padded clouds.
    """
    points, lengths = prepare(points, lengths, "points")
    count = positive_integer(count, "count")
    require_points(count, points, lengths, "samples")
    centroid = _centroid(points, lengths)
    if points.device.type != "cpu":
        return _sample_on_device(points, lengths, centroid, count)
    picks = farthest.sample(points.numpy(), lengths.numpy(), centroid.numpy(), count)
    return torch.from_numpy(picks)


def _centroid(points: Tensor, lengths: Tensor) -> Tensor:
    """`(B, C)`, summed as integers: a float sum would round differently for each row order."""
    columns = points.mT.contiguous()  # (B, C, N)
    low = columns.amin(2, keepdim=True)
    offsets = columns - low
    _, exponent = torch.frexp(offsets.amax((1, 2), keepdim=True).clamp_min(1e-20))
    unit = torch.exp2(exponent.to(points.dtype) - 32)
    totals = (offsets / unit * real_rows(lengths, points.shape[1])[:, None]).long().sum(2)
    return low[..., 0] + (totals // lengths[:, None]).to(points.dtype) * unit[..., 0]


def _sample_on_device(points: Tensor, lengths: Tensor, centroid: Tensor, count: int) -> Tensor:
    order = coordinate_order(points, lengths)  # argmax takes the first of equals: the tie rule
    points = gather(points, order)
    real = real_rows(lengths, points.shape[1])
    picks = order.new_empty(len(points), count)
    picks[:, 0] = (points - centroid[:, None]).square().sum(-1).where(real, -1).argmax(1)
    distances = points.new_full(real.shape, torch.inf).where(real, -1)
    continue_sampling = _continue_sampling
    if gpu.is_supported(points):
        from .kernels.gpu.sampling import continue_sampling
    continue_sampling(points, distances, picks)
    return order.gather(1, picks)


def _continue_sampling(points: Tensor, distances: Tensor, picks: Tensor) -> None:
    """The torch form of `kernels.gpu.sampling.continue_sampling`."""
    clouds = torch.arange(len(points), device=points.device)
    for previous, pick in pairwise(picks.unbind(1)):
        distances = distances.minimum((points - points[clouds, previous][:, None]).square().sum(-1))
        pick.copy_(distances.scatter_(1, previous[:, None], -1).argmax(1))

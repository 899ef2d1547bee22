"""Nearest neighbours and ball query, in space or among features."""

import math

import torch
from torch import Tensor

from ._inputs import coordinate_order, positive_integer, prepare, real_rows, require_points
from .gathering import gather
from .kernels import gpu, nearest

_TABLE_ENTRIES = 1 << 24  # distances held at once on a device
_KERNEL_NEIGHBOURS = 2048  # the CPU kernel ranks by counting, which is quadratic in k


def knn(
    queries: Tensor,
    points: Tensor,
    k: int,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` of `points` `(B, N, C)` nearest to each of `queries` `(B, M, C)`.

    Returns Euclidean distances (not squared) and rows of `points`, both `(B, M, k)`, nearest
    first. A query that is one of the points is its own first neighbour. Ties go to the smallest
    first coordinate, then second, and so on. Distances are differentiable, with gradient 0 at 0.

    `lengths` and `query_lengths` `(B,)` give the real rows of padded clouds. A padding query
    gets distance 0 and valid rows.
    """
    asked, cloud, lengths, real = _prepare_pair(queries, points, lengths, query_lengths)
    k = positive_integer(k, "k")
    require_points(k, cloud, lengths, "neighbours")
    distances, indices = _search(asked, cloud, lengths, k, math.inf)
    if torch.is_grad_enabled() and (queries.requires_grad or points.requires_grad):
        origins = queries if real is None else queries.where(real, 0)
        distances = torch.linalg.vector_norm(gather(points, indices) - origins[:, :, None], dim=-1)
    if not (queries.is_floating_point() or points.is_floating_point()):
        distances = distances.float()
    return distances if real is None else distances.where(real, 0), indices


def ball_query(
    queries: Tensor,
    points: Tensor,
    radius: float,
    k: int,
    lengths: Tensor | None = None,
    query_lengths: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The nearest `k` of `points` `(B, N, C)` within `radius` of each of `queries` `(B, M, C)`.

    Returns rows of `points` and a mask, both `(B, M, k)`, nearest first. A point exactly on the
    radius is inside. Slots that the ball cannot fill have a false mask and repeat the nearest
    point, so every index is safe to gather, even for an empty ball. `k` is an upper limit, and
    may exceed N. Ties and lengths are as in `knn`; a padding query's mask is false.
    """
    asked, cloud, lengths, real = _prepare_pair(queries, points, lengths, query_lengths)
    if not radius > 0:
        raise ValueError(f"radius must be positive, not {radius!r}.")
    distances, indices = _search(asked, cloud, lengths, positive_integer(k, "k"), float(radius))
    mask = distances < math.inf
    return indices, mask if real is None else mask & real


def _prepare_pair(
    queries: Tensor, points: Tensor, lengths: Tensor | None, query_lengths: Tensor | None
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:
    """Queries and points in one precision, the points' lengths, and which queries are real."""
    is_same = queries is points and query_lengths is lengths
    points, lengths = prepare(points, lengths, "points")
    queries, counts = (points, lengths) if is_same else prepare(queries, query_lengths, "queries")
    if queries.shape[::2] != points.shape[::2]:
        raise ValueError(
            "queries (B, M, C) and points (B, N, C) must agree in B and C, "
            f"but are {tuple(queries.shape)} and {tuple(points.shape)}."
        )
    if queries.device != points.device:
        raise ValueError(f"queries are on {queries.device} but points are on {points.device}.")
    dtype = torch.promote_types(queries.dtype, points.dtype)
    real = None if query_lengths is None else real_rows(counts, queries.shape[1])[..., None]
    return queries.to(dtype), points.to(dtype), lengths, real


def _search(
    queries: Tensor, points: Tensor, lengths: Tensor, k: int, radius: float
) -> tuple[Tensor, Tensor]:
    """Distances and rows. A slot with no point in reach has infinity and the nearest row."""
    if gpu.is_supported(points):
        from .kernels.gpu import neighbors

        if k <= neighbors.MAX_NEIGHBORS:
            return neighbors.find_neighbors(queries, points, lengths, k, radius)
    if points.device.type != "cpu" or (k > _KERNEL_NEIGHBOURS and radius == math.inf):
        return _search_on_device(queries, points, lengths, k, radius)
    distances, rows = nearest.search(queries.numpy(), points.numpy(), lengths.numpy(), k, radius)
    return torch.from_numpy(distances), torch.from_numpy(rows)


def _search_on_device(
    queries: Tensor, points: Tensor, lengths: Tensor, k: int, radius: float
) -> tuple[Tensor, Tensor]:
    clouds, size, _ = points.shape
    order = coordinate_order(points, lengths)  # from here on, the earlier row wins a tie
    points = gather(points, order)
    padding = ~real_rows(lengths, size)[:, None]
    chunks = queries.split(max(1, _TABLE_ENTRIES // (clouds * size)), dim=1)
    with torch.autocast(points.device.type, enabled=False):
        found = [
            _smallest(_squared_table(chunk, points).masked_fill_(padding, math.inf), min(k, size))
            for chunk in chunks
        ]
    gaps, rows = (torch.cat(parts, 1) for parts in zip(*found, strict=True))
    gaps = torch.nn.functional.pad(gaps, (0, k - gaps.shape[2]), value=math.inf)
    rows = torch.nn.functional.pad(rows, (0, k - rows.shape[2]))
    inside = (gaps <= radius * radius) & (gaps < math.inf)
    rows = order.gather(1, rows.where(inside, rows[..., :1]).flatten(1)).view_as(rows)
    return gaps.sqrt().where(inside, math.inf), rows


def _squared_table(queries: Tensor, points: Tensor) -> Tensor:
    """`(B, M, N)` squared distances, free of the cancellation in |a|² - 2ab + |b|²."""
    table = queries.new_zeros(*queries.shape[:2], points.shape[1])
    for asked, stored in zip(queries.unbind(-1), points.unbind(-1), strict=True):
        gap = asked[:, :, None] - stored[:, None]
        table.addcmul_(gap, gap)
    return table


def _smallest(table: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Like `topk`, but the earlier column wins a tie, which `topk` does not promise."""
    size = table.shape[-1]
    cut = table.topk(k, largest=False).values[..., -1:]
    column = torch.arange(size, device=table.device, dtype=torch.int32)
    priority = torch.where(table < cut, column - size, column.where(table == cut, size))
    columns = priority.topk(k, largest=False).indices
    values, places = table.gather(-1, columns).sort(dim=-1, stable=True)
    return values, columns.gather(-1, places)

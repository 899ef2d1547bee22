"""Grid subsampling."""

import torch
from torch import Tensor

from ._inputs import get_float64_device, prepare, real_rows
from .kernels import gpu


def grid_subsample(
    points: Tensor, cell: float, lengths: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Replace the points `(B, N, 3)` in each occupied cell of a grid by their mean.

    Cells are cubes of side `cell`, with a corner at the origin; a point lies in the cell
    `floor(point / cell)`. Returns the means `(B, M, 3)`, ordered by cell and padded with zeros,
    their lengths `(B,)`, and for each point the row `(B, N)` of its cell's mean (0 for padding).
    """
    return subsample_and_count(points, cell, lengths)[:3]


def subsample_and_count(
    points: Tensor, cell: float, lengths: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor, int]:
    """Return the results of `grid_subsample`, and the number of occupied cells in the batch."""
    points, lengths = prepare(points, lengths, "points")
    if not 0 < cell < torch.inf:
        raise ValueError(f"cell must be a positive number, not {cell!r}.")
    device, float64_device = points.device, get_float64_device(points)
    points, lengths = points.to(float64_device), lengths.to(float64_device)
    # By a tensor: CUDA would multiply by the inverse of a number, which rounds differently.
    cells = (points / points.new_full((), cell)).floor_()
    sum_by_cell = _sum_by_cell
    if gpu.is_supported(points):
        from .kernels.gpu.grid import sum_by_cell
    sums, counts, rows = sum_by_cell(points, cells, lengths)
    cell_counts = counts.tolist()  # the one synchronization: it decides the output's shape
    if 0 in cell_counts:
        sides = (cells.amax(1) - cells.amin(1)).amax(0) + 1
        raise ValueError(f"Cells of side {cell} are too small: {sides.tolist()} span the cloud.")
    sums = sums[:, : max(cell_counts)]
    means = (sums[..., :-1] / sums[..., -1:].clamp_min(1)).to(points.dtype)
    return means.to(device), counts.to(device), rows.to(device), sum(cell_counts)


def _sum_by_cell(points: Tensor, cells: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The torch form of `kernels.gpu.grid.sum_by_cell`."""
    cloud_count, point_count, channel_count = points.shape
    cells = cells.double() - cells.amin(1, keepdim=True)
    sides = cells.amax((0, 1)) + 1
    if cloud_count * sides.prod() >= 2**62:
        return points, torch.zeros_like(lengths), lengths
    keys = torch.arange(cloud_count, device=points.device)[:, None].expand(-1, point_count)
    for column, side in zip(cells.unbind(-1), sides.long(), strict=True):
        keys = keys * side + column.long()
    occupied, rows = keys.unique(return_inverse=True)  # padding repeats a real point's cell
    counts = torch.bincount(occupied // sides.long().prod(), minlength=cloud_count)
    rows = rows - (counts.cumsum(0) - counts)[:, None]
    is_real = real_rows(lengths, point_count)
    # In float64, so that the order of the rows does not show in the rounding.
    terms = torch.nn.functional.pad(points.double(), (0, 1), value=1) * is_real[..., None]
    sums = terms.new_zeros(cloud_count, int(counts.max()), channel_count + 1)
    return sums.scatter_add_(1, rows[..., None].expand_as(terms), terms), counts, rows * is_real

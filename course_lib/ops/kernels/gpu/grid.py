"""Grid subsampling: one program a cloud, before and after torch sorts the cell keys."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launching import launch_kernel

_BLOCK = 1024


def sum_by_cell(points: Tensor, cells: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Group `points` `(B, N, C)` by their integer-valued `cells`, in lexicographic order.

    Returns float64 sums `(B, N, C + 1)`, whose last channel counts the points; the number of
    occupied cells `(B,)`, which is 0 if the keys overflow; and each point's cell index `(B, N)`.
    """
    cloud_count, point_count, channel_count = points.shape
    keys = points.new_empty(cloud_count, point_count, dtype=torch.long)
    launch_kernel(
        _compute_cell_keys, (cloud_count,), cells, keys, point_count, channel_count, _BLOCK
    )
    keys, order = keys.sort(1)
    sums = points.new_zeros(cloud_count, point_count, channel_count + 1, dtype=torch.float64)
    counts, indices = torch.empty_like(lengths), torch.empty_like(keys)
    launch_kernel(
        _accumulate_cells,
        (cloud_count,),
        points,
        lengths,
        keys,
        order,
        sums,
        counts,
        indices,
        point_count,
        channel_count,
        _BLOCK,
    )
    return sums, counts, indices


@triton.jit(do_not_specialize=["point_count"])
def _compute_cell_keys(
    cells: tl.tensor, keys: tl.tensor, point_count: int, CHANNELS: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    cloud = tl.program_id(0).to(tl.int64)
    cells += cloud * point_count * CHANNELS
    keys += cloud * point_count
    volume = tl.full([], 1, tl.float64)
    for axis in tl.static_range(CHANNELS):
        first = tl.load(cells + axis).to(tl.float64)
        low, high = first, first
        for start in range(0, point_count, BLOCK):
            rows = start + tl.arange(0, BLOCK)
            cell = tl.load(cells + rows * CHANNELS + axis, rows < point_count, 0).to(tl.float64)
            cell = tl.where(rows < point_count, cell, first)
            low, high = tl.minimum(low, tl.min(cell, 0)), tl.maximum(high, tl.max(cell, 0))
        side = high - low + 1
        volume *= side
        for start in range(0, point_count, BLOCK):
            rows = start + tl.arange(0, BLOCK)
            cell = tl.load(cells + rows * CHANNELS + axis, rows < point_count, 0).to(tl.float64)
            key = (cell - low).to(tl.int64)
            if axis > 0:
                key += tl.load(keys + rows, rows < point_count, 0) * side.to(tl.int64)
            tl.store(keys + rows, tl.where(volume < 2.0**62, key, -1), rows < point_count)
        tl.debug_barrier()


@triton.jit(do_not_specialize=["point_count"])
def _accumulate_cells(
    points: tl.tensor,
    lengths: tl.tensor,
    sorted_keys: tl.tensor,
    order: tl.tensor,
    sums: tl.tensor,
    counts: tl.tensor,
    indices: tl.tensor,
    point_count: int,
    CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    cloud = tl.program_id(0).to(tl.int64)
    offset, length = cloud * point_count, tl.load(lengths + cloud)
    cell_count = 0
    for start in range(0, point_count, BLOCK):
        ranks = start + tl.arange(0, BLOCK)
        valid = ranks < point_count
        key = tl.load(sorted_keys + offset + ranks, valid, -1)
        previous_key = tl.load(sorted_keys + offset + ranks - 1, valid & (ranks > 0), -1)
        is_first = (key != previous_key).to(tl.int32)  # never true for overflowed keys, all -1
        index = cell_count + tl.cumsum(is_first, 0) - 1
        cell_count += tl.sum(is_first, 0)
        row = tl.load(order + offset + ranks, valid, 0)
        is_real = valid & (row < length) & (index >= 0)
        tl.store(indices + offset + row, tl.where(is_real, index, 0), valid)
        target = sums + (offset + index) * (CHANNELS + 1)
        for axis in tl.static_range(CHANNELS):
            coordinate = tl.load(points + (offset + row) * CHANNELS + axis, is_real, 0)
            tl.atomic_add(target + axis, coordinate.to(tl.float64), is_real, sem="relaxed")
        tl.atomic_add(target + CHANNELS, tl.full([BLOCK], 1, tl.float64), is_real, sem="relaxed")
    tl.store(counts + cloud, cell_count)

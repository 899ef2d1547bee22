"""Exhaustive neighbour search, for k nearest neighbours, ball queries and the Chamfer distance.

One warp holds the distances from one query to up to `_BLOCK` points in registers, and removes the
minimum k times. A larger cloud is searched block by block, and the same kernel then selects among
the blocks' results.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launching import launch_kernel

MAX_NEIGHBORS = 256  # well below _BLOCK, so that each merge has fewer candidates than the last
_BLOCK = 1024
_MAX_INLINE_CHANNELS = 4  # with more, a table of distances reuses each load for many queries
_MAX_TEMPORARY_ENTRIES = 1 << 26


def find_neighbors(
    queries: Tensor, points: Tensor, lengths: Tensor, k: int, radius: float
) -> tuple[Tensor, Tensor]:
    """Return distances and indices `(B, M, k)`; an unfilled slot has infinity and the nearest."""
    cloud_count, point_count, channel_count = points.shape
    uses_table = channel_count > _MAX_INLINE_CHANNELS
    entries = cloud_count * (point_count if uses_table else triton.cdiv(point_count, _BLOCK) * k)
    results = []
    for chunk in queries.split(max(1, _MAX_TEMPORARY_ENTRIES // entries), dim=1):
        chunk = chunk.contiguous()
        table = _compute_distance_table(chunk, points) if uses_table else None
        table, indices = _select_by_block(chunk, points, lengths, table, None, k, radius)
        while table.shape[2] > k:
            table, indices = _select_by_block(chunk, points, lengths, table, indices, k, radius)
        results.append((table.sqrt_(), indices))
    if len(results) == 1:
        return results[0]
    distances, indices = (torch.cat(parts, 1) for parts in zip(*results, strict=True))
    return distances, indices


def _compute_distance_table(queries: Tensor, points: Tensor) -> Tensor:
    """Return `(B, M, N)` squared distances, without the cancellation of |a|² - 2ab + |b|²."""
    (cloud_count, query_count, channel_count), point_count = queries.shape, points.shape[1]
    table = queries.new_empty(cloud_count, query_count, point_count)
    tile_count = triton.cdiv(query_count, 64) * triton.cdiv(point_count, 128)
    launch_kernel(
        _fill_distance_table,
        (cloud_count * tile_count,),
        queries.mT.contiguous(),
        points.mT.contiguous(),
        table,
        query_count,
        point_count,
        channel_count,
        QUERY_BLOCK=64,
        POINT_BLOCK=128,
    )
    return table


def _select_by_block(
    queries: Tensor,
    points: Tensor,
    lengths: Tensor,
    table: Tensor | None,
    candidates: Tensor | None,
    k: int,
    radius: float,
) -> tuple[Tensor, Tensor]:
    """Return the `k` best squared distances and indices of each block: `(B, M, block_count * k)`.

    `table` holds the squared distances if they are known, and `candidates` their indices if its
    columns are not the points themselves.
    """
    (cloud_count, query_count, channel_count), point_count = queries.shape, points.shape[1]
    column_count = point_count if table is None else table.shape[2]
    block = 256 if column_count <= 256 else _BLOCK
    block_count = triton.cdiv(column_count, block)
    distances = queries.new_empty(cloud_count, query_count, block_count * k)
    indices = torch.empty_like(distances, dtype=torch.long)
    launch_kernel(
        _select_nearest,
        (cloud_count * query_count * block_count,),
        queries,
        points,
        lengths,
        table,
        candidates,
        distances,
        indices,
        radius * radius,
        query_count,
        point_count,
        column_count,
        channel_count,
        k,
        INLINE_CHANNELS=channel_count if table is None else 0,
        BLOCK=block,
        MAX_K=MAX_NEIGHBORS,
        num_warps=1,
    )
    return distances, indices


@triton.jit(do_not_specialize=["channel_count"])
def _fill_distance_table(
    query_columns: tl.tensor,
    point_columns: tl.tensor,
    table: tl.tensor,
    query_count: int,
    point_count: int,
    channel_count: int,
    QUERY_BLOCK: tl.constexpr,
    POINT_BLOCK: tl.constexpr,
) -> None:
    tiles_across, tiles_down = tl.cdiv(point_count, POINT_BLOCK), tl.cdiv(query_count, QUERY_BLOCK)
    tile = tl.program_id(0)
    cloud = (tile // (tiles_across * tiles_down)).to(tl.int64)
    rows = (tile // tiles_across % tiles_down) * QUERY_BLOCK + tl.arange(0, QUERY_BLOCK)
    columns = (tile % tiles_across) * POINT_BLOCK + tl.arange(0, POINT_BLOCK)
    rows, columns = rows[:, None], columns[None, :]
    query_columns += cloud * channel_count * query_count
    point_columns += cloud * channel_count * point_count
    squared = tl.zeros([QUERY_BLOCK, POINT_BLOCK], table.dtype.element_ty)
    for _ in tl.range(0, channel_count, loop_unroll_factor=4):
        query = tl.load(query_columns + rows, rows < query_count, 0)
        difference = query - tl.load(point_columns + columns, columns < point_count, 0)
        squared += difference * difference
        query_columns += query_count
        point_columns += point_count
    valid = (rows < query_count) & (columns < point_count)
    tl.store(table + (cloud * query_count + rows) * point_count + columns, squared, valid)


@triton.jit(do_not_specialize=["query_count", "point_count", "column_count", "channel_count", "k"])
def _select_nearest(
    queries: tl.tensor,
    points: tl.tensor,
    lengths: tl.tensor,
    table: tl.tensor,
    candidates: tl.tensor,
    distances: tl.tensor,
    indices: tl.tensor,
    squared_radius: tl.float64,
    query_count: int,
    point_count: int,
    column_count: int,
    channel_count: int,
    k: int,
    INLINE_CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr,
    MAX_K: tl.constexpr,
) -> None:
    program, block_count = tl.program_id(0).to(tl.int64), tl.cdiv(column_count, BLOCK)
    query, start = program // block_count, (program % block_count).to(tl.int32) * BLOCK
    cloud = query // query_count
    points += cloud * point_count * channel_count
    distances += program * k
    indices += program * k
    dtype: tl.constexpr = distances.dtype.element_ty
    infinity: tl.constexpr = float("inf")
    limit = tl.full([], squared_radius, dtype)

    lanes = tl.arange(0, BLOCK)
    columns = start + lanes
    valid = columns < (tl.load(lengths + cloud) if candidates is None else column_count)
    if table is None:
        squared = tl.zeros([BLOCK], dtype)
        for axis in tl.static_range(INLINE_CHANNELS):
            difference = tl.load(points + columns * INLINE_CHANNELS + axis, valid, 0)
            difference -= tl.load(queries + query * INLINE_CHANNELS + axis)
            squared += difference * difference
    else:
        squared = tl.load(table + query * column_count + columns, valid, 0)
    squared = tl.where(valid & (squared < infinity), squared, infinity)  # NaN is never selected

    slot, nearest_index = 0, tl.zeros([], tl.int64)
    minimum = tl.min(squared, 0)
    # The first slot is filled even outside the radius: an empty ball repeats the nearest point.
    while (slot < k) & (minimum < infinity) & ((minimum <= limit) | (slot == 0)):
        tied = squared == minimum
        lane = tl.sum(tl.where(tied, lanes + BLOCK, 0), 0) - BLOCK  # >= BLOCK if several are tied
        if lane >= BLOCK:
            rows = columns.to(tl.int64)
            if candidates is not None:
                rows = tl.load(candidates + query * column_count + columns, tied, 0)
            for channel in range(channel_count):
                coordinate = tl.load(points + rows * channel_count + channel, tied, infinity)
                tied &= coordinate == tl.min(coordinate, 0)
            lane = tl.min(tl.where(tied, lanes, BLOCK), 0)
        index = (start + lane).to(tl.int64)
        if candidates is not None:
            index = tl.load(candidates + query * column_count + index)
        nearest_index = tl.where(slot == 0, index, nearest_index)
        # A merge still needs the distance of a nearest point that lies outside the radius.
        is_kept = (minimum <= limit) | (block_count > 1)
        tl.store(distances + slot, tl.where(is_kept, minimum, infinity))
        tl.store(indices + slot, index)
        squared = tl.where(lanes == lane, infinity, squared)
        minimum = tl.min(squared, 0)
        slot += 1
    slots = slot + tl.arange(0, MAX_K)
    tl.store(distances + slots, infinity, slots < k)
    tl.store(indices + slots, nearest_index, slots < k)

"""Farthest point sampling: one program makes all picks of one cloud."""

import triton
import triton.language as tl
from torch import Tensor

from .launching import launch_kernel


def continue_sampling(points: Tensor, distances: Tensor, picks: Tensor) -> None:
    """Fill `picks` `(B, count)` after its first column. The lowest index wins a tie.

    `distances` `(B, N)` holds infinity for real points and -1 for padding, and is overwritten.
    """
    cloud_count, point_count, channel_count = points.shape
    block = 1024 if point_count <= 1024 else 4096
    launch_kernel(
        _pick_farthest_points,
        (cloud_count,),
        points.mT.contiguous(),
        distances,
        picks,
        point_count,
        picks.shape[1],
        channel_count,
        block,
        num_warps=block // 256,
    )


@triton.jit(do_not_specialize=["point_count", "pick_count"])
def _pick_farthest_points(
    columns: tl.tensor,
    distances: tl.tensor,
    picks: tl.tensor,
    point_count: int,
    pick_count: int,
    CHANNELS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    cloud = tl.program_id(0).to(tl.int64)
    columns += cloud * CHANNELS * point_count
    distances += cloud * point_count
    picks += cloud * pick_count
    dtype: tl.constexpr = distances.dtype.element_ty
    pick = tl.load(picks).to(tl.int32)
    for step in range(1, pick_count):
        largest = tl.full([], -1, dtype)
        farthest = pick
        for start in range(0, point_count, BLOCK):
            indices = start + tl.arange(0, BLOCK)
            valid = indices < point_count
            squared = tl.zeros([BLOCK], dtype)
            for channel in tl.static_range(CHANNELS):
                column = columns + channel * point_count
                difference = tl.load(column + indices, valid, 0) - tl.load(column + pick)
                squared += difference * difference
            squared = tl.minimum(tl.load(distances + indices, valid, -1), squared)
            squared = tl.where(indices == pick, -1, squared)
            tl.store(distances + indices, squared, valid)
            value, lane = tl.max(squared, 0, return_indices=True)
            farthest = tl.where(value > largest, start + lane, farthest).to(tl.int32)
            largest = tl.maximum(value, largest)
        pick = farthest
        tl.store(picks + step, pick)

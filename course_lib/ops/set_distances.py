"""Distances between sets of points: `(B, N, C)` and `(B, M, C)` -> `(B,)`.

All are differentiable in both sets, with a gradient of 0 where two paired points coincide.
"""

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from ._inputs import prepare, real_rows
from .gathering import gather
from .kernels.auction import auction
from .kernels.threads import split
from .neighbours import knn
from .validation import trust_values

MAX_EXACT_POINTS = 8192  # the solver's table is then 0.5 GB


def chamfer_distance(
    a: Tensor,
    b: Tensor,
    reduction: str = "mean",
    a_lengths: Tensor | None = None,
    b_lengths: Tensor | None = None,
) -> Tensor:
    """The mean squared distance from `a` to its nearest of `b`, plus the same the other way.

    `reduction="sum"` adds the squares up instead. The lengths `(B,)` are those of padded clouds.
    """
    if reduction not in ("mean", "sum"):
        raise ValueError(f'reduction must be "mean" or "sum", not {reduction!r}.')
    there, back = (
        gaps.square().sum((1, 2)) / (counts if reduction == "mean" else 1)
        for gaps, counts in _gaps_both_ways(a, b, a_lengths, b_lengths)
    )
    return there + back


def hausdorff_distance(
    a: Tensor, b: Tensor, a_lengths: Tensor | None = None, b_lengths: Tensor | None = None
) -> Tensor:
    """The largest distance, not squared, from a point of either set to its nearest of the other."""
    ways = _gaps_both_ways(a, b, a_lengths, b_lengths)
    return torch.maximum(*(vector_norm(gaps, dim=-1).amax(1) for gaps, _ in ways))


def earth_movers_distance(a: Tensor, b: Tensor) -> Tensor:
    """The mean distance, not squared, between partners in the best one-to-one matching.

    It is exact. The sets must be of one size, at most `MAX_EXACT_POINTS`.
    """
    return _mean_move(a, b, None)


def approximate_earth_movers_distance(a: Tensor, b: Tensor, tolerance: float = 0.005) -> Tensor:
    """The same for a nearly best matching, found by auction, in memory that grows only as N.

    It is never below the exact value, and above it by at most `tolerance` times the longest side
    of the box round both sets. Usually it is a good deal closer.
    """
    if not 1e-5 <= tolerance <= 1:
        raise ValueError(f"tolerance must be from 0.00001 to 1, not {tolerance!r}.")
    return _mean_move(a, b, tolerance)


def best_matching(a: Tensor, b: Tensor, tolerance: float | None = None) -> Tensor:
    """`(B, N)`: the row of `b` that each row of `a` moves to; exact without a `tolerance`.

    The search runs on the CPU, wherever the sets are.
    """
    first, second = (cloud.cpu().double().numpy() for cloud, _ in _checked(a, b))
    clouds, size, _ = first.shape
    if size != second.shape[1]:
        raise ValueError(f"A matching needs sets of one size, not {size} and {second.shape[1]}.")
    if tolerance is None and size > MAX_EXACT_POINTS:
        raise ValueError(
            f"An exact matching takes at most {MAX_EXACT_POINTS:,} points a set, not {size:,}. "
            "Use fewer, or approximate_earth_movers_distance."
        )
    partners = np.empty((clouds, size), np.int64)

    def solve(start: int, stop: int) -> None:
        for row in range(start, stop):
            pair = first[row], second[row]
            partners[row] = _exact(*pair) if tolerance is None else auction(*pair, tolerance)[0]

    tables = clouds if tolerance is not None else (MAX_EXACT_POINTS // size) ** 2  # held at once
    split(solve, clouds, grain=max(1 + 64 // size, -(-clouds // tables)))
    return torch.from_numpy(partners).to(a.device)


def _exact(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A price on each of `b` leaves the best matching the same, and the auction's make it quick."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    costs = cdist(a, b)
    if len(a) > 64:
        costs += auction(a, b, 1e-3)[1]
    return linear_sum_assignment(costs)[1]


def _mean_move(a: Tensor, b: Tensor, tolerance: float | None) -> Tensor:
    partners = best_matching(a, b, tolerance)
    return vector_norm(_minus(gather(b, partners), a), dim=-1).mean(1)


def _gaps_both_ways(
    a: Tensor, b: Tensor, a_lengths: Tensor | None, b_lengths: Tensor | None
) -> list[tuple[Tensor, Tensor]]:
    """For each set, the vectors to the nearest of the other (0 for padding), and its lengths."""
    (_, a_counts), (_, b_counts) = _checked(a, b, a_lengths, b_lengths)

    def gaps(own: Tensor, other: Tensor, lengths: Tensor | None, others: Tensor | None) -> Tensor:
        rows = knn(own.detach(), other.detach(), 1, others, lengths)[1][..., 0]
        vectors = _minus(gather(other, rows), own)
        if lengths is None:
            return vectors
        real = real_rows(torch.as_tensor(lengths, device=own.device), own.shape[1])
        return vectors.where(real[..., None], 0)

    with trust_values():
        return [
            (gaps(a, b, a_lengths, b_lengths), a_counts),
            (gaps(b, a, b_lengths, a_lengths), b_counts),
        ]


def _minus(a: Tensor, b: Tensor) -> Tensor:
    """In float32 at least: whole numbers could wrap round, and half precision overflow."""
    dtype = torch.promote_types(torch.result_type(a, b), torch.float32)
    return a.to(dtype) - b.to(dtype)


def _checked(
    a: Tensor, b: Tensor, a_lengths: Tensor | None = None, b_lengths: Tensor | None = None
) -> list[tuple[Tensor, Tensor]]:
    both = [prepare(a, a_lengths, "a"), prepare(b, b_lengths, "b")]
    if a.shape[::2] != b.shape[::2]:
        raise ValueError(
            "a (B, N, C) and b (B, M, C) must agree in B and C, "
            f"but are {tuple(a.shape)} and {tuple(b.shape)}."
        )
    return both

"""The boxes of `ops.boxes` as float64 arrays, and fitting one to points."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from .. import ops

_EDGES = [
    edge for i in range(4) for edge in [(i, (i + 1) % 4), (i + 4, (i + 1) % 4 + 4), (i, i + 4)]
]


def box_corners(boxes: ArrayLike) -> np.ndarray:
    """`(..., 8, 3)` from boxes `(..., 7)`: four at the bottom, then the four above them."""
    return ops.box_corners(_as_boxes(boxes)).numpy()


def box_edges(boxes: ArrayLike) -> np.ndarray:
    """The two ends of each edge, `(..., 12, 2, 3)`, for drawing."""
    return box_corners(boxes)[..., _EDGES, :]


def points_in_boxes(points: ArrayLike, boxes: ArrayLike, margin: float = 0.0) -> np.ndarray:
    """`(N, M)`: whether point n `(N, 3)` is in or on box m `(M, 7)`, grown by `margin` all round.

    One box `(7,)` gives `(N,)`.
    """
    cloud, checked = torch.from_numpy(np.asarray(points, np.float64).copy()), _as_boxes(boxes)
    rows = checked.reshape(-1, 7)
    parts = cloud.split(1 + 2**16 // (1 + len(rows)))  # every pair at once would fill the memory
    inside = torch.cat([ops.points_in_boxes(part, rows, margin) for part in parts])
    return inside.view(len(cloud), *checked.shape[:-1]).numpy()


def fit_box(points: ArrayLike) -> np.ndarray:
    """The upright box `(7,)` of least footprint round points `(N, 3)`, to the nearest degree.

    Its length is its longer side. Points cannot say which end is the front.
    """
    points = np.asarray(points, np.float64)
    if points.shape[1:] != (3,) or not len(points):
        raise ValueError(f"A box needs points shaped (N, 3), at least one, not {points.shape}.")
    yaws = np.radians(np.arange(90))
    directions = np.r_[yaws, yaws + np.pi / 2]
    axes = np.stack([np.cos(directions), np.sin(directions)], 1)
    reaches = (axes @ part[:, :2].T for part in np.array_split(points, 1 + len(points) // 4096))
    ends = np.stack([end(reach, 1) for reach in reaches for end in (np.min, np.max)])
    yaw = yaws[np.ptp(ends, axis=0).reshape(2, -1).prod(0).argmin()]
    local = turned_about_z(points, -yaw)
    centre, size = turned_about_z((local.min(0) + local.max(0)) / 2, yaw), np.ptp(local, axis=0)
    if size[0] < size[1]:
        size, yaw = size[[1, 0, 2]], yaw - np.pi / 2
    return np.r_[centre, size, yaw]


def turned_about_z(points: np.ndarray, yaw: np.ndarray | float) -> np.ndarray:
    """Points `(..., 3)` turned anticlockwise by one angle, or each by its own."""
    x, y, cos, sin = points[..., 0], points[..., 1], np.cos(yaw), np.sin(yaw)
    turned = points.astype(np.result_type(points, cos), order="C")
    turned[..., 0], turned[..., 1] = x * cos - y * sin, x * sin + y * cos
    return turned


def _as_boxes(boxes: ArrayLike) -> torch.Tensor:
    boxes = np.asarray(boxes, np.float64).copy()  # np.array warns for a tensor
    if boxes.shape[-1:] != (7,):
        raise ValueError(
            f"A box is (x, y, z, length, width, height, yaw), but the shape is {boxes.shape}."
        )
    return torch.from_numpy(boxes)

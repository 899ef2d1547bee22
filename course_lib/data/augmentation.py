"""Random changes to training clouds that leave their labels true."""

import math
from dataclasses import dataclass

import torch

from ..ops import wrap_angle
from .dataset import Samples

PER_POINT = ("points", "normals", "colors", "intensity", "parts", "segments", "instances")
_PER_POINT_OF_PAIRS = ("flow", "visible", "moving")


@dataclass(frozen=True)
class Augmentation:
    """Keep a random subset of the points, then mirror, stretch, turn about z and shift.

    Normals, boxes, a pair's `next_points` and its `flow` move with the points.
    """

    points: int | None = None  # how many to keep; all of them if None
    turn: str = "none"  # "none", "quarter" or "any"
    mirror: bool = True
    stretch: float = 0.15  # each axis is scaled by up to this fraction either way
    shift: float = 0.0

    def __post_init__(self) -> None:
        if self.turn not in ("none", "quarter", "any"):
            raise ValueError(f'turn must be "none", "quarter" or "any", not {self.turn!r}.')

    def __call__(self, batch: Samples, generator: torch.Generator) -> Samples:
        """Draws come from a CPU `generator`, so a seed gives the same batch on any device."""
        clouds, size, _ = batch.points.shape
        device = batch.points.device

        def upload(draw: torch.Tensor) -> torch.Tensor:
            return draw.to(device, non_blocking=device.type == "cuda")  # no wait for queued steps

        if self.points is not None and self.points < size:
            # One draw serves the batch, as its clouds are unrelated and it changes every step.
            rows = upload(torch.randperm(size, generator=generator)[: self.points])
            names = PER_POINT + (_PER_POINT_OF_PAIRS if "flow" in batch.tensors else ())
            present = (name for name in names if name in batch.tensors)
            batch = batch.replace(**{n: batch.tensors[n].index_select(1, rows) for n in present})
        if self.points is not None and "next_points" in batch.tensors:
            # A draw of its own, so that rows which correspond cannot give the flow away.
            rows = torch.randperm(batch.next_points.shape[1], generator=generator)[: self.points]
            batch = batch.replace(next_points=batch.next_points.index_select(1, upload(rows)))

        draws = torch.rand(clouds, 8, generator=generator)
        scales = 1 + self.stretch * (2 * draws[:, :3] - 1)
        if "boxes" in batch.tensors:  # unequal stretches would shear a turned box
            scales[:, 1] = scales[:, 0]
        if self.mirror:
            scales[:, 1] *= 1 - 2 * (draws[:, 3] < 0.5)
        turns = {
            "none": 0 * draws[:, 4],
            "quarter": (4 * draws[:, 4]).floor() / 4,
            "any": draws[:, 4],
        }
        cos, sin = (f(2 * math.pi * turns[self.turn]) for f in (torch.cos, torch.sin))
        zero = torch.zeros(clouds)
        turn = torch.stack([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 1], 1).view(
            -1, 3, 3
        )
        shift = upload(self.shift * (2 * draws[:, None, 5:] - 1))
        matrix = upload(scales[..., None] * turn)

        moved = {"points": batch.points @ matrix + shift}
        if "next_points" in batch.tensors:
            moved["next_points"] = batch.next_points @ matrix + shift
        if "flow" in batch.tensors:  # a difference of two positions, so the shift cancels
            moved["flow"] = batch.flow @ matrix
        if "normals" in batch.tensors:  # they take the inverse transpose, and no shift
            normals = batch.normals @ upload(turn / scales[..., None])
            moved["normals"] = torch.nn.functional.normalize(normals, dim=-1)
        if "boxes" in batch.tensors:
            centres, sizes, yaw = batch.boxes.split([3, 3, 1], -1)
            yaw = yaw * upload(scales[:, 1:2, None].sign())
            yaw = wrap_angle(yaw + 2 * math.pi * upload(turns[self.turn][:, None, None]))
            sizes = sizes * upload(scales[:, None].abs())
            moved["boxes"] = torch.cat([centres @ matrix + shift, sizes, yaw], -1)
        return batch.replace(**moved)

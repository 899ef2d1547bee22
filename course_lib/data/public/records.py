"""Sets of large or uneven items, and the records in which they arrive one at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ...geometry import Volume


@dataclass(frozen=True, eq=False)
class Scan:
    """A room or a street: float64, z up, and in metres where the set says its unit."""

    name: str
    points: np.ndarray  # (N, 3)
    colors: np.ndarray | None = None  # (N, 3) in [0, 1]
    intensity: np.ndarray | None = None  # (N,)
    segments: np.ndarray | None = None  # (N,) a class for each point, or -1
    boxes: np.ndarray | None = None  # (K, 7): centre, full sizes, yaw anticlockwise from +x
    box_labels: np.ndarray | None = None  # (K,)
    image: np.ndarray | None = None  # (H, W, 3) uint8
    projection: np.ndarray | None = None  # (3, 4): (x, y, z, 1) -> depth * (column, row, 1)
    in_view: np.ndarray | None = None  # (N,) seen by the camera; only there are objects labelled
    pose: np.ndarray | None = None  # (4, 4): these points -> the frame that the sequence shares


@dataclass(frozen=True, eq=False)
class FlowPair:
    """Two clouds, z up, whose rows do not correspond."""

    name: str
    points: np.ndarray  # (N, 3)
    next_points: np.ndarray  # (M, 3)
    flow: np.ndarray  # (N, 3): where each of `points` goes, less where it is
    visible: np.ndarray  # (N,) false where the set marks a point as hidden in the next frame
    colors: np.ndarray | None = None
    next_colors: np.ndarray | None = None
    masks: dict[str, np.ndarray] = field(default_factory=dict)  # (N,) such as "ground"


@dataclass(frozen=True, eq=False)
class LabelledVolume:
    name: str
    volume: Volume
    segments: np.ndarray | None = None  # (X, Y, Z) a class for each cell


@dataclass(frozen=True)
class Items[Record]:
    """A sequence that reads an item when it is asked for, and keeps none."""

    paths: Sequence[Path]
    read: Callable[[Path], Record]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Items(self.paths[index], self.read)
        return self.read(self.paths[index])

    def __repr__(self) -> str:
        return f"Items({len(self):,} to read)"


@dataclass(frozen=True, eq=False)
class Collection:
    """A training and a test split of records. `classes` is empty if the set does not name them."""

    folder: Path
    train: Items
    test: Items
    classes: tuple[str, ...] = ()

    @staticmethod
    def of(
        folder: Path,
        splits: Sequence[Sequence[Path]],
        read: Callable[[Path], Any],
        classes: Sequence[str] = (),
    ) -> "Collection":
        if not any(splits):
            raise ValueError(f"{folder} holds no items of its data set.")
        train, test = (Items(paths, read) for paths in splits)
        return Collection(folder, train, test, tuple(classes))

    def __repr__(self) -> str:
        return f"{self.folder.name}: {len(self.train):,} training and {len(self.test):,} test items"

"""How data reaches the training loop."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor


class Samples:
    """Named tensors with one row a sample, such as `.points` `(n, N, 3)` and `.labels` `(n,)`.

    Indexing applies to all of them: `samples[:8]`, `samples[samples.labels == 3]`.
    """

    def __init__(self, **tensors: Tensor) -> None:
        self.tensors = tensors

    def __getattr__(self, name: str) -> Tensor:
        tensors = vars(self).get("tensors", {})
        if name not in tensors:
            raise AttributeError(f"These samples have no {name!r}, only {', '.join(tensors)}.")
        return tensors[name]

    def __len__(self) -> int:
        sizes = {name: len(tensor) for name, tensor in self.tensors.items()}
        if len(set(sizes.values())) != 1:
            raise ValueError(f"Every tensor needs one row a sample, but their lengths are {sizes}.")
        return sizes.popitem()[1]

    def __getitem__(self, rows: Any) -> "Samples":
        return Samples(**{name: tensor[rows] for name, tensor in self.tensors.items()})

    def __repr__(self) -> str:
        shapes = (f"{name}={tuple(tensor.shape)}" for name, tensor in self.tensors.items())
        return f"Samples({', '.join(shapes)})"

    @property
    def device(self) -> torch.device:
        return next(iter(self.tensors.values())).device

    def get_hash_state(self) -> list[tuple[str, Tensor]]:
        """For the result cache. A file lists the same tensors in another order."""
        return sorted(self.tensors.items())

    def replace(self, **tensors: Tensor) -> "Samples":
        return Samples(**self.tensors | tensors)

    def to(self, device: str | torch.device) -> "Samples":
        return Samples(**{name: tensor.to(device) for name, tensor in self.tensors.items()})

    def split(self, fraction: float, seed: int = 0) -> tuple["Samples", "Samples"]:
        """Two random parts with no sample in common; the second gets `fraction`, and at least 1."""
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        cut = max(1, round(fraction * len(self)))
        return self[order[cut:]], self[order[:cut]]

    @staticmethod
    def join(parts: Sequence["Samples"]) -> "Samples":
        names = parts[0].tensors
        return Samples(**{n: torch.cat([part.tensors[n] for part in parts]) for n in names})


@dataclass(frozen=True, eq=False)
class Dataset:
    """A training and a test split, z up, with the names behind their labels."""

    name: str
    train: Samples
    test: Samples
    classes: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()  # the names behind `.parts` `(n, N)`, where there are part labels
    class_of_part: tuple[int, ...] = ()
    any_heading: bool = False  # whether headings are arbitrary, so that training should turn too
    version: int = 0  # of a built-in set's generator
    loaded_with: dict[str, Any] = field(default_factory=dict)  # the arguments of `load`
    train_files: tuple[Path, ...] = ()  # one a sample, where each came from a file
    test_files: tuple[Path, ...] = ()
    skipped: tuple[str, ...] = ()  # each file that could not be read, and why

    def __repr__(self) -> str:
        counts = f"{len(self.train):,} training and {len(self.test):,} test samples"
        return f"{self.name}: {counts}, {len(self.classes)} classes"

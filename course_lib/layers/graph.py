"""The neighbourhoods of a whole batch, as one list of edges."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from ..ops import real_rows
from ..ops.kernels.threads import split
from ..ops.validation import compute_range, should_check_values


class Graph:
    """Edges from source rows to target rows, both numbered through the whole batch.

    On the CPU a ball that is half empty costs half as much. No padding reaches BatchNorm.
    """

    def __init__(self, sources: Tensor, starts: Tensor, clouds: Tensor) -> None:
        self.sources = sources  # (E,) each edge's source, grouped by target
        self.starts = starts  # (T + 1,) target t has the edges from starts[t] up to starts[t + 1]
        self.clouds = clouds  # (B + 1,) likewise each cloud's targets; clouds share no source

    @staticmethod
    def of(
        indices: Tensor,
        sizes: int | Tensor,
        mask: Tensor | None = None,
        target_indices: Tensor | None = None,
    ) -> "Graph":
        """From the `indices` and `mask` `(B, M, k)` of `ops.knn` or `ops.ball_query`.

        `sizes` is the number of source rows in each cloud, one for all or `(B,)`. With ascending
        `target_indices` `(T,)`, only those of the `B * M` targets exist.
        """
        return _PaddedGraph(indices, sizes, mask, target_indices)

    def __len__(self) -> int:
        """The number of targets."""
        return len(self.starts) - 1

    @property
    def targets(self) -> Tensor:
        """`(E,)` each edge's target."""
        return torch.repeat_interleave(self.starts.diff(), output_size=len(self.sources))

    def padded(self) -> tuple[Tensor, Tensor]:
        """Each target's sources and a mask, both `(T, most edges)`."""
        counts = self.starts.diff()
        mask = real_rows(counts, max(1, int(counts.max())))
        return counts.new_zeros(mask.shape).masked_scatter(mask, self.sources), mask

    def get_slots(self) -> tuple[Tensor, Tensor | None]:
        """Like `padded`, for the GPU kernels: of any width, and without a mask if all are full."""
        return self.padded()

    def require(self, sources: int, targets: int) -> None:
        """Refuse rows that are not the graph's: the kernels check no bounds."""
        low, high = self._compute_source_range()
        if targets != len(self) or low < 0 or high >= sources:
            raise ValueError(
                f"The graph has {len(self)} targets and sources from {low} to {high}, "
                f"but was given {targets} targets and {sources} sources."
            )

    def _compute_source_range(self) -> list[float]:
        return compute_range(self.sources) if len(self.sources) else [0, 0]

    def maximum(self, edges: Tensor) -> Tensor:
        """`(E, C)` -> `(T, C)`: each target's maximum over its edges, or 0 if it has none."""
        pooled, rows = edges.new_zeros(len(self), edges.shape[1]), self.targets[:, None]
        return pooled.scatter_reduce(0, rows.expand_as(edges), edges, "amax", include_self=False)

    def run(self, kernel: Any, *arguments: Any) -> list[Any]:
        """Call `kernel(first target, last + 1, sources, starts, *arguments)` on shares of clouds.

        Whole clouds, so that no two threads add to the same source row.
        """
        bounds = self.clouds.tolist()
        given = (self.sources, self.starts, *arguments)
        arrays = [a.detach().numpy() if isinstance(a, Tensor) else a for a in given]
        return split(
            lambda first, stop: kernel(bounds[first], bounds[stop], *arrays), len(bounds) - 1
        )


class _PaddedGraph(Graph):
    """Keeps k slots a target, and lists the edges only on demand.

    The length of that list depends on the data, so making it would synchronize with a GPU.
    """

    def __init__(
        self,
        indices: Tensor,
        sizes: int | Tensor,
        mask: Tensor | None,
        target_indices: Tensor | None,
    ) -> None:
        self._cloud_count, self._targets_per_cloud, _ = indices.shape
        if isinstance(sizes, Tensor):
            sizes = sizes.to(indices.device).expand(len(indices))
            offsets = sizes.cumsum(0) - sizes
        else:
            offsets = torch.arange(0, len(indices) * sizes, sizes, device=indices.device)
        self._target_indices = target_indices
        self._slots = self._select_targets(indices + offsets[:, None, None])
        self._mask = None if mask is None else self._select_targets(mask)

    def _select_targets(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 1).contiguous()
        return rows if self._target_indices is None else rows.index_select(0, self._target_indices)

    @cached_property
    def sources(self) -> Tensor:  # type: ignore[override]
        slots = self._slots
        return slots.flatten() if self._mask is None else slots.masked_select(self._mask)

    @cached_property
    def starts(self) -> Tensor:  # type: ignore[override]
        if self._mask is None:
            return torch.arange(len(self) + 1, device=self._slots.device) * self._slots.shape[1]
        return nn.functional.pad(self._mask.sum(1).cumsum(0), (1, 0))

    @cached_property
    def clouds(self) -> Tensor:  # type: ignore[override]
        bounds = torch.arange(self._cloud_count + 1, device=self._slots.device)
        bounds *= self._targets_per_cloud
        chosen = self._target_indices
        return bounds if chosen is None else torch.searchsorted(chosen, bounds)

    def __len__(self) -> int:
        return len(self._slots)

    def get_slots(self) -> tuple[Tensor, Tensor | None]:
        return self._slots, self._mask

    def _compute_source_range(self) -> list[float]:
        return super()._compute_source_range() if should_check_values(self._slots) else [0, 0]

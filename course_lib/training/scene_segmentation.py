"""One class a point in a scanned scene, and labelling a scan of any size."""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from .. import ops
from ..data import Samples
from .evaluation import evaluating
from .scans import at_most, checked_scan
from .scores import confusion_matrix
from .task import Augment, Task


class SceneSegmentation(Task):
    """For a model from `.points` to logits `(B, N, classes)`, against `.segments`; -1 is ignored.

    The network sees each scene centred in x and y. It learns one density, so of a larger cloud it
    is given a random `points`, and its scores are interpolated to the rest. The mean IoU comes
    from one confusion matrix over the whole split, and skips classes that never occur.
    """

    monitor = "miou"
    supports_cuda_graph = True

    def __init__(self, model: nn.Module, points: int, augment: Augment | None = None) -> None:
        super().__init__(model, augment)
        self.points = points

    def predict(self, batch: Samples) -> Tensor:
        return point_logits(self.model, batch.points, batch.points, self.points)

    def loss(self, batch: Samples) -> Tensor:
        logits, truth = self.predict(batch).flatten(0, 1), batch.segments.flatten()
        total = nn.functional.cross_entropy(logits, truth, ignore_index=-1, reduction="sum")
        return total / (truth >= 0).sum().clamp_min(1)

    def records(self, batch: Samples) -> Samples:
        logits = self.predict(batch)
        predicted = logits.argmax(-1)
        confusions = [
            confusion_matrix(truth[truth >= 0], answers[truth >= 0], logits.shape[-1])
            for truth, answers in zip(batch.segments, predicted, strict=True)
        ]
        return Samples(predicted=predicted, confusion=torch.stack(confusions))

    @staticmethod
    def class_ious(records: Samples) -> Tensor:
        """`(classes,)`; NaN for a class that is neither present nor predicted."""
        confusion = records.confusion.sum(0)
        return confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())

    def scores(self, records: Samples) -> dict[str, float]:
        confusion = records.confusion.sum(0)
        return {
            "miou": float(self.class_ious(records).nanmean()),
            "accuracy": float(confusion.trace() / confusion.sum()),
        }


def point_logits(model: nn.Module, queries: Tensor, scenes: Tensor, count: int) -> Tensor:
    """Logits at `queries`, from at most `count` of the points of `scenes`."""
    seen = at_most(scenes, count)
    middle = (seen.amax(1, keepdim=True) + seen.amin(1, keepdim=True)) / 2
    logits = model(seen - nn.functional.pad(middle[..., :2], (0, 1)))
    return logits if seen is queries else ops.interpolate(queries, seen, logits)


def label_scan(
    model: nn.Module, points: ArrayLike, count: int, tile: float = 9.0, cell: float = 0.04
) -> np.ndarray:
    """A class `(N,)` for every point of a scan `(N, 3)` of one storey, in metres with z up.

    `count` is the number of points a scene that the model was trained on: `task.points`. A scan
    wider than `tile` is cut into equal tiles. Each is lowered until its floor is at z = 0, and
    evened out to one point a `cell` before `count` points are drawn. Row order does not matter,
    and map coordinates are fine.
    """
    scan = checked_scan(points)
    labels = np.empty(len(scan), np.int64)
    for rows, logits in room_logits(model, scan, count, tile, cell):
        labels[rows] = logits.argmax(-1).numpy()
    return labels


def room_logits(
    model: nn.Module, scan: np.ndarray, count: int, tile: float = 9.0, cell: float = 0.04
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """The rows of each of `label_scan`'s tiles, and their logits."""
    scan = scan - scan.min(0)
    extent = scan.max(0)
    if extent[2] > 100 * tile:
        raise ValueError(f"The scan is {extent[2]:.0f} units tall. It must be in metres, z up.")
    tiles = np.ceil(extent[:2] / tile).clip(1)
    places = np.minimum(scan[:, :2] * tiles // extent[:2].clip(1e-9), tiles - 1) @ [tiles[1], 1]
    order = places.argsort()
    for rows in np.split(order, np.flatnonzero(np.diff(places[order])) + 1):
        part = scan[rows]
        part -= [*part[:, :2].min(0), np.quantile(part[:, 2], 0.01)]
        with evaluating(model) as device:
            cloud = torch.from_numpy(part).float()[None].to(device)
            logits = point_logits(model, cloud, ops.grid_subsample(cloud, cell)[0], count)
        yield rows, logits[0].cpu()

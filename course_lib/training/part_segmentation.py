"""One part label a point, scored as the ShapeNetPart benchmark does."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..data import Samples
from .scores import class_ious, mean_by_class
from .task import Augment, Task


class PartSegmentation(Task):
    """For a model from `.points` and `.labels` to logits `(B, N, parts)`, against `.parts`.

    A shape's class is given, and only that class's parts compete. A shape's IoU is the mean over
    those parts, where a part that is absent and not predicted counts as 1.
    """

    monitor = "instance_miou"
    supports_cuda_graph = True

    def __init__(
        self, model: nn.Module, class_of_part: Sequence[int], augment: Augment | None = None
    ) -> None:
        super().__init__(model, augment)
        self.class_of_part = tuple(class_of_part)
        self._part_classes = torch.tensor(self.class_of_part)

    def _own_parts(self, labels: Tensor) -> Tensor:
        self._part_classes = self._part_classes.to(labels.device)  # copied once, not every step
        return self._part_classes == labels[:, None]  # (B, parts)

    def predict(self, batch: Samples) -> Tensor:
        logits = self.model(batch.points, batch.labels)
        return logits + torch.where(self._own_parts(batch.labels), 0.0, -torch.inf)[:, None]

    def loss(self, batch: Samples) -> Tensor:
        return nn.functional.cross_entropy(self.predict(batch).flatten(0, 1), batch.parts.flatten())

    def records(self, batch: Samples) -> Samples:
        predicted, own = self.predict(batch).argmax(-1), self._own_parts(batch.labels)
        ious = class_ious(batch.parts, predicted, own.shape[1]).nan_to_num(1.0)
        return Samples(
            labels=batch.labels,
            predicted=predicted,
            iou=(ious * own).sum(1) / own.sum(1),
            accuracy=(predicted == batch.parts).float().mean(1),
        )

    def scores(self, records: Samples) -> dict[str, float]:
        return {
            "instance_miou": float(records.iou.mean()),
            "class_miou": mean_by_class(records.iou, records.labels),
            "accuracy": float(records.accuracy.mean()),
        }

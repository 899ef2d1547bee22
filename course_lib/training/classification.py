"""One label a sample."""

from torch import Tensor, nn

from ..data import Samples
from .scores import mean_by_class
from .task import Augment, Task


class Classification(Task):
    """For a model from `.points` to logits `(B, classes)`, against `.labels` `(B,)`."""

    monitor = "accuracy"
    supports_cuda_graph = True

    def __init__(
        self, model: nn.Module, augment: Augment | None = None, label_smoothing: float = 0.2
    ) -> None:
        super().__init__(model, augment)
        self.label_smoothing = label_smoothing

    def loss(self, batch: Samples) -> Tensor:
        return nn.functional.cross_entropy(
            self.predict(batch), batch.labels, label_smoothing=self.label_smoothing
        )

    def records(self, batch: Samples) -> Samples:
        return Samples(labels=batch.labels, predicted=self.predict(batch).argmax(-1))

    def scores(self, records: Samples) -> dict[str, float]:
        right = (records.predicted == records.labels).double()
        return {
            "accuracy": float(right.mean()),
            "class_accuracy": mean_by_class(right, records.labels),
        }

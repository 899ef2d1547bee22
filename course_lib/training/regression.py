"""Numbers to predict for each sample."""

from torch import Tensor, nn

from ..data import Samples
from .task import Task


class Regression(Task):
    """For a model from `.points` to a tensor shaped like `.targets`; scored by absolute error."""

    monitor = "error"
    higher_is_better = False
    supports_cuda_graph = True

    def loss(self, batch: Samples) -> Tensor:
        return nn.functional.mse_loss(self.predict(batch).view_as(batch.targets), batch.targets)

    def records(self, batch: Samples) -> Samples:
        return Samples(targets=batch.targets, predicted=self.predict(batch).view_as(batch.targets))

    def scores(self, records: Samples) -> dict[str, float]:
        return {"error": float((records.predicted - records.targets).abs().mean())}

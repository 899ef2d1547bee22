"""What the training loop needs to know about a problem."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from ..data import Samples
from .muon import Muon
from .schedule import Schedule

Augment = Callable[[Samples, torch.Generator], Samples]
# descend(loss_of, which): compute a loss in mixed precision and step optimiser number `which`.
Descend = Callable[[Callable[[], Tensor], int], Tensor]


class Task(ABC):
    """A model with its losses, optimiser step and scores.

    Most tasks define `loss`, `records` and `scores`. One with several optimisers, such as a GAN,
    also overrides `optimisers` and `step`.
    """

    monitor: str  # the validation score that chooses the best weights
    higher_is_better = True
    # Whether `step` has no effect in Python, so that a GPU may replay it. It is not inherited.
    supports_cuda_graph = False

    def __init__(self, model: nn.Module, augment: Augment | None = None) -> None:
        self.model, self.augment = model, augment

    def predict(self, batch: Samples) -> Any:
        return self.model(batch.points)

    @abstractmethod
    def loss(self, batch: Samples) -> Tensor: ...

    @abstractmethod
    def records(self, batch: Samples) -> Samples:
        """What scoring needs to remember about each sample."""

    @abstractmethod
    def scores(self, records: Samples) -> dict[str, float]:
        """Scores over a whole split, so that no batch size can tilt them."""

    def optimisers(self, schedule: Schedule) -> list[torch.optim.Optimizer]:
        rate, decay = schedule.learning_rate, schedule.weight_decay
        if schedule.muon:
            return [Muon(self.model, rate, decay)]
        return [torch.optim.AdamW(self.model.parameters(), rate, weight_decay=decay, fused=True)]

    def step(self, batch: Samples, descend: Descend) -> Tensor:
        return descend(lambda: self.loss(batch) + self.penalties(), 0)

    def penalties(self) -> Tensor | float:
        """The terms that layers ask for in their last forward pass, such as the T-Net's."""
        terms = (getattr(layer, "penalty", None) for layer in self.model.modules())
        return sum(term for term in terms if isinstance(term, Tensor))

"""A run's folder: the best weights so far, and everything needed to carry on."""

import json
import zlib
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..data import Augmentation, Samples
from .parallel import on_first
from .schedule import Schedule
from .task import Task
from .weights import load_weights, save_weights

WEIGHTS, RESUME, METRICS = "weights.safetensors", "resume.safetensors", "metrics.json"
_MAY_CHANGE = ("source", "versions")  # of a description: data may move, and packages be upgraded


@dataclass
class History:
    """One row for each validation: `epoch`, `seconds`, the training `loss`, and the scores."""

    rows: list[dict[str, float]] = field(default_factory=list)
    best: int = 0  # the row whose weights were kept
    finished: bool = False
    losses: list[list[float]] = field(default_factory=list)  # [epoch, loss], also between rows

    def column(self, name: str) -> list[float]:
        return [row[name] for row in self.rows]


def weights_in(run: str | Path) -> Path:
    """The weights of a run's folder, or `run` itself if it is such a file."""
    return Path(run) / WEIGHTS if Path(run).is_dir() else Path(run)


def checksum(samples: Samples) -> int:
    total = 0
    for _, tensor in sorted(samples.tensors.items()):
        total = zlib.crc32(tensor.cpu().contiguous().view(torch.uint8).numpy().data, total)
    return total


def load_optimizer_state(optimiser: torch.optim.Optimizer, state: dict[int, Any]) -> None:
    """Set each weight's state, such as its momentum, and keep the optimizer's settings."""
    weights = [weight for group in optimiser.param_groups for weight in group["params"]]
    for index, tensors in state.items():
        for key, tensor in tensors.items():
            if isinstance(tensor, Tensor) and tensor.shape == weights[index].shape:
                # Fused Adam walks memory in order, so its state must lie as the weight does.
                tensors[key] = torch.empty_like(weights[index]).copy_(tensor)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})


class Checkpoint:
    """Saves and restores one run, and refuses a folder that holds a different one.

    Only the first process of a run touches the folder, which other machines need not have.
    """

    def __init__(
        self, folder: Path, task: Task, samples: Samples, schedule: Schedule, description: dict
    ) -> None:
        self.folder, self.model, self.description = folder, task.model, description
        options = {k: v for k, v in vars(task).items() if isinstance(v, int | float | str | tuple)}
        settings = {k: v for k, v in description.items() if k not in _MAY_CHANGE}
        settings |= options | asdict(schedule) | {"training data": checksum(samples)}
        settings["layers"] = zlib.crc32(repr(task.model).encode())
        self.settings = json.loads(json.dumps(settings, default=repr))  # as they come back

    def save(
        self, history: History, best: dict[str, Tensor], optimisers: list[torch.optim.Optimizer]
    ) -> None:
        tensors = {f"best/{name}": tensor for name, tensor in best.items()}
        tensors |= {f"last/{name}": tensor for name, tensor in self.model.state_dict().items()}
        for number, optimiser in enumerate(optimisers):
            for index, state in optimiser.state_dict()["state"].items():
                tensors |= {f"optimiser{number}/{index}/{key}": state[key] for key in state}
        progress = {"settings": self.settings, "history": asdict(history)}
        on_first(lambda: save_weights(self.folder / RESUME, tensors, progress))
        on_first(lambda: save_weights(self.folder / WEIGHTS, best, self.description))

    def restore(self, optimisers: list[torch.optim.Optimizer]) -> tuple[History, dict[str, Tensor]]:
        """The history and best weights so far; the model and optimisers are set in place."""
        tensors, progress = on_first(self._stored)
        if not progress:
            return History(), {}
        stored = progress["settings"]  # it lacks the settings that were added since it was written
        if isinstance(stored.get("augmentation"), dict) and "model" in stored:
            stored["augmentation"] = json.loads(
                json.dumps(asdict(Augmentation(**stored["augmentation"])))
            )
        if changed := [k for k, value in self.settings.items() if stored.get(k, value) != value]:
            raise ValueError(
                f"{self.folder} holds a run that differs in: {', '.join(changed)}. "
                "Repeat its settings to resume it, or choose another folder."
            )

        def section(prefix: str) -> dict[str, Tensor]:
            return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}

        self.model.load_state_dict(section("last/"))
        for number, optimiser in enumerate(optimisers):
            state: dict[int, Any] = {}
            for name, tensor in section(f"optimiser{number}/").items():
                index, key = name.split("/")
                state.setdefault(int(index), {})[key] = tensor
            load_optimizer_state(optimiser, state)
        on_first(lambda: save_weights(self.folder / WEIGHTS, section("best/"), self.description))
        return History(**progress["history"]), section("best/")

    def _stored(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        if (self.folder / RESUME).exists():
            return load_weights(self.folder / RESUME)
        if any((self.folder / name).exists() for name in (WEIGHTS, METRICS)):
            raise ValueError(f"{self.folder} already holds a run. Choose another folder.")
        self.folder.mkdir(parents=True, exist_ok=True)  # fail now, not after the first epoch
        return {}, {}

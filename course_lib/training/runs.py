"""Training a recipe, or your own network, from start to test score, and opening the result."""

import json
import math
import platform
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from .. import __version__
from ..data import Augmentation, Dataset
from ..files import write_text
from . import fine_tuning, parallel
from .checkpoint import METRICS, RESUME, History, weights_in
from .devices import pick_device
from .evaluation import evaluate_together, evaluating
from .loop import fit
from .preprocessing import preprocessing_of
from .recipes import RECIPES, recipe_named
from .recipes.recipe import Recipe
from .run_lock import lock_run
from .task import Task
from .weights import FORMAT_VERSION, load_weights


@dataclass(frozen=True)
class Run:
    task: Task
    history: History
    metrics: dict[str, Any]  # as in metrics.json: `test_accuracy`, `train_seconds`, ...

    @property
    def model(self) -> nn.Module:
        return self.task.model


def train(
    name: str | nn.Module,
    dataset: Dataset,
    scale: str = "laptop",
    *,
    epochs: int | None = None,
    minutes: float | None = None,
    least_steps: int = 0,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    options: dict[str, Any] | None = None,
    like: str | None = None,
    start: nn.Module | str | Path | None = None,
    device: str | torch.device = "auto",
    out: str | Path | None = None,
    on_report: Callable[[History], object] | None = None,
    progress_bar: bool = True,
    keep_last: bool = False,
) -> Run:
    """Train the recipe `name`, then score its best validated weights once on the test split.

    `epochs` or `minutes`, `batch_size` and `learning_rate` replace the recipe's, and `options` its
    network's arguments. With no budget given, a small set gets enough epochs for `least_steps`.
    `name` may be a network of your own instead. It then takes the place of the network in the
    recipe `like`: by default one for a class a cloud, or a class a point of a scan.
    `start` is a trained network, or its run, to begin from. It lends every tensor whose name and
    shape fit, except those that stand for classes, if its classes were others.
    The other arguments are those of `fit`; `out` also gets `metrics.json`.
    """
    device = pick_device(device)
    parallel.join(device)
    own = name if isinstance(name, nn.Module) else None
    if own is None and like:
        raise ValueError(f"`like` is for a network of your own, and {name} is a recipe already.")
    if own is not None and options:
        raise ValueError("`options` are for a recipe's network. Build your own with its arguments.")
    begun = parallel.on_first(lambda: _settings_in(out))
    if isinstance(name, str):
        # A run that has begun keeps its recipe, whichever one `quick` stands for by now.
        recipe = recipe_of(begun) if begun.get("model") == name else recipe_named(name)
    else:
        scans = "segments" in dataset.train.tensors
        recipe = recipe_named(like or ("pointnet2-scenes" if scans else "pointnet2"))
    size = recipe.at(scale)
    if not len(dataset.test):
        raise ValueError(f"{dataset.name} has no test samples. Use `fit` to train without a score.")
    changes: dict[str, Any] = {"batch_size": batch_size, "learning_rate": learning_rate}
    changes = {setting: value for setting, value in changes.items() if value is not None}
    if epochs is not None or minutes is not None:
        changes |= {"epochs": epochs, "minutes": minutes}
    schedule = replace(size.schedule, seed=seed, **changes)
    if "epochs" not in changes and schedule.epochs and begun.get("epochs") != schedule.epochs:
        trained_on = len(dataset.train) * (1 - schedule.validation_fraction)
        enough = math.ceil(least_steps / max(1, trained_on // schedule.batch_size))
        schedule = replace(schedule, epochs=max(schedule.epochs, enough))
    if not schedule.learning_rate > 0:
        raise ValueError(f"The learning rate must be positive, not {learning_rate}.")
    augmentation = (
        replace(size.augmentation, turn="any") if dataset.any_heading else size.augmentation
    )
    arguments = recipe.problem.arguments(dataset)
    if own is None:
        arguments = arguments | size.options | (options or {})
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        model = recipe.network(**arguments) if own is None else own
        task = recipe.problem.task(model, dataset, augmentation)

    description: dict[str, Any] = {
        "model": name if own is None else type(own).__name__,
        "recipe": next(known for known in RECIPES if RECIPES[known] is recipe),
        "own_network": own is not None,
        "fine_tuned": start is not None,
        "arguments": arguments,
        "augmentation": asdict(augmentation),
        "classes": dataset.classes,
        "parts": dataset.parts,
        "class_of_part": dataset.class_of_part,
        "preprocessing": asdict(preprocessing_of(dataset)),
        "seed": seed,
        "source": {key: dataset.loaded_with.get(key) for key in ("source", "scale")},
        "versions": _versions(),
    }
    if own is not None:
        _check_outputs(task, dataset, arguments.get("num_classes") or arguments.get("num_parts"))
    if start is not None:
        head = (
            fine_tuning.head_of(recipe.network, arguments)
            if own is None
            else fine_tuning.head_of_own(own, len(dataset.classes), len(dataset.parts))
        )
        fine_tuning.borrow(model, start, description, head)
    with lock_run(out):
        history = fit(
            task,
            dataset.train,
            schedule,
            device=device,
            out=out,
            description=description,
            on_report=on_report,
            progress_bar=progress_bar,
            keep_last=keep_last or size.keep_last,
        )
        fine_tuning.note_classes(model, description)
        scores = evaluate_together(task, dataset.test, schedule.batch_size)
        metrics = {
            "format_version": FORMAT_VERSION,
            "model": description["model"],
            "data": dataset.name,
            **{f"test_{score}": value for score, value in scores.items()},
            f"validation_{task.monitor}": history.rows[history.best][task.monitor],
            "train_seconds": history.rows[-1]["seconds"],
            "epochs": history.rows[-1]["epoch"],
            "parameters": sum(parameter.numel() for parameter in task.model.parameters()),
            "scale": scale,
            "device": str(device),
            "processes": parallel.processes(),
            **{key: description[key] for key in ("seed", "versions", "classes", "preprocessing")},
            "skipped": dataset.skipped,
            "history": history.rows,
        }
        if out is not None and history.finished:
            text = json.dumps(metrics, indent=1) + "\n"
            parallel.on_first(lambda: write_text(Path(out) / METRICS, text))
    return Run(task, history, metrics)


def load_model(run: str | Path, model: nn.Module | None = None) -> tuple[nn.Module, dict[str, Any]]:
    """A run's best network, on the CPU in evaluation mode, and its description (`classes`, ...).

    A run holds no code. For a network of your own, pass a new one as `model` to take the weights.
    """
    tensors, description = load_weights(path := weights_in(run))
    if model is None:
        if "model" not in description:
            raise ValueError(f"{path} does not name a recipe. Open it with load_weights instead.")
        if description.get("own_network"):
            raise ValueError(
                f"{run} holds the weights of your own {description['model']}, but not its code. "
                "Pass that network as `model`, or on the command line as --model FILE.py:CLASS."
            )
        model = recipe_of(description).network(**description["arguments"])
    try:
        model.load_state_dict(tensors)
    except RuntimeError as error:
        raise ValueError(f"{path} does not fit this network. {error}") from error
    fine_tuning.note_classes(model, description)
    return model.cpu().eval(), description


def task_for(model: nn.Module, description: dict[str, Any], dataset: Dataset) -> Task:
    """The task that trained a loaded network, to `evaluate` or `collect` on `dataset`."""
    augmentation = Augmentation(**description["augmentation"])
    return recipe_of(description).problem.task(model, dataset, augmentation)


def recipe_of(description: dict[str, Any]) -> Recipe:
    """The recipe behind a stored run. Before runs recorded it, `quick` meant `dgcnn`."""
    name = description["model"]
    return recipe_named(description.get("recipe", "dgcnn" if name == "quick" else name))


def _settings_in(out: str | Path | None) -> dict[str, Any]:
    if out is None or not (path := Path(out) / RESUME).exists():
        return {}
    return load_weights(path)[1]["settings"]


def _check_outputs(task: Task, dataset: Dataset, count: int | None) -> None:
    if not list(task.model.parameters()):
        raise ValueError(f"This {type(task.model).__name__} has no parameters to train.")
    if count is None or "points" not in dataset.train.tensors:
        return
    with evaluating(task.model) as device:
        shape = tuple(task.predict(dataset.train[:2].to(device)).shape)
    if shape[-1] != count:
        raise ValueError(
            f"{dataset.name} needs {count} scores along the last axis, one for each class, "
            f"but for two clouds this {type(task.model).__name__} gives {shape}."
        )


def _versions() -> dict[str, str]:
    packages = {"course3d": __version__, "torch": str(torch.__version__), "numpy": np.__version__}
    return packages | {"python": platform.python_version()}

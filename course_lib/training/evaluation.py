"""Running a model over a split without training it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm

from ..data import Samples
from ..notebook.cache import load_or_compute
from . import parallel
from .task import Task

_MIN_CACHED_SECONDS = 0.1


@contextmanager
def evaluating(model: nn.Module) -> Iterator[torch.device]:
    """Evaluation mode without gradients, for the length of the block. Yields the device."""
    was_training = model.training
    model.eval()
    try:
        with torch.no_grad():
            yield next(model.parameters()).device
    finally:
        model.train(was_training)


def in_batches(
    answer: Callable[[Samples], Samples], model: nn.Module, inputs: Samples, batch_size: int = 16
) -> Samples:
    """`answer(batch)` for all of `inputs`, on the model's device and in evaluation mode."""
    with evaluating(model) as device:
        batches = (inputs[i : i + batch_size] for i in range(0, len(inputs), batch_size))
        return Samples.join([answer(batch.to(device)).to("cpu") for batch in batches])


def collect(task: Task, samples: Samples, batch_size: int = 32) -> Samples:
    """The task's records for every sample, such as `.predicted`, on the CPU.

    A lesson caches them, as it does its runs.
    """
    if not len(samples):
        raise ValueError("There are no samples to evaluate.")
    compute = partial(in_batches, task.records, task.model, samples, batch_size)
    return load_or_compute(compute, _MIN_CACHED_SECONDS)


def evaluate(task: Task, samples: Samples, batch_size: int = 32) -> dict[str, float]:
    """The task's scores on `samples`, in evaluation mode."""
    return task.scores(collect(task, samples, batch_size))


def evaluate_together(task: Task, samples: Samples, batch_size: int) -> dict[str, float]:
    """As `evaluate`, for every process of a run to call. Each sample is scored by one of them."""
    if parallel.processes() == 1:
        return evaluate(task, samples, batch_size)
    rows = torch.arange(len(samples)).tensor_split(parallel.processes())[parallel.rank()]
    own = [collect(task, samples[rows], batch_size)] if len(rows) else []
    parts = [part for parts in parallel.from_all(own) for part in parts]
    return parallel.on_first(lambda: task.scores(Samples.join(parts)))


def settle_norms(task: Task, batches: list[Samples]) -> None:
    """Measure BatchNorm's statistics afresh, on training batches as evaluation would see them.

    The running averages lag behind the weights, and they come from augmented clouds with fewer
    points, whose maxima are smaller.
    """
    norms = {m: m.momentum for m in task.model.modules() if isinstance(m, _BatchNorm)}
    if not norms:
        return
    with evaluating(task.model) as device:
        try:
            for norm in norms:
                norm.reset_running_stats()
                norm.momentum = None  # a plain average over the batches
                norm.train()
            for batch in batches:
                task.predict(batch.to(device))
        finally:
            for norm, momentum in norms.items():
                norm.momentum = momentum

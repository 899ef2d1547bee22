"""Replaying a training step as one CUDA graph, instead of hundreds of launches from Python."""

import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..data import Samples
from ..layers import Penalised
from ..ops.validation import trust_values
from . import parallel
from .devices import Descent
from .task import Task

_WARM_UP_STEPS = 2  # the first compiles kernels and creates optimizer state; the second is observed
_MAX_BATCH_SHAPES = 4  # each graph keeps the memory of a whole step


def build_step(task: Task, descend: Descent, device: torch.device) -> Callable[[Samples], Tensor]:
    """Return a function that trains on one batch: from a CUDA graph where that is safe."""
    if device.type == "cuda" and parallel.processes() == 1 and is_replayable(task):
        return GraphedStep(task, descend, device)
    return partial(task.step, descend=descend)


def is_replayable(task: Task) -> bool:
    """Return whether the step is known to have no effect in Python, which a replay would skip.

    A user's task, layer, hook or replaced method may have one, such as a counter or a random draw.
    """
    is_patched = any(hasattr(type(task), name) for name in vars(task))
    if is_patched or not vars(type(task)).get("supports_cuda_graph"):
        return False
    return all(map(_is_library_module, task.model.modules()))


def _is_library_module(module: nn.Module) -> bool:
    hooks = (value for name, value in vars(module).items() if name.endswith("_hooks"))
    return (
        type(module).forward.__module__.startswith(("course_lib.", "torch.nn."))
        and type(module).__module__.startswith(("course_lib.", "torch.nn."))
        and not any(hooks)
        and not any(map(callable, vars(module).values()))
    )


class _Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Samples
    loss: Tensor


class GraphedStep:
    """Captures one graph for each batch shape, after ordinary steps on that shape.

    If one of those synchronizes with the host, as data-dependent shapes do, nothing is captured.
    """

    def __init__(self, task: Task, descend: Descent, device: torch.device) -> None:
        self.step = partial(task.step, descend=descend)
        self.stream = torch.cuda.Stream(device)
        self.captures: dict[tuple, _Capture] = {}
        self.step_counts: Counter[tuple] = Counter()
        self.is_enabled = True
        descend.move_rates_to(device)
        for layer in task.model.modules():
            if isinstance(layer, Penalised):
                layer.penalty = None  # its autograd graph would tie the weights to another stream

    def __call__(self, batch: Samples) -> Tensor:
        shapes = tuple(tensor.shape for tensor in batch.tensors.values())
        if shapes not in self.captures:
            if not self.is_enabled or len(self.captures) == _MAX_BATCH_SHAPES:
                return self.step(batch)
            self.step_counts[shapes] += 1
            if self.step_counts[shapes] <= _WARM_UP_STEPS:
                return self._warm_up(batch, observe=self.step_counts[shapes] == _WARM_UP_STEPS)
            try:
                self.captures[shapes] = self._capture(batch)
            except RuntimeError as error:  # torch does not report every synchronization
                warnings.warn(f"Training without a CUDA graph. Cause: {error}", stacklevel=2)
                self.is_enabled = False
                return self.step(batch)
        capture = self.captures[shapes]
        for name, tensor in batch.tensors.items():
            capture.batch.tensors[name].copy_(tensor)
        capture.graph.replay()
        return capture.loss.clone()

    def _warm_up(self, batch: Samples, observe: bool) -> Tensor:
        """Take an ordinary step, on the stream that will be captured."""
        caller = torch.cuda.current_stream()
        self.stream.wait_stream(caller)
        with torch.cuda.stream(self.stream):
            loss = self._observe_step(batch) if observe else self.step(batch)
        caller.wait_stream(self.stream)
        return loss

    def _observe_step(self, batch: Samples) -> Tensor:
        """Take a step, and disable capturing if torch reports any synchronization in it."""
        mode, warns_always = torch.cuda.get_sync_debug_mode(), torch.is_warn_always_enabled()
        with warnings.catch_warnings(record=True, action="always") as reports, trust_values():
            torch.cuda.set_sync_debug_mode("warn")
            torch.set_warn_always(True)
            reports.clear()  # torch warns that this mode is a prototype
            try:
                loss = self.step(batch)
                self.is_enabled = not any("synchroniz" in str(report.message) for report in reports)
            finally:
                torch.set_warn_always(warns_always)
                torch.cuda.set_sync_debug_mode(mode)
        return loss

    def _capture(self, batch: Samples) -> _Capture:
        graph = torch.cuda.CUDAGraph()
        static_batch = Samples(**{name: tensor.clone() for name, tensor in batch.tensors.items()})
        capture = torch.cuda.graph(graph, stream=self.stream, capture_error_mode="thread_local")
        with torch.cuda.stream(self.stream), capture:  # a failed capture would keep its stream
            loss = self.step(static_batch)
        return _Capture(graph, static_batch, loss)

"""The one training loop."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from ..data import Samples
from ..notebook import cache, interrupts
from . import parallel
from .checkpoint import Checkpoint, History, checksum
from .cuda_graphs import build_step
from .devices import Descent, move_if_small, pick_device, reuse_freed_memory
from .evaluation import evaluate_together, settle_norms
from .run_cache import CachedRun
from .run_lock import lock_run
from .schedule import Schedule
from .task import Task

_SETTLING_BATCHES = 12


def fit(
    task: Task,
    samples: Samples,
    schedule: Schedule,
    *,
    device: str | torch.device = "auto",
    out: str | Path | None = None,
    description: dict[str, Any] | None = None,
    on_report: Callable[[History], object] | None = None,
    progress_bar: bool = True,
    keep_last: bool = False,
) -> History:
    """Train `task.model` on `samples`, less a validation split that is cut from them.

    However the run ends, the model is left in evaluation mode with its best validated weights.
    With a folder `out`, those weights are saved as they improve, along with `description`, and
    calling again with the same settings resumes. `on_report` is called after each validation.
    `keep_last` keeps the last weights instead, for a validation split too small to choose by.

    In a lesson (see `notebook.enable_resuming`), a run without `out` is cached, and an interrupt
    returns the history so far, with `finished` false.

    Under `torchrun` every process must call this alike. They divide each batch among them, and
    only the first writes, prints and calls `on_report`.
    """
    device = pick_device(device)
    parallel.join(device)
    if parallel.processes() > 1 and len(set(parallel.from_all(checksum(samples)))) > 1:
        raise ValueError(
            "The processes hold different training data. Give every machine the same files, "
            "or copy the first one's cache to the others."
        )
    reuse_freed_memory()
    interrupts.defer_interrupts()
    task.model.to(device).eval()
    key = None if out is not None else cache.compute_key(task, samples, schedule, keep_last)
    cached_run = CachedRun(key, task.model) if key else None
    if cached_run and (history := cached_run.load_finished()):
        if on_report:
            on_report(history)
        return history
    run = _Run(task, samples, schedule, device, keep_last)
    with lock_run(out), ExitStack() as stack:
        checkpoint: Checkpoint | CachedRun | None = cached_run
        if cached_run:
            stack.callback(cached_run.flush)
        if out is not None:
            checkpoint = Checkpoint(Path(out), task, samples, schedule, description or {})
        if checkpoint:
            run.history, run.best = checkpoint.restore(run.descend.optimisers)
        _train_to_end(run, checkpoint, on_report, progress_bar)
    return run.history


def _train_to_end(
    run: "_Run",
    checkpoint: Checkpoint | CachedRun | None,
    on_report: Callable[[History], object] | None,
    progress_bar: bool,
) -> None:
    task, device, first = run.task, run.device, parallel.rank() == 0
    bar = tqdm(
        total=100,
        file=sys.stdout,  # nbgrader reads anything on stderr as a failure
        disable=not (progress_bar and first) or run.history.finished,
        mininterval=0.5 if sys.stdout.isatty() else 5,
        bar_format="{percentage:3.0f}%|{bar:20}| {elapsed}<{remaining} {desc}",
    )
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            while not (run.history.finished or run.is_interrupted):
                run.advance(lambda progress: bar.update(min(100, 100 * progress) - bar.n))
                if checkpoint and not run.is_interrupted:  # resuming repeats a partial epoch
                    checkpoint.save(run.history, run.best, run.descend.optimisers)
                row = run.history.rows[-1]
                score = f"validation {task.monitor} {row[task.monitor]:.3f}"
                bar.set_description_str(f"epoch {row['epoch']:.0f}, {score}", refresh=False)
                if on_report and first:
                    on_report(run.history)
    finally:
        bar.close()
        if run.best:
            task.model.load_state_dict(run.best)
        task.model.eval()
    if run.is_interrupted:
        interrupts.print_once(interrupts.INTERRUPTED_MESSAGE)


def _now() -> float:
    """One clock for all processes, so that they take the same steps at the same rates."""
    return parallel.on_first(time.perf_counter)


class _Run:
    """The state of `fit` between validations."""

    def __init__(
        self,
        task: Task,
        samples: Samples,
        schedule: Schedule,
        device: torch.device,
        keep_last: bool,
    ) -> None:
        self.task, self.schedule, self.device, self.keep_last = task, schedule, device, keep_last
        # The same split for every seed, so that runs can be compared.
        splits = samples.split(schedule.validation_fraction)
        self.train, self.validation = (move_if_small(split, device) for split in splits)
        if len(self.train) < 2:
            raise ValueError(f"Training needs at least 3 samples, but there are {len(samples)}.")
        # Batches differ in size by one at most, so none is left with a single sample.
        self.steps = max(1, len(self.train) // max(schedule.batch_size, 2 * parallel.processes()))
        parallel.copy_first(task.model)
        self.descend = Descent(task.optimisers(schedule), device, task.model)
        self.take_step = build_step(task, self.descend, device)
        self.history = History()
        self.best: dict[str, Tensor] = {}
        self.origin: float | None = None  # when the run began, had it never been interrupted
        self.validation_seconds = 0.0
        self.is_interrupted = False

    def advance(self, show: Callable[[float], object]) -> None:
        """Train whole epochs, or to the end of the budget or an interrupt, then validate."""
        last = self.history.rows[-1] if self.history.rows else {"epoch": 0, "seconds": 0}
        began, step = _now(), round(last["epoch"] * self.steps)
        if self.origin is None:
            self.origin = began - last["seconds"]
        losses, first_step = [], step
        self.task.model.train()
        while True:
            seed = self.schedule.seed * 1_000_003 + step // self.steps  # so a resumed run repeats
            torch.manual_seed(seed + 500_000)  # dropout
            generator = torch.Generator().manual_seed(seed)
            order = torch.randperm(len(self.train), generator=generator).to(self.train.device)
            for rows in order.tensor_split(self.steps):
                batch = self.train[rows].to(self.device)
                if self.task.augment:
                    batch = self.task.augment(batch, generator)
                self.descend.scale_rates(self.schedule.rate_factor(self.progress(step)))
                losses.append(self.take_step(parallel.share(batch)))
                step += 1
                show(progress := self.progress(step))
                self.is_interrupted = progress < 1 and interrupts.is_interrupted()
                if is_last := progress >= 1 or self.is_interrupted:
                    break
            if is_last or self.schedule.epochs or self.is_validation_due(_now() - began):
                break
        step_losses = torch.stack(parallel.from_all(torch.stack(losses).float().cpu())).mean(0)
        for epoch_losses in step_losses.split(self.steps):
            first_step += len(epoch_losses)
            self.history.losses.append([first_step / self.steps, float(epoch_losses.mean())])
        self.validate(step / self.steps, float(step_losses.mean()))
        self.history.finished = progress >= 1

    def is_validation_due(self, seconds: float) -> bool:
        """Against the clock: a twentieth of the time, or up to a sixth to validate eight times."""
        interval = min(20 * self.validation_seconds, 60 * (self.schedule.minutes or 0) / 8)
        return seconds > max(interval, 5 * self.validation_seconds)

    def seconds(self) -> float:
        return _now() - (self.origin or 0)

    def progress(self, step: int) -> float:
        if self.schedule.minutes is None:
            return step / ((self.schedule.epochs or 1) * self.steps)
        return (self.seconds() + 1.5 * self.validation_seconds) / (60 * self.schedule.minutes)

    def validate(self, epoch: float, loss: float) -> None:
        if not math.isfinite(loss):
            raise FloatingPointError(
                f"The loss became {loss} in epoch {math.ceil(epoch)}. "
                "Look for NaN in the data, or lower the learning rate."
            )
        began = _now()
        batches = torch.arange(len(self.train)).tensor_split(self.steps)[:_SETTLING_BATCHES]
        settle_norms(self.task, [self.train[rows] for rows in batches])
        parallel.copy_first(self.task.model)
        with cache.suspend_cache():
            scores = evaluate_together(self.task, self.validation, self.schedule.batch_size)
        self.validation_seconds = _now() - began
        rows, name = self.history.rows, self.task.monitor
        rows.append({"epoch": epoch, "seconds": self.seconds(), "loss": loss, **scores})
        gain = rows[-1][name] - rows[self.history.best][name]
        if self.keep_last or not (gain < 0 if self.task.higher_is_better else gain > 0):
            self.history.best = len(rows) - 1
            self.best = {k: v.detach().clone() for k, v in self.task.model.state_dict().items()}

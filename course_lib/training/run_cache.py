"""Keeping a notebook's runs in the result cache, so that a cell resumes or skips its training."""

import copy
import time
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..notebook import cache
from ..notebook.interrupts import print_once
from .checkpoint import History, load_optimizer_state

_WRITE_INTERVAL_SECONDS = 10  # the cache may be on a slow network drive


class _Snapshot(NamedTuple):
    history: History
    best: dict[str, Tensor]
    last: dict[str, Tensor]  # empty once the run has finished, as is the next
    optimizer_states: list[dict]


class CachedRun:
    """Has the methods of `Checkpoint`. `key` must cover the task, the samples and the settings."""

    def __init__(self, key: str, model: nn.Module) -> None:
        self._key, self._model = key, model
        self._snapshot: _Snapshot | None = cache.read_entry(key)
        self._is_written, self._written_at = True, time.monotonic()

    def load_finished(self) -> History | None:
        """If the run has finished before, load its best weights and return its history."""
        if self._snapshot is None or not self._snapshot.history.finished:
            return None
        self._model.load_state_dict(self._snapshot.best)
        print_once("Loaded finished training from the cache: its code and settings are unchanged.")
        return self._snapshot.history

    def restore(self, optimisers: list[torch.optim.Optimizer]) -> tuple[History, dict[str, Tensor]]:
        if self._snapshot is None:
            return History(), {}
        history, best, last, optimizer_states = self._snapshot
        self._model.load_state_dict(last)
        for optimiser, state in zip(optimisers, optimizer_states, strict=True):
            load_optimizer_state(optimiser, state)
        print_once(f"Resuming after epoch {history.rows[-1]['epoch']:.0f}.")
        return history, best

    def save(
        self, history: History, best: dict[str, Tensor], optimisers: list[torch.optim.Optimizer]
    ) -> None:
        snapshot = _Snapshot(history, best, {}, [])
        if not history.finished:
            states = [optimiser.state_dict()["state"] for optimiser in optimisers]
            snapshot = _Snapshot(history, best, self._model.state_dict(), states)
        self._snapshot, self._is_written = copy.deepcopy(snapshot), False
        if time.monotonic() - self._written_at > _WRITE_INTERVAL_SECONDS:
            self.flush()

    def flush(self) -> None:
        """Write the last snapshot, if that has not been done."""
        if not self._is_written:
            cache.write_entry(self._key, self._snapshot)
            self._is_written, self._written_at = True, time.monotonic()

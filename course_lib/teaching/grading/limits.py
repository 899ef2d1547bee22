"""Enforcing limits on a worker and its descendants, from outside the sandbox."""

import contextlib
import threading
import time
from typing import NamedTuple

import psutil

_POLL_SECONDS = 0.1


class Limits(NamedTuple):
    seconds: float
    memory_bytes: int = 2 << 30
    process_count: int = 12


class Monitor:
    """Kills `process` and its descendants when a request exceeds its limits."""

    def __init__(self, process: psutil.Process) -> None:
        self._process = process
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._limits: Limits | None = None
        self._start_time = 0.0
        self._violation = ""
        threading.Thread(target=self._poll_until_closed, daemon=True).start()

    def start_request(self, limits: Limits) -> None:
        with self._lock:
            self._limits, self._start_time = limits, time.monotonic()

    def finish_request(self) -> str:
        """Return the limit that was exceeded, as a verb phrase, or an empty string."""
        with self._lock:
            self._limits = None
            return self._violation

    def enforce_limits(self) -> None:
        with self._lock:
            if self._limits and not self._violation:
                self._violation = self._find_violation(self._limits)
                if self._violation:
                    self._kill_processes()

    def close(self) -> None:
        self._closed.set()
        self._kill_processes()

    def _poll_until_closed(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            self.enforce_limits()

    def _find_violation(self, limits: Limits) -> str:
        processes = self._list_processes()
        if len(processes) > limits.process_count:
            return "started too many processes"
        # RSS counts the pages that forks share once for each; PSS does not, but is slow to read.
        if all(_sum_memory(processes, field) > limits.memory_bytes for field in ("rss", "pss")):
            return f"took more than {limits.memory_bytes / 2**30:g} GB of memory"
        is_late = time.monotonic() - self._start_time > limits.seconds
        return f"ran for {round(limits.seconds, 1):g} s" if is_late else ""

    def _list_processes(self) -> list[psutil.Process]:
        try:
            return [self._process, *self._process.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []

    def _kill_processes(self) -> None:
        for process in self._list_processes():
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()


def _sum_memory(processes: list[psutil.Process], field: str) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            size = process.memory_info().rss
            if field == "pss":
                with contextlib.suppress(psutil.AccessDenied):
                    size = getattr(process.memory_full_info(), "pss", size)
            total += size
    return total

"""Making a notebook's long cells safe to interrupt and quick to repeat."""

import os

from ..frontend import kernel
from . import cache, interrupts
from .cache import cached, clear_cache
from .interrupts import interruptible

__all__ = ["cached", "clear_cache", "enable_resuming", "interruptible"]


def enable_resuming() -> None:
    """In this kernel, cache runs and evaluations, and let an interrupt end training cleanly.

    Every lesson's `begin` calls this. It does nothing outside a kernel.
    `COURSE3D_CACHE_RESULTS=0` disables the cache.
    """
    if (current_kernel := kernel()) is not None:
        interrupts.install_handlers(current_kernel.shell)
        cache.set_enabled(os.environ.get("COURSE3D_CACHE_RESULTS") != "0")

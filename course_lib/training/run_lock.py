"""One training at a time in a run directory."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from ..files import remove_temporary_files
from ..outputs import lock_directory
from .checkpoint import METRICS, RESUME, WEIGHTS
from .parallel import on_first

_locked_directory: ContextVar[str | Path | None] = ContextVar("locked_directory", default=None)


@contextmanager
def lock_run(run_directory: str | Path | None) -> Iterator[None]:
    """Lock `run_directory`, unless it is None or the caller has locked it already.

    Under `torchrun` every process must call this. Rank 0 holds the lock, and all ranks raise
    `OutputError` if another command holds it.
    """
    if run_directory is None or run_directory == _locked_directory.get():
        yield
        return

    def acquire_lock() -> None:
        stack.enter_context(lock_directory(Path(run_directory)))
        for name in (METRICS, RESUME, WEIGHTS):
            remove_temporary_files(Path(run_directory, name))

    with ExitStack() as stack:
        on_first(acquire_lock)
        stack.callback(_locked_directory.reset, _locked_directory.set(run_directory))
        yield

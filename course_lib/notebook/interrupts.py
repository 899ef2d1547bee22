"""Interrupting a notebook's training without losing the model or leaving the cell half run.

Once a cell begins to train, the first interrupt only sets a flag. Each training loop of that cell
then ends at its next step, and the rest of the cell runs on the models so far. So every name that
later cells use is defined, and none keeps the value of an earlier run. The cell ends as failed,
which stops Run All. A second interrupt raises `KeyboardInterrupt` at once.
"""

import signal
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

INTERRUPTED_MESSAGE = (
    "Interrupted. The results of this cell come from unfinished training, and later cells will use "
    "them. Run this cell again to resume."
)
LATE_INTERRUPT_MESSAGE = "Interrupted after the last step of training, so this cell is complete."


@dataclass
class _CellState:
    is_interrupted: bool = False
    printed_messages: set[str] = field(default_factory=set)


_cell = _CellState()
_is_installed = False


def install_handlers(shell: Any) -> None:
    """Register with an IPython shell, once."""
    global _is_installed
    if not _is_installed:
        shell.events.register("pre_run_cell", _reset_cell_state)
        shell.events.register("post_run_cell", _finish_cell)
        shell.set_custom_exc((KeyboardInterrupt,), _show_interrupt)
        _is_installed = True


def defer_interrupts() -> None:
    """Until this cell ends, let the first interrupt set `is_interrupted` instead of raising."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if _is_installed and is_main_thread and has_default_handler:
        signal.signal(signal.SIGINT, _handle_interrupt)


def is_interrupted() -> bool:
    return _cell.is_interrupted


def interruptible[Step](steps: Iterable[Step]) -> Iterator[Step]:
    """Yield `steps` for a training loop, and stop after the current one at an interrupt."""
    defer_interrupts()
    for step in steps:
        yield step
        if is_interrupted():
            print_once(INTERRUPTED_MESSAGE)
            return


def print_once(message: str) -> None:
    """Print `message`, unless this cell has printed it already."""
    if message not in _cell.printed_messages:
        _cell.printed_messages.add(message)
        print(message, flush=True)


def _handle_interrupt(signal_number: int, frame: object) -> None:
    if _cell.is_interrupted:
        raise KeyboardInterrupt
    _cell.is_interrupted = True


def _reset_cell_state(info: Any = None) -> None:
    global _cell
    _cell = _CellState()


def _finish_cell(result: Any) -> None:
    if signal.getsignal(signal.SIGINT) is _handle_interrupt:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if _cell.is_interrupted and result is not None and result.success:
        if INTERRUPTED_MESSAGE not in _cell.printed_messages:
            print(LATE_INTERRUPT_MESSAGE, flush=True)
        result.error_in_exec = KeyboardInterrupt()
    _reset_cell_state()


def _show_interrupt(shell: Any, kind: type, error: BaseException, *_: Any, **__: Any) -> None:
    """Replace the traceback, which would show only where in the library the interrupt arrived."""
    message = (
        "Interrupted before the end of this cell. Run it again before you run later cells; "
        "finished training is not repeated."
    )
    shell._showtraceback(kind, error, [message])

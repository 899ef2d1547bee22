"""Running an answer so that it cannot hang, make noise, or lean on the library's version."""

import contextlib
import io
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch


class TooSlow(BaseException):
    """Not an `Exception`, so that an answer's own `except Exception` lets it through."""


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raise `TooSlow` in the block after `seconds`. Windows has no such timer."""
    if not hasattr(signal, "setitimer") or threading.current_thread() != threading.main_thread():
        yield
        return

    def expire(*_: object) -> None:
        compiler = sys.modules.get("numba.core.compiler_lock")
        if not (compiler and compiler.global_compiler_lock.is_locked()):
            raise TooSlow
        signal.setitimer(signal.ITIMER_REAL, seconds, 0.5)  # a kernel's first call is not at fault

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds, 0.5)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


class _Head(io.StringIO):
    """Keeps the start of what is written, so that printing in a loop costs no memory."""

    def write(self, text: str) -> int:
        super().write(text[: max(0, 2000 - self.tell())])
        return len(text)


@contextlib.contextmanager
def contained(seed: int) -> Iterator[io.StringIO]:
    """Capture output, since nbgrader fails a cell that writes to stderr, and spare torch's seed."""
    printed = _Head()
    with (
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
        warnings.catch_warnings(),
        torch.random.fork_rng([]),
        torch.inference_mode(False),  # a stale answer is checked in the middle of any computation
        torch.enable_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        warnings.simplefilter("ignore")
        torch.default_generator.manual_seed(seed)
        yield printed


class LargestTensor(torch.overrides.TorchFunctionMode):
    """As a context, it notes in `size` the most entries of any tensor that torch returns."""

    size = 0

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **kwargs or {})
        if isinstance(result, torch.Tensor):
            self.size = max(self.size, result.numel())
        return result


@contextlib.contextmanager
def watching(forbidden: Iterable[Callable[..., Any]]) -> Iterator[list[str]]:
    """Yield a list that gains the name of each forbidden function or class that is called."""
    names: dict[CodeType, str] = {}
    for item in forbidden:
        for member in vars(item).values() if isinstance(item, type) else [item]:
            while hasattr(member, "__wrapped__"):  # a decorator's code is shared with others
                member = member.__wrapped__
            if hasattr(member, "__code__"):
                name = "version" if item.__name__ == "reference" else item.__name__
                names[member.__code__] = f"the library's {name}"
    called: list[str] = []

    def notice(frame: FrameType, event: str, function: object) -> None:
        if event == "call" and frame.f_code in names and not called:
            called.append(names[frame.f_code])
        elif event == "c_call" and function is sys.setprofile and frame.f_globals is not globals():
            called.append("sys.setprofile, which would hide a call of the library's version")

    previous, in_threads = sys.getprofile(), threading.getprofile()
    threading.setprofile(notice)
    sys.setprofile(notice)
    try:
        yield called
    finally:
        sys.setprofile(previous)
        threading.setprofile(in_threads)

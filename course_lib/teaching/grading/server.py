"""The fork server: imports torch and IPython once, and forks an isolated worker for each notebook.

It runs inside bubblewrap. Its only input, after the lesson's name and imports, is one socket a
notebook, which it never reads. So no fork inherits a secret or anything of another student's.
"""

import contextlib
import ctypes
import gc
import os
import signal
import socket
from pathlib import Path
from typing import NoReturn

from ...exercises.catalogue import exercises_of
from ...exercises.verdicts import draw_cases, run_answer
from .namespaces import fork_into_pid_namespace, isolate_process
from .sandbox import copy_compiled_kernels
from .shell import NotebookShell
from .wire import send
from .worker import prepare_shell, redirect_to_null, serve_requests

_MADV_COLLAPSE = 25


def serve(lesson: str, *imports: str) -> None:
    """Fork a worker for each socket that arrives on stdin, itself a socket, until that closes."""
    control = socket.socket(fileno=os.dup(0))
    redirect_to_null(0, 1)
    shell = prepare_shell(lesson)
    _warm_up(lesson, imports)
    gc.freeze()
    _collapse_into_huge_pages()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps the workers
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as connection:
            if fork_into_pid_namespace() == 0:
                control.close()
                _run_worker(shell, connection)


def _warm_up(lesson: str, imports: tuple[str, ...]) -> None:
    """Load the modules and kernels that each worker would otherwise load again."""
    for statement in imports:
        with contextlib.suppress(ImportError):  # only an answer that needs it reports it
            exec(statement, {})
    for exercise in exercises_of(lesson).values():
        for case in draw_cases(exercise, 0)[:1]:
            run_answer(exercise, exercise.reference, [case], 0)


def _collapse_into_huge_pages() -> None:
    """Shrink the page tables, which each fork copies. Before Linux 6.1 this does nothing."""
    madvise = ctypes.CDLL(None).madvise
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        addresses, permissions, _, _, inode, *_ = line.split()
        if permissions == b"rw-p" and inode == b"0":  # private and anonymous
            start, end = (int(address, 16) for address in addresses.split(b"-"))
            madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), _MADV_COLLAPSE)


def _run_worker(shell: NotebookShell, connection: socket.socket) -> NoReturn:
    requests, replies = connection.makefile("rb"), connection.makefile("wb")
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        try:
            isolate_process()
            copy_compiled_kernels()
        except OSError as error:
            send(replies, str(error).encode())
        else:
            serve_requests(shell, requests, replies)
    finally:
        os._exit(0)

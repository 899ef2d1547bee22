"""Starting workers, by a fork of the server or as new processes, and sending them requests."""

import contextlib
import logging
import os
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, NamedTuple

import cloudpickle
import psutil

from .limits import Limits, Monitor
from .sandbox import LIBRARY, SERVER_OPTIONS
from .wire import READY, Job, StatementRequest, receive, send

STARTUP_SECONDS = 300  # includes the compilation of Numba kernels
_WORKER_ENVIRONMENT = {
    **{f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA")},
    "CUDA_VISIBLE_DEVICES": "",
    "MPLBACKEND": "agg",
    "NUMBA_THREADING_LAYER": "workqueue",  # OpenMP's layer aborts in a fork
    "PIP_NO_INDEX": "1",  # `!pip install` fails at once instead of retrying
    "TORCHDYNAMO_DISABLE": "1",  # `torch.compile` would spend the whole timeout
}
_SERVE = (
    "import gc, importlib, os, sys; gc.disable()\n"  # a fifth quicker to start
    "_, paths, module, *arguments = sys.argv; sys.path[:0] = paths.split(os.pathsep)\n"
    "importlib.import_module(f'course_lib.teaching.grading.{module}').serve(*arguments)"
)


class GradingError(Exception):
    """The fault is not the student's, so no score may be given."""


class WorkerStoppedError(Exception):
    """A request exceeded a limit or ended the worker. The message is a verb phrase."""


class _Worker(NamedTuple):
    requests: IO[bytes]
    replies: IO[bytes]
    monitor: Monitor
    server: subprocess.Popen[bytes] | None = None  # of which it is a fork


class Launcher:
    """Starts the workers of one lesson, from any thread. An empty `sandbox` means no isolation.

    With `server_imports`, which are import statements, the workers are forks of one server.
    """

    def __init__(
        self, lesson: str, sandbox: list[str], server_imports: Sequence[str] | None = None
    ) -> None:
        self._lesson, self._sandbox = lesson, sandbox
        self._server_imports = server_imports or ()
        self._uses_server = bool(sandbox) and server_imports is not None
        self._server: subprocess.Popen[bytes] | None = None
        self._has_forked = False
        self._lock, self._server_resources = threading.Lock(), contextlib.ExitStack()

    def start_worker(self, resources: contextlib.ExitStack) -> _Worker:
        """Return a worker that has run no student code. Closing `resources` kills it."""
        with self._lock:
            if self._uses_server:
                try:
                    return self._fork_worker(resources)
                except (OSError, GradingError) as error:
                    self.close()
                    if self._has_forked:
                        raise GradingError(f"the fork server failed: {error}") from error
                    self._uses_server = False
                    logging.getLogger(__name__).warning(
                        "The fork server is unavailable (%s). Each notebook starts its own "
                        "sandbox, which is equally isolated but slower.",
                        error,
                    )
        return self._spawn_worker(resources)

    def close(self) -> None:
        self._server_resources.close()
        self._server = None

    def _fork_worker(self, resources: contextlib.ExitStack) -> _Worker:
        if self._server is None or self._server.poll() is not None:
            self._server = self._start_server()
        connection, worker_end = socket.socketpair()
        resources.enter_context(connection)
        with worker_end:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
            socket.send_fds(self._control, [b"."], [worker_end.fileno()])
        connection.settimeout(STARTUP_SECONDS)
        # The kernel attaches the sender's process ID, as this PID namespace sees it.
        data, credentials, _, _ = connection.recvmsg(1, socket.CMSG_SPACE(12), socket.MSG_PEEK)
        connection.settimeout(None)
        replies = resources.enter_context(connection.makefile("rb"))
        if not data:
            _wait_for_exit(self._server, 10)  # or its log would lack the error
            raise GradingError(_read_last_line(self._server_log))
        if (greeting := receive(replies)) != READY:
            raise GradingError(greeting.decode())
        monitor = Monitor(psutil.Process(struct.unpack("3i", credentials[0][2])[0]))
        resources.callback(monitor.close)
        self._has_forked = True
        requests = resources.enter_context(connection.makefile("wb"))
        return _Worker(requests, replies, monitor, self._server)

    def _start_server(self) -> subprocess.Popen[bytes]:
        self.close()
        resources = self._server_resources
        self._control, server_end = socket.socketpair()
        self._server_log = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        command = self._build_command("server", *self._server_imports)
        # bubblewrap's `--die-with-parent` follows the thread that started it.
        parent_thread = resources.enter_context(ThreadPoolExecutor(1))
        resources.enter_context(self._control)
        with server_end:
            server = parent_thread.submit(
                lambda: subprocess.Popen(
                    [*self._sandbox, *SERVER_OPTIONS, *command],
                    stdin=server_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=self._server_log,
                    env=self._build_environment(),
                )
            ).result()
        resources.enter_context(server)
        resources.callback(server.kill)
        return server

    def _spawn_worker(self, resources: contextlib.ExitStack) -> _Worker:
        directory = resources.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        log = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        process = subprocess.Popen(
            [*self._sandbox, *self._build_command("worker")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            cwd=directory,
            env=self._build_environment(),
        )
        resources.enter_context(process)
        assert process.stdin and process.stdout
        monitor = Monitor(psutil.Process(process.pid))
        resources.callback(monitor.close)
        monitor.start_request(Limits(STARTUP_SECONDS))
        greeting, violation = receive(process.stdout), monitor.finish_request()
        if greeting != READY:
            raise GradingError(f"the worker did not start: {violation or _read_last_line(log)}")
        return _Worker(process.stdin, process.stdout, monitor)

    def _build_command(self, module: str, *arguments: str) -> list[str]:
        paths = os.pathsep.join(
            [str(LIBRARY.parent), *(path for path in sys.path if path.endswith("-packages"))]
        )
        return [sys.executable, "-I", "-c", _SERVE, paths, module, self._lesson, *arguments]

    def _build_environment(self) -> dict[str, str]:
        search_path = f"{Path(sys.executable).parent}:/usr/bin:/bin"
        minimal = {"HOME": "/tmp", "LANG": "C.UTF-8", "PATH": search_path}
        return (minimal if self._sandbox else dict(os.environ)) | _WORKER_ENVIRONMENT


def _read_last_line(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read().decode(errors="replace").strip().rpartition("\n")[2]


class Runner:
    """One notebook's connection to its worker. The first request after `close` starts a new one."""

    def __init__(self, launcher: Launcher) -> None:
        self._launcher, self._resources = launcher, contextlib.ExitStack()
        self._worker: _Worker | None = None

    @property
    def is_running(self) -> bool:
        return self._worker is not None

    def start(self) -> _Worker:
        self._worker = self._worker or self._launcher.start_worker(self._resources)
        return self._worker

    def run(self, request: Job | StatementRequest, limits: Limits, audit: bool = False) -> bytes:
        """Return the worker's reply. With `audit`, check the limits however quickly it comes."""
        worker, reply = self.start(), b""
        frame = cloudpickle.dumps(request)  # a case may hold a local function
        worker.monitor.start_request(limits)
        with contextlib.suppress(ConnectionError):
            send(worker.requests, frame)
            reply = receive(worker.replies)
        if audit:
            worker.monitor.enforce_limits()
        violation = worker.monitor.finish_request()
        if reply and not violation:
            return reply
        self.close()
        # bubblewrap exits a moment after the processes inside it.
        if worker.server and not violation and _wait_for_exit(worker.server, 0.2):
            raise GradingError("the fork server was killed")
        raise WorkerStoppedError(violation or "ended Python, or returned far too much")

    def close(self) -> None:
        self._worker = None
        with contextlib.suppress(ConnectionError):  # from flushing a request to a dead worker
            self._resources.close()


def _wait_for_exit(process: subprocess.Popen[bytes], timeout: float) -> bool:
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(timeout)
    return process.returncode is not None

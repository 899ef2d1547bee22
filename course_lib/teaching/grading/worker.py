"""The process that runs one notebook: statements in its shell, and each answer in a fork."""

import contextlib
import gc
import os
import pickle
import random
import signal
import sys
from typing import IO

import numpy as np
import torch

from ...exercises import guards, session, verdicts
from ...exercises.catalogue import exercises_of
from .cuda_fallback import GPU_PATTERN, enable_cpu_fallback
from .sandbox import copy_compiled_kernels
from .shell import NotebookShell, create_shell
from .wire import READY, Job, pack, pack_result, receive, send


def prepare_shell(lesson: str) -> NotebookShell:
    """Do the work that is the same for every notebook of `lesson`."""
    copy_compiled_kernels()
    session.begin_grading(lesson)
    return create_shell(exercises_of(lesson))


def serve(lesson: str) -> None:
    """Run one notebook in a new interpreter, with requests on stdin and replies on stdout."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    redirect_to_null(0, 1)
    shell = prepare_shell(lesson)
    gc.freeze()
    serve_requests(shell, requests, replies)


def redirect_to_null(*descriptors: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(null, descriptor)
    os.close(null)


def serve_requests(shell: NotebookShell, requests: IO[bytes], replies: IO[bytes]) -> None:
    """Reply to each request until the grader disconnects."""
    gc.enable()
    if sys.platform == "linux":
        _set_resource_limits()
    for seed_generator in (random.seed, np.random.seed, torch.default_generator.manual_seed):
        seed_generator(0)  # so that a regrade gives the same marks
    module_states = [(vars(module), vars(module).copy()) for module in (guards, verdicts)]
    process_id, has_cpu_fallback = os.getpid(), False
    redirect_to_null(2)  # until here, errors are not the student's and the grader reports them
    send(replies, READY)
    while frame := receive(requests):
        request = pickle.loads(frame)
        if isinstance(request, Job):
            for namespace, state in module_states:  # no cell can disable the guards
                namespace.update(state)
            reply = _run_job_in_fork(shell, request, (requests, replies))
        else:
            if not has_cpu_fallback and GPU_PATTERN.search(request.source):
                enable_cpu_fallback()
                has_cpu_fallback = True
            reply = pack_result(shell.run_statement(request))
            if os.getpid() != process_id:  # the statement called `os.fork`
                os._exit(0)
        send(replies, reply)


def _set_resource_limits() -> None:
    """Limit what could grow faster than the grader polls time and memory."""
    import resource

    limits = {"NOFILE": 256, "FSIZE": 32 << 20, "CORE": 0, "NPROC": 256}
    for name, limit in limits.items():
        resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))


def _run_job_in_fork(shell: NotebookShell, job: Job, streams: tuple[IO[bytes], ...]) -> bytes:
    """Return the packed outcomes. Whatever the answer breaks ends with the fork."""
    if sys.platform != "linux":  # where a fork is missing or unsafe, a worker does one job
        return _run_job(shell, job)
    read_descriptor, write_descriptor = os.pipe()
    if (child_id := os.fork()) == 0:
        try:
            os.setpgid(0, 0)
            for stream in streams:
                stream.close()
            send(os.fdopen(write_descriptor, "wb"), _run_job(shell, job))
        finally:
            os._exit(0)
    os.close(write_descriptor)
    with os.fdopen(read_descriptor, "rb") as pipe:
        reply = receive(pipe)
    with contextlib.suppress(ProcessLookupError, ChildProcessError):
        os.killpg(child_id, signal.SIGKILL)
        os.waitpid(child_id, 0)
    return reply


def _run_job(shell: NotebookShell, job: Job) -> bytes:
    stand_ins = {name: shell.references[name] for name in job.stand_ins}
    shell.user_ns.update(shell.answers | stand_ins)
    torch.set_num_threads(1)  # the threads that a cell started do not exist in a fork
    with shell.builtin_trap:
        outcomes = verdicts.run_answer(
            job.exercise, shell.answers.get(job.exercise.name), job.cases, 0
        )
    return pack([outcome for outcome, _ in outcomes])

"""Running one notebook's statements in a worker, and recovering from those that stop it."""

import sys
import time
from dataclasses import dataclass

from ...exercises import verdicts
from ...exercises.verdicts import Outcome, Verdict
from .answers import Answers
from .limits import Limits
from .runner import Launcher, Runner, WorkerStoppedError
from .wire import Job, StatementRequest, StatementResult, unpack, unpack_result

EXERCISE_SECONDS = 120  # for an answer that defeats the worker's own, shorter timeout
# Code that no answer depends on must leave memory and processes for the answers.
SCRATCH_LIMITS = Limits(seconds=2, memory_bytes=1 << 30, process_count=8)
SCRATCH_TOTAL_SECONDS = 6
REQUIRED_TOTAL_SECONDS = 90
_MIN_SECONDS = 0.3


@dataclass
class _Budget:
    """After `total_seconds`, statements get `_MIN_SECONDS`; after twice that, they are skipped."""

    limits: Limits
    total_seconds: float
    spent_seconds: float = 0

    def get_limits(self) -> Limits:
        remaining_seconds = self.total_seconds - self.spent_seconds
        if remaining_seconds < -self.total_seconds:
            raise WorkerStoppedError("came after too many slow statements")
        seconds = min(self.limits.seconds, max(remaining_seconds, _MIN_SECONDS))
        return self.limits._replace(seconds=seconds)


class Execution:
    """The state of one notebook. A statement that raises does not stop the rest of its cell.

    A statement that stops the worker is dropped: a new worker repeats the others without it.
    """

    def __init__(self, answers: Answers, launcher: Launcher) -> None:
        self.history: list[int] = []  # indices into `answers.steps`, in the order of execution
        self.errors: dict[int, str] = {}  # the exception that a statement raised
        self.dropped: dict[int, str] = {}  # why a statement was stopped
        self._answers, self._runner = answers, Runner(launcher)
        self._required_budget = _Budget(Limits(verdicts.SECONDS), REQUIRED_TOTAL_SECONDS)
        self._scratch_budget = _Budget(SCRATCH_LIMITS, SCRATCH_TOTAL_SECONDS)

    def run_statement(self, index: int) -> list[str]:
        """Return the exercises whose answer the statement replaced."""
        result = self._send_statement(index, restores=True)
        if result is None:
            return []
        self.history.append(index)
        self.errors.pop(index, None)
        if result.error:
            self.errors[index] = result.error
        return result.changed_names

    def list_retries(self) -> list[int]:
        """Return the failed statements that may stand above what they need."""
        steps, retries, rebound = self._answers.steps, [], set[str]()
        for index in reversed(self.history):
            statement = steps[index].statement
            if index not in self.errors:
                rebound |= set() if statement.is_stub else statement.binds
            elif "NameError" in self.errors[index] and rebound.isdisjoint(statement.binds):
                retries.append(index)
        return sorted(self._answers.required.intersection(retries))

    def run_job(self, job: Job) -> list[Outcome]:
        self._restore_state()
        try:
            return unpack(self._runner.run(job, Limits(EXERCISE_SECONDS)), len(job.cases))
        except WorkerStoppedError as error:
            return [Verdict("stopped", f"Your code was stopped: it {error}.")]
        finally:
            if sys.platform != "linux":  # the answer ran in the worker itself, not in a fork
                self.close()

    def close(self) -> None:
        self._runner.close()

    def _restore_state(self) -> None:
        while not self._runner.is_running:
            self._runner.start()
            for index in self.history:
                if index not in self.dropped and self._runner.is_running:
                    self._send_statement(index, restores=False)

    def _send_statement(self, index: int, restores: bool) -> StatementResult | None:
        step = self._answers.steps[index]
        statement = step.statement
        is_required = index in self._answers.required or statement.is_import
        budget = self._required_budget if is_required else self._scratch_budget
        answer_names = sorted(self._answers.names) if step.is_student_code else []
        request = StatementRequest(statement.source, answer_names, statement.is_stub)
        try:
            limits = budget.get_limits()
            if restores:
                self._restore_state()
            start_time = time.monotonic()
            try:
                reply = self._runner.run(request, limits, audit=not statement.is_definition)
            finally:
                budget.spent_seconds += time.monotonic() - start_time
            return unpack_result(reply)
        except WorkerStoppedError as error:
            self.dropped[index] = str(error)
        except ValueError:
            self.dropped[index] = "corrupted the connection to the grader"
            self.close()
        return None

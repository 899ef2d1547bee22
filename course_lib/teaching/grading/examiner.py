"""Marking one lesson's answers: they run in a worker, and are judged here."""

import contextlib
import hashlib
import inspect
import itertools
import json
import re
import threading
from pathlib import Path
from typing import NamedTuple

from ...exercises.catalogue import exercises_of
from ...exercises.exercise import Case, Exercise
from ...exercises.verdicts import Verdict, draw_cases, judge_outcomes
from ...files import write_text
from .answers import Answers
from .cells import printable
from .execution import Execution
from .runner import GradingError, Launcher
from .sandbox import LIBRARY
from .wire import Job, Plain

_judging = threading.Lock()  # judging changes the warning filters, which threads share
_IMPORT_ERROR = re.compile(
    r"Your code raised (?:ModuleNotFoundError: No module named ('[\w.]+')"
    r"|ImportError: cannot import name ('\w+' from '[\w.]+'))"
)


class Mark(NamedTuple):
    status: str  # that of a `Verdict`, or "unjudged" where the check itself failed
    message: str
    points: int
    review_cause: str = ""  # why a person must confirm `points`

    @property
    def needs_review(self) -> bool:
        return bool(self.review_cause) or self.status == "unjudged"


class _Check(NamedTuple):
    exercise: Exercise
    portable: Exercise  # what the worker may know of it
    cases: list[Case]


class Examiner:
    """With a directory `memo`, the same code is never run twice for the same checks and seed."""

    def __init__(
        self,
        lesson: str,
        launcher: Launcher,
        seed: int | None = None,
        private: Path | None = None,
        memo: Path | None = None,
    ) -> None:
        self.launcher, self.memo = launcher, memo
        self.exercises = exercises_of(lesson, private)
        self.checks = {name: _build_check(e, seed) for name, e in self.exercises.items()}
        self.public_checks = {
            name: self.checks[name] if e is self.exercises[name] else _build_check(e, seed)
            for name, e in exercises_of(lesson).items()
        }
        self.identity = [lesson, seed, _digest(LIBRARY), _digest(private) if private else ""]

    def mark(self, answers: Answers) -> dict[str, Mark]:
        """Raises `GradingError` if no answer could be run."""
        memo_path = self.memo and self.memo / f"{self._compute_key(answers)}.json"
        if memo_path and memo_path.exists():
            return {name: Mark(*mark) for name, mark in json.loads(memo_path.read_bytes()).items()}
        with contextlib.closing(Execution(answers, self.launcher)) as execution:
            marks = _Examination(self, answers, execution).mark_answers()
        # A busy machine can stop a right answer, and a missing package can be installed.
        is_final = all(
            mark.status == "passed"
            or not (mark.status == "stopped" or mark.needs_review or execution.dropped)
            for mark in marks.values()
        )
        if memo_path and is_final:
            write_text(memo_path, json.dumps(marks))
        return marks

    def _compute_key(self, answers: Answers) -> str:
        steps = [(index, answers.steps[index]) for index in answers.selected]
        content = [
            self.identity,
            [(index, step.statement.source, step.is_student_code) for index, step in steps],
            sorted(answers.checkpoints.items()),
            sorted(answers.syntax_errors.items()),
            sorted(answers.passed_checks),
        ]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()


class _Examination:
    """Judges each answer at its check, and a failed one again after the notebook's last cell."""

    def __init__(self, examiner: Examiner, answers: Answers, execution: Execution) -> None:
        self._examiner, self._answers, self._execution = examiner, answers, execution
        self._verdicts: dict[str, Verdict] = {}
        self._judged_states: dict[str, object] = {}

    def mark_answers(self) -> dict[str, Mark]:
        selected = set(self._answers.selected)
        for index in sorted(selected.union(self._answers.checkpoints)):
            if index in selected:
                self._run_statement(index)
            for name in self._answers.checkpoints.get(index, ()):
                self._update_verdict(name)
        for index in self._execution.list_retries():
            self._run_statement(index)
        for name in self._examiner.exercises:
            self._update_verdict(name)
        return {name: self._build_mark(name) for name in self._examiner.exercises}

    def _run_statement(self, index: int) -> None:
        for name in self._execution.run_statement(index):
            self._verdicts.pop(name, None)

    def _update_verdict(self, name: str) -> None:
        verdict = self._verdicts.get(name)
        if verdict and (verdict.passed or self._judged_states[name] == self._get_state(name)):
            return
        self._verdicts[name] = self._judge_answer(self._examiner.checks[name])
        self._judged_states[name] = self._get_state(name)

    def _get_state(self, name: str) -> object:
        """Return what must change before a failed answer is worth running again."""
        history, steps = self._execution.history, self._answers.steps
        if self._verdicts[name].status not in ("blank", "stopped"):
            return self._list_stand_ins(name), sum(steps[i].is_student_code for i in history)
        dependencies = self._answers.dependencies.get(name, set())
        return self._list_stand_ins(name), sum(index in dependencies for index in history)

    def _list_stand_ins(self, name: str) -> list[str]:
        """Return the failed exercises before `name` that the library has a version of."""
        earlier = itertools.takewhile(name.__ne__, self._examiner.exercises)
        failed = (n for n in earlier if n in self._verdicts and not self._verdicts[n].passed)
        return [n for n in failed if n in self._examiner.public_checks]

    def _judge_answer(self, check: _Check) -> Verdict:
        stand_ins = self._list_stand_ins(check.exercise.name)
        try:
            outcomes = self._execution.run_job(Job(check.portable, stand_ins, check.cases))
            with _judging:
                return judge_outcomes(check.exercise, check.cases, [(o, "") for o in outcomes])
        except (GradingError, OSError):
            raise
        except Exception as error:  # results so odd that the check cannot read them
            self._execution.close()
            return Verdict("unjudged", f"The check could not judge this ({type(error).__name__}).")

    def _build_mark(self, name: str) -> Mark:
        if self._verdicts[name].passed:
            return Mark("passed", "", self._examiner.exercises[name].points)
        verdict = self._explain_failure(name)
        message = printable(verdict.message)
        return Mark(verdict.status, message, 0, self._find_review_cause(name, message))

    def _explain_failure(self, name: str) -> Verdict:
        """Return the answer's verdict, or the earlier failure that caused it."""
        verdict, execution = self._verdicts[name], self._execution
        dependencies = self._answers.dependencies.get(name, set())
        for index in sorted(dependencies.intersection(execution.dropped)):
            cause = self._describe_dropped(index)
            return Verdict("stopped", f"Your answer depends on a statement that {cause}")
        if verdict.status == "blank":
            if error := self._answers.syntax_errors.get(name):
                message = f"The cell with your answer is not valid Python: {error}."
                return Verdict("crashed", message)
            for index in self._answers.definitions.get(name, ()):
                if index in execution.errors:
                    return Verdict("crashed", execution.errors[index])
        if verdict.status == "crashed" and execution.dropped:
            cause = self._describe_dropped(min(execution.dropped))
            return Verdict("crashed", f"{verdict.message} Before that, a statement {cause}")
        return verdict

    def _describe_dropped(self, index: int) -> str:
        first_line = self._answers.steps[index].statement.source.partition("\n")[0][:80]
        return f"was stopped, because it {self._execution.dropped[index]}: `{first_line}`."

    def _find_review_cause(self, name: str, message: str) -> str:
        verdict, steps = self._verdicts[name], self._answers.steps
        errors = [verdict.message] + [
            self._execution.errors.get(index, "")
            for index in sorted(self._answers.dependencies.get(name, ()))
            if verdict.status == "crashed" or "*" not in steps[index].statement.binds
        ]
        for match in filter(None, map(_IMPORT_ERROR.match, errors)):
            return printable(f"The answer needs {match[1] or match[2]}, which the grader lacks.")
        public_check = self._examiner.public_checks.get(name)
        if name not in self._answers.passed_checks or public_check is None:
            return ""
        # A private check may be stricter on purpose: the student saw only the public one.
        is_private = public_check is not self._examiner.checks[name]
        if is_private and self._judge_answer(public_check).passed:
            return ""
        return f'The saved output says "passed", but the grader disagrees. {message}'


def _build_check(exercise: Exercise, seed: int | None) -> _Check:
    return _Check(exercise, _portable(exercise), draw_cases(exercise, seed))


def _portable(exercise: Exercise) -> Exercise:
    """What the worker may know of an exercise: of a private one, only how to call the answer."""
    public = next(c for c in type(exercise).__mro__ if c.__module__.startswith("course_lib."))
    if public is type(exercise):
        return exercise
    if type(exercise).run is not public.run:  # type: ignore[attr-defined]
        raise ValueError(f"The private check {exercise.name} cannot have a `run` of its own.")
    portable = Plain() if inspect.isabstract(public) else public()
    for setting in ("name", "outputs", "differentiable", "descended"):
        setattr(portable, setting, getattr(exercise, setting))
    forbidden = (exercise.reference, *exercise.twins)
    portable.twins = tuple(f for f in forbidden if f.__module__.startswith("course_lib."))
    return portable


def _digest(folder: Path) -> str:
    sources = (path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()

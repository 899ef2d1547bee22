"""The functions that a notebook calls."""

import dis
import itertools
import os
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any

from ..notebook import enable_resuming
from .answers import Answer, Session, get_session
from .catalogue import exercises_of
from .implementation import Implementation
from .reports import card, report, report_progress

NameOrFunction = str | Callable[..., Any]


class CheckFailed(AssertionError):
    """Raised only under nbgrader, which awards a cell's points unless it raises."""

    def _render_traceback_(self) -> list[str]:  # feedback shows the diagnosis and no source
        return [str(self)]


_lesson: str | None = None
_is_grading = False


def begin(lesson: str) -> None:
    """Start a lesson, such as "04_pointnet". Calling this again changes nothing."""
    global _lesson
    exercises_of(lesson)  # raises for an unknown lesson
    _lesson = lesson
    _get_session(sys._getframe(1).f_globals)  # from here on, failed cells are noticed
    enable_resuming()


def begin_grading(lesson: str) -> None:
    """As `begin`, but in this process nothing is checked, and `use` gives the library's version."""
    global _is_grading
    _is_grading = True
    begin(lesson)


def check(answer: NameOrFunction) -> None:
    """Test an answer, given as itself or by its name, and say what is wrong with it, if anything.

    By name, the check also survives an answer cell that has a syntax error.
    """
    if _is_grading:
        return
    current = _find_answer(answer, sys._getframe(1).f_globals)
    verdict = current.update(force_check=True)
    current.session.last_checked_name = current.exercise.name
    report(current.exercise, verdict)
    if not verdict.passed and "NBGRADER_EXECUTION" in os.environ:
        raise CheckFailed(f"{current.exercise.name}: {verdict.message}")


def use(answer: NameOrFunction) -> Callable[..., Any]:
    """Return a function that calls the student's answer while it passes, and else the library's."""
    current = _find_answer(answer, sys._getframe(1).f_globals)
    if _is_grading or current.session.is_checking:  # the latter: called from inside an answer
        return current.exercise.reference
    current.update()
    implementation = Implementation(current)
    print(implementation.describe())
    return implementation


def hint(answer: NameOrFunction | None = None) -> None:
    """Show one more hint for an unsolved exercise; by default for the one that was checked last."""
    namespace = sys._getframe(1).f_globals
    session = _get_session(namespace)
    if not (answer := answer or session.last_checked_name):
        card("Which exercise?", 'Name it, as in `hint("name")`, or run its check first.')
        return
    current = _find_answer(answer, namespace)
    name, hints = current.exercise.name, current.exercise.hints
    if _is_grading or not session.hint_counts[name] or not current.update().passed:
        session.hint_counts[name] += 1
    for number, text in enumerate(hints[: session.hint_counts[name]], 1):
        card(f"Hint {number} of {len(hints)}.", text)


def progress() -> None:
    """Show the state of every exercise in the lesson, as its answer stands now."""
    if not _is_grading:
        answers = _get_session(sys._getframe(1).f_globals).answers.values()
        report_progress([a.exercise for a in answers], [a.update() for a in answers])


def _get_session(namespace: dict[str, Any]) -> Session:
    if _lesson is None:
        raise ValueError("No lesson has begun. Run the cells at the top of the notebook first.")
    return get_session(_lesson, namespace)


def _find_answer(answer: NameOrFunction, namespace: dict[str, Any]) -> Answer:
    if isinstance(answer, Implementation):
        return answer.answer
    session = _get_session(namespace)
    name = answer if isinstance(answer, str) else getattr(answer, "__name__", repr(answer))
    if name not in session.answers:
        known = ", ".join(session.answers)
        raise ValueError(f"This lesson has no exercise {name!r}. Its exercises are: {known}.")
    if isinstance(answer, str) or answer is session.get_global(name):
        return session.answers[name]
    return Answer(session, session.answers[name].exercise, answer)


def _list_used_answers(caller: FunctionType) -> list[Answer]:
    """Return the answers that `caller` names in `use("name")`, or all if a name is computed."""
    answers = _get_session(caller.__globals__).answers
    names = set(_find_use_arguments(caller.__code__, caller.__globals__))
    return [answer for name, answer in answers.items() if name in names or None in names]


def _find_use_arguments(code: CodeType, namespace: dict[str, Any]) -> Iterator[str | None]:
    instructions = (i for i in dis.get_instructions(code) if i.opname != "EXTENDED_ARG")
    for load, argument in itertools.pairwise(instructions):
        if load.opname in ("LOAD_GLOBAL", "LOAD_NAME") and namespace.get(load.argval) is use:
            yield argument.argval if argument.opname == "LOAD_CONST" else None
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _find_use_arguments(constant, namespace)


vars(use)["get_caller_hash_state"] = _list_used_answers  # read by `notebook.hashing`

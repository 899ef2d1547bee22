"""Trying one answer on fresh inputs."""

import re
import traceback
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .exercise import Case, Exercise, Mistake, Results
from .guards import TooSlow, contained, time_limit, watching

SECONDS = 15  # for an answer on one input; a right one takes a small fraction of this
# What torch's commonest complaints mean, by a pattern in their text.
_TRANSLATIONS = {
    "return_types": "With `dim`, `max`, `min`, `sort` or `topk` returns values and indices. "
    "Take `.values`.",
    "must match the size of tensor|could not be broadcast": "Shapes are lined up from the right. "
    "Is a `keepdim=True` or a `[:, None]` missing?",
    r"tensor [ab] \(0\)": "One of the two is empty: check the ends of your slices.",
    "step must be greater than zero": "A tensor is reversed with `.flip(0)`, not with `[::-1]`.",
    "Sizes of tensors must match": "`cat` and `stack` do not broadcast: `expand` first.",
    "same dtype|expected scalar type|float != ": "Two tensors differ in type. Whole numbers make "
    "an integer tensor, and NumPy's numbers a float64 one: add `.float()`.",
    "Dimension out of range": "That axis does not exist. Each reduction removes one, unless you "
    "pass `keepdim=True`.",
    "could not infer output dtype": "A mean needs real numbers: add `.float()`.",
    "must be Tensor, not float": "For a plain number, use `math` instead of `torch`.",
}


@dataclass(frozen=True)
class Verdict:
    status: str  # "passed", "not_run", "blank", "wrong", "crashed", or "stopped" at a limit
    message: str = ""
    case: Case | None = None  # the smallest input that failed
    got: Any = None
    expected: Any = None
    printed: str = ""

    @property
    def passed(self) -> bool:
        return self.status == "passed"


Outcome = Results | Verdict  # an answer's results on one input, or why there are none


def try_answer(exercise: Exercise, answer: Any, seed: int | None = None) -> Verdict:
    """Never raises for anything that the answer does. Without a seed the inputs are new."""
    cases = draw_cases(exercise, seed)
    return judge_outcomes(exercise, cases, run_answer(exercise, answer, cases, seed))


def draw_cases(exercise: Exercise, seed: int | None) -> list[Case]:
    rng = np.random.default_rng(seed)
    with contained(int(rng.integers(2**31))):
        return list(exercise.cases(rng))


def run_answer(
    exercise: Exercise, answer: Any, cases: list[Case], seed: int | None
) -> list[tuple[Outcome, str]]:
    """The first half of a check: for each case, up to one that stops it, what came and was printed.

    The seed is for answers that draw random numbers themselves.
    """
    if not callable(answer):
        message = (
            f"There is no function or class called {exercise.name}. "
            "Run the cell that defines it, and mend any error that it shows."
        )
        return [(Verdict("blank", message), "")]
    outcomes = []
    with contained(int(np.random.default_rng(seed).integers(2**31))) as printed:
        for case in cases:
            printed.seek(printed.truncate(0))
            outcomes.append((_run(exercise, answer, case), printed.getvalue()))
            if isinstance(outcomes[-1][0], Verdict):
                break
    return outcomes


def judge_outcomes(
    exercise: Exercise, cases: list[Case], outcomes: list[tuple[Outcome, str]]
) -> Verdict:
    """The second half, which runs none of the student's code."""
    failures: list[Verdict] = []
    with warnings.catch_warnings(action="ignore"):
        for case, (results, printed) in zip(cases, outcomes, strict=True):
            if isinstance(results, Verdict):
                return failures[0] if failures else replace(results, printed=printed)
            # On a tiny input two mistakes can give one result. A larger input tells them apart.
            standing = [f for f in failures if not exercise.rules_out(f.message, case, results)]
            try:
                exercise.verify(case, results)
            except Mistake as m:
                failures = [*standing, Verdict("wrong", str(m), case, m.got, m.expected, printed)]
    return failures[0] if failures else Verdict("passed")


def _run(exercise: Exercise, answer: Any, case: Case) -> Outcome:
    try:
        with watching((exercise.reference, *exercise.twins)) as called, time_limit(SECONDS):
            results = exercise.run(answer, case)
    except Mistake as mistake:
        return Verdict("wrong", str(mistake), case)
    except TooSlow:
        message = f"Your code was stopped after {SECONDS} s. Is there an endless loop?"
        return Verdict("stopped", message, case)
    except (Exception, SystemExit) as error:
        if isinstance(error, NotImplementedError) and not str(error):
            return Verdict("blank", "Replace `raise NotImplementedError` with your code.")
        return Verdict("crashed", describe_error(error), case)
    if called:
        return Verdict("wrong", f"Your answer calls {called[0]}. Write that part yourself.")
    return results


def describe_error(error: BaseException) -> str:
    """The error, and the last line of the student's own code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    ours = ("site-packages", "dist-packages", "course_lib")
    own = [f.line for f in frames if f.line and not any(word in f.filename for word in ours)]
    where = f" It happened at `{own[-1]}`." if own else ""
    advice = "".join(
        f" {words}" for key, words in _TRANSLATIONS.items() if re.search(key, str(error))
    )
    text = str(error)[:400].rstrip(".")
    return f"Your code raised {type(error).__name__}: {text}.{where}{advice}"

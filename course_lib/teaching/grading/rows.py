"""The rows of `grades.csv`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .gradebook import Entry, Item
from .policy import POLICY_NAME, Policy
from .selection import Attempt, find_unresolved
from .term import History, Term


class Row(NamedTuple):
    student: str
    notebook: str
    score: float | None  # empty, never 0, where grading failed
    max_score: int | None
    status: str  # "graded", "review", "failed", "unrecognised" or "missing"
    notes: str = ""
    written_score: float | None = None  # empty until every written answer is marked
    written_max: int | None = None
    to_mark: int | None = None
    days_late: int | None = None
    late_penalty: float | None = None  # of the points so far
    total: float | None = None  # empty until the grade is final
    attempt: str = ""


class Grade(NamedTuple):
    """A student's graded submission for one lesson."""

    row: Row
    history: History
    attempt: Attempt | None  # None if an earlier release kept no notebook
    entry: Entry
    items: list[Item]
    penalty_fraction: float
    file_notes: list[str]  # those notes that the student may read

    @property
    def total_so_far(self) -> float:
        return sum(item.points for item in self.items) - (self.row.late_penalty or 0)


def compute_grade(term: Term, history: History) -> Grade:
    """Apply the marks and the policy to the submission in the gradebook. Needs a transaction."""
    entry, items = term.gradebook.synchronize(
        history.lesson, history.student_id, history.notebook_id, history.accounts
    )
    attempt = next((a for a in history.attempts if a.id == entry.attempt_id), None)
    exercises = [item for item in items if not item.is_written]
    questions = [item for item in items if item.is_written]
    score, written_score = (sum((i.points for i in part), 0.0) for part in (exercises, questions))
    to_mark = sum(item.is_pending for item in questions)
    days_late = attempt.days_late if attempt else None
    penalty_fraction = term.policy.compute_penalty_fraction(days_late)
    penalty = round(penalty_fraction * max(0, score + written_score), 2)
    file_notes = [*_describe_file(history, attempt), *entry.result.notes]
    notes = [*file_notes, *_describe_items(entry, items), history.student.warning]
    needs_review = history.student.is_ambiguous or any(item.is_pending for item in exercises)
    if attempt and _may_be_late(history, attempt, term.policy):
        needs_review |= attempt.is_flagged_late
        notes.append(
            f"no late penalty, since the submission time is unknown (the file's time is "
            f"{term.policy.format_time(attempt.modified_at)}): set days_late in {POLICY_NAME}"
        )
    status = "review" if needs_review else "graded"
    if all(item.auto_score is None for item in exercises):
        status = "failed"
    row = Row(
        history.student.name,
        history.lesson,
        None if status == "failed" else round(score, 6),
        round(sum(item.max_score for item in exercises)),
        status,
        "; ".join(filter(None, notes)),
        None if to_mark else round(written_score, 6),
        round(sum(item.max_score for item in questions)),
        to_mark,
        days_late,
        None if days_late is None else penalty,
        round(score + written_score - penalty, 6) if status == "graded" and not to_mark else None,
        attempt.id if attempt else "",
    )
    return Grade(row, history, attempt, entry, items, penalty_fraction, file_notes)


def _may_be_late(history: History, attempt: Attempt, policy: Policy) -> bool:
    deadline = policy.get_deadline(history.lesson, history.student.name)
    if deadline is None or attempt.days_late is not None or not policy.late_penalty_per_day:
        return False
    return attempt.is_flagged_late or policy.count_days_late(attempt.modified_at, deadline) > 0


def _describe_file(history: History, attempt: Attempt | None) -> Iterator[str]:
    if attempt is None:
        yield "from an earlier grading"
        return
    if attempt.days_late or (attempt.days_late is None and attempt.is_flagged_late):
        yield "late"
    file_name = attempt.upload.file_name
    if others := [other for other in history.attempts if other.id != attempt.id]:
        is_tied = any(other.order == attempt.order and not other.is_untouched for other in others)
        yield (
            f"graded {file_name}, attempt {history.attempts.index(attempt) + 1} of "
            f"{len(history.attempts)}" + " (another has the same time)" * is_tied
        )
    elif file_name != f"{history.lesson}.ipynb":
        yield f"handed in as {file_name}"


def _describe_items(entry: Entry, items: list[Item]) -> Iterator[str]:
    for item in items:
        verdict = entry.result.get_verdict(item.name)
        if verdict and (verdict.needs_review or verdict.status == "stopped"):
            yield f"{item.name.removeprefix('check-')}: {verdict.review_cause or verdict.message}"
        if item.is_changed:
            yield f"{item.name} has changed since it was marked"
        elif item.manual.score is not None and not item.is_written:
            yield f"{item.name} was marked in formgrader"


def list_problem_rows(term: Term, attempts: Mapping[tuple[str, str], list[Attempt]]) -> list[Row]:
    """Return the `missing` and `unrecognised` rows.

    `attempts` has a key (student, lesson) for every other row.
    """
    problems = defaultdict(list)
    student_attempts: dict[str, list[Attempt]] = defaultdict(list)
    for upload in term.store.iter_uploads():
        if not upload.is_attempt:
            problems[term.registry.get_student(upload.account).name].append(upload)
    for (name, _), lesson_attempts in attempts.items():
        student_attempts[name] += lesson_attempts
    graded_lessons = {lesson for _, lesson in attempts}
    rows = []
    for student in term.registry.students:
        name = student.name
        missing = dict.fromkeys(graded_lessons, "") if student.is_in_roster else {}
        unrecognised_lessons = set()
        for problem in find_unresolved(problems[name], student_attempts[name], term.policy):
            if problem.status == "missing":
                missing[problem.lesson] = problem.problem
            elif (problem.file_name, name) in term.policy.ignored_files:
                missing.setdefault(problem.lesson, "")
            else:
                unrecognised_lessons.add(problem.lesson)
                rows.append(
                    Row(name, problem.file_name, None, None, problem.status, problem.problem)
                )
        for lesson, cause in missing.items():
            if (name, lesson) not in attempts and lesson not in unrecognised_lessons:
                cause = cause or "no notebook was handed in"
                rows.append(Row(name, lesson, None, None, "missing", cause))
    return rows

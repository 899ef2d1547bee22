"""Writing the tables, the feedback pages and the class report from the state of a term."""

import io
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from ...documents import write_csv
from ...outputs import OutputDirectory
from .attempts import StoredUpload
from .changes import Change, ChangeLog
from .class_report import LessonStatistics, render_class_report
from .exports import Export, write_totals
from .feedback import Outline, read_outline, render_feedback
from .policy import POLICY_NAME
from .rows import Grade, Row, compute_grade, list_problem_rows
from .selection import Attempt
from .term import History, Term

_REPORT_NAMES = (
    *("grades.csv", "attempts.csv", "report.html"),
    *("totals.csv", "totals.xlsx", "totals-canvas.csv", "totals-moodle.csv"),
)
_GRADES_PER_TRANSACTION = 50  # a commit waits for the disk, and formgrader waits for a commit
_ATTEMPT_COLUMNS = (
    *("student", "notebook", "attempt", "counts", "untouched"),
    *("submitted_at", "file_time", "days_late", "sources", "stored_as"),
)


class Summary(NamedTuple):
    rows: list[Row]
    changes: list[Change]  # those of this run
    warnings: list[str]
    export: Export | None = None


def check_reports_replaceable(output: OutputDirectory) -> None:
    """Raise `OutputError` if a person has edited a report, which a run would replace."""
    feedback_names = (name for name in output.list_names() if name.startswith("feedback/"))
    output.check_replaceable([*_REPORT_NAMES, *feedback_names])


def collect_marks(term: Term, log: ChangeLog) -> None:
    """Log formgrader's new marks, on which the selection of an attempt can depend.

    Grades that no run has reported are tracked now, so that a regrade lists how they change.
    """
    gradebook = term.gradebook
    for lesson in gradebook.list_lessons():
        labels = _read_outline(term, lesson).headings
        with gradebook.transaction():
            unreported_ids = set()
            for student_id, notebook_id in gradebook.list_submissions(lesson).items():
                previous = gradebook.find_entry(notebook_id)
                entry = gradebook.collect_marks(lesson, student_id, notebook_id)
                if entry != previous or not log.has_snapshot(notebook_id):
                    unreported_ids.add(notebook_id)
            for history in term.iter_histories(lesson):
                if history.notebook_id in unreported_ids:
                    log.track_grade(compute_grade(term, history), labels)


def _read_outline(term: Term, lesson: str) -> Outline:
    item_names = term.gradebook.get_max_scores(lesson)
    return read_outline(term.course.path("source", ".", lesson), item_names)


def write_reports(
    term: Term,
    log: ChangeLog,
    failures: Mapping[tuple[str, str], str],
    uploads: Iterable[StoredUpload],
    policy_warnings: Iterable[str],
) -> Summary:
    """Report on the whole term.

    `failures` has a cause for each (student, lesson) that this run could not grade.
    `uploads` are those of this run.
    """
    new_attempts = {
        (term.registry.get_student(upload.account).name, upload.lesson, upload.content_id)
        for upload in uploads
        if upload.status == "answered"
    }
    rows, statistics = [], []
    feedback_names: set[str] = set()
    attempts: dict[tuple[str, str], list[Attempt]] = {}
    max_totals: dict[str, float] = {}
    provisional: dict[tuple[str, str], float] = {}
    warnings = list(policy_warnings)
    for lesson in term.list_lessons():
        max_scores = term.gradebook.get_max_scores(lesson)
        outline = _read_outline(term, lesson)
        statistics.append(LessonStatistics(lesson, outline))
        max_totals |= {lesson: sum(max_scores.values())} if max_scores else {}
        histories = list(term.iter_histories(lesson))
        attempts |= {(history.student.name, lesson): history.attempts for history in histories}
        feedback_names.update(map(_get_feedback_name, histories))
        graded = [h for h in histories if (h.student.name, lesson) not in failures]
        untimed_count = 0
        for grade in _track_grades(term, log, graded, outline.headings):
            rows.append(grade.row)
            provisional[grade.row.student, lesson] = grade.total_so_far
            statistics[-1].add_grade(grade)
            feedback = render_feedback(grade, outline, term.policy)
            term.output.write_file(_get_feedback_name(grade.history), feedback)
            warnings += _describe_unused_attempts(grade, new_attempts)
            has_deadline = term.policy.get_deadline(lesson, grade.row.student) is not None
            untimed_count += has_deadline and grade.row.days_late is None
        if untimed_count:
            warnings.append(
                f"{lesson}: attempts without a submission time get no late penalty "
                f"({untimed_count}). Use --submitted-at, or days_late or use_file_times in "
                f"{POLICY_NAME}."
            )
    for (student, lesson), cause in failures.items():
        max_score = sum(exercise.points for exercise in term.exercises.get(lesson, {}).values())
        rows.append(Row(student, lesson, None, max_score or None, "failed", cause))
    for name in term.output.list_names():
        if name.startswith("feedback/") and name not in feedback_names:
            term.output.remove_file(name)  # its row was joined or split

    counted = {(row.student, row.notebook): row.attempt for row in rows}
    totals = {(row.student, row.notebook): row.total for row in rows}
    rows += list_problem_rows(term, attempts)
    rows.sort(key=lambda row: (row.student, row.notebook, row.notes))
    changes = log.list_changes()
    uncertain = {student.name for student in term.registry.students if student.warning}
    problems = [row for row in rows if row.status != "graded" or row.student in uncertain]
    report = render_class_report(problems, warnings, changes, statistics, term.policy)
    term.output.write_file("report.html", report)
    _write_table(term, "attempts.csv", _list_attempt_rows(term, attempts, counted))
    _write_table(term, "grades.csv", [Row._fields, *rows])
    with tempfile.TemporaryDirectory() as scratch:
        write_totals(Path(scratch), term.registry.students, max_totals, totals, provisional)
        for path in Path(scratch).iterdir():
            term.output.write_file(path.name, path.read_bytes())
    return Summary(rows, changes[log.initial_count :], warnings)


def _track_grades(
    term: Term, log: ChangeLog, histories: list[History], labels: Mapping[str, str]
) -> Iterator[Grade]:
    for batch in batched(histories, _GRADES_PER_TRANSACTION):
        with term.gradebook.transaction():
            grades = [compute_grade(term, history) for history in batch]
            for grade in grades:
                log.track_grade(grade, labels)
        yield from grades


def _get_feedback_name(history: History) -> str:
    return f"feedback/{history.student_id}/{history.lesson}.html"


def _describe_unused_attempts(
    grade: Grade, new_attempts: Collection[tuple[str, str, str]]
) -> Iterator[str]:
    """Yield a warning if this run brought answers of a student, and none of them counts."""
    key = (grade.row.student, grade.row.notebook)
    unused = [attempt for attempt in grade.history.attempts if (*key, attempt.id) in new_attempts]
    if grade.attempt and unused and grade.attempt not in unused:
        yield (
            f"{', '.join(key)}: attempt {unused[-1].id} ({unused[-1].upload.source}) is stored, "
            f"but {grade.attempt.id} ({grade.attempt.upload.source}) counts. To change that, "
            f"set chosen_attempts in {POLICY_NAME}."
        )


def _list_attempt_rows(
    term: Term,
    attempts: Mapping[tuple[str, str], list[Attempt]],
    counted: Mapping[tuple[str, str], str],
) -> Iterator[Iterable[object]]:
    yield _ATTEMPT_COLUMNS
    for key in sorted(attempts):
        for attempt in attempts[key]:
            path = term.store.get_notebook_path(key[1], attempt.notebook_digest)
            yield (
                *key,
                attempt.id,
                "yes" if counted[key] == attempt.id else "no",
                "yes" if attempt.is_untouched else "no",
                attempt.submitted_at and term.policy.format_time(attempt.submitted_at),
                term.policy.format_time(attempt.modified_at),
                attempt.days_late,
                "; ".join(dict.fromkeys(upload.source for upload in attempt.uploads)),
                path.relative_to(term.course.root).as_posix(),
            )


def _write_table(term: Term, name: str, rows: Iterable[Iterable[object]]) -> None:
    write_csv(buffer := io.StringIO(), rows)
    term.output.write_file(name, buffer.getvalue())

"""`course3d grade`: store an export's attempts, grade those that count, and write the reports."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

from ...files import write_text
from ...outputs import OutputDirectory
from ..masters import find_masters
from .attempts import AttemptStore
from .autograde import Assignment
from .changes import ChangeLog
from .exports import StudentRegistry, read_export, read_roster
from .intake import store_export, store_legacy_problems, store_submitted
from .marking import grade_histories, is_up_to_date
from .nbgrader_course import NbgraderCourse, RemovedCellsError, find_legacy_files
from .policy import POLICY_NAME, POLICY_TEMPLATE, read_policy
from .reports import Summary, check_reports_replaceable, collect_marks, write_reports
from .runner import GradingError
from .sandbox import sandbox
from .term import Term

_COPY_DIRECTORIES = ("attempts", "submitted", "autograded")


def grade(
    submissions: Path | None,
    out: Path,
    course: Path = Path(),
    jobs: int | None = None,
    unsafe_no_sandbox: bool = False,
    *,
    rosters: Sequence[Path] = (),
    student: str | None = None,
    submitted_at: datetime | None = None,
    regrade: bool = False,
) -> Summary:
    """Add `submissions` to the nbgrader course `out`, and update every grade in it.

    The lessons in `submissions`, or all lessons if `regrade` is set, are graded with the current
    checks. Another lesson is graded only if a different attempt now counts.
    """
    masters = {master.stem: master for master in find_masters(course)}
    _validate_paths(submissions, out, course, has_roster=bool(rosters))
    if jobs is not None and jobs < 1:
        raise ValueError(f"--jobs must be at least 1, not {jobs}.")
    if submissions is None and (student is not None or submitted_at):
        raise ValueError("--student and --submitted-at describe submissions, but none were given.")
    if not unsafe_no_sandbox:
        sandbox()  # refuse before anything is written
    is_prepared = [path.name for path in out.glob("[!.]*")] == [POLICY_NAME]
    output = OutputDirectory(
        out, "grade", require_empty=not is_prepared, find_legacy_files=find_legacy_files
    )
    policy = read_policy(out / POLICY_NAME, masters)
    parsed_rosters = [read_roster(path) for path in rosters]

    def load_registry() -> StudentRegistry:
        registry = StudentRegistry(out)
        for roster in parsed_rosters:
            registry.add_roster(roster)
        return registry

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        export = None
        if submissions:  # read before the lock, so that a refusal creates no output directory
            export = read_export(
                submissions, scratch, masters, student, load_registry().has_student
            )
        check_reports_replaceable(stack.enter_context(output))
        registry = load_registry()
        if export:
            registry.add_export(export)
        registry.save()
        if not (out / POLICY_NAME).exists():
            write_text(out / POLICY_NAME, POLICY_TEMPLATE)
        directory = NbgraderCourse(out)
        gradebook = stack.enter_context(directory.open_gradebook())
        store = AttemptStore(directory.root, gradebook.connection)
        private = course / "solutions" / "private"
        term = Term(masters, private, output, directory, gradebook, store, registry, policy)

        store_submitted(term)
        store_legacy_problems(term)
        term.policy, warnings = policy.resolve_students(lambda key: registry.find_student(key).name)
        collect_marks(term, log := ChangeLog(gradebook.connection))
        uploads = []
        if submissions and export:
            uploads = store_export(term, export, submissions.resolve().name, submitted_at)

        secrets = [course / name for name in ("", "solutions", "tests", ".git")]
        secrets += filter(None, [out, submissions, scratch, *rosters])
        confinement = [] if unsafe_no_sandbox else sandbox(secrets)
        failures: dict[tuple[str, str], str] = {}
        for lesson in term.list_lessons():
            accounts = {u.account for u in uploads if u.is_attempt and u.lesson == lesson}
            causes = _grade_lesson(term, lesson, accounts, regrade, confinement, jobs)
            failures |= {(name, lesson): cause for name, cause in causes.items()}
        return write_reports(term, log, failures, uploads, warnings)._replace(export=export)


def _validate_paths(submissions: Path | None, out: Path, course: Path, has_roster: bool) -> None:
    if out.resolve() == course.resolve():
        raise ValueError(f"--out must not be the course's own directory, {course.resolve()}.")
    if submissions is None:
        if not has_roster and not (out / "gradebook.db").exists():
            raise ValueError(f"Nothing has been graded into {out} yet. Name the submissions.")
    elif out.resolve().is_relative_to(submissions.resolve()):
        raise ValueError(f"The output directory {out} cannot lie inside the submissions.")
    elif any(submissions.resolve().is_relative_to((out / n).resolve()) for n in _COPY_DIRECTORIES):
        raise ValueError(f"{submissions} holds this command's own copies. Name the originals.")


def _grade_lesson(
    term: Term,
    lesson: str,
    uploaded_accounts: set[str],
    regrade: bool,
    confinement: list[str],
    job_count: int | None,
) -> dict[str, str]:
    """Grade all students or none, so that all get the same checks. Return the failures' causes."""
    histories = [history for history in term.iter_histories(lesson) if history.attempts]
    due_students = [
        history.student.name
        for history in histories
        if regrade or history.accounts & uploaded_accounts or not is_up_to_date(term, history)
    ]
    if not due_students:
        return {}
    try:
        if lesson not in term.masters:
            raise GradingError(f"the course has no lesson {lesson}")
        term.course.update_assignment(
            lesson, term.load_lesson(lesson), term.private_directory, term.output
        )
        assignment = Assignment(term.course, lesson, confinement)
    except (GradingError, RemovedCellsError) as error:
        if uploaded_accounts and isinstance(error, RemovedCellsError):
            raise
        return dict.fromkeys(due_students, f"not the student's fault: {error}")
    with assignment:
        return grade_histories(
            term, assignment, histories, job_count or min(8, os.cpu_count() or 1)
        )

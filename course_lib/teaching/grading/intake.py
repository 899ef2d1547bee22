"""Storing the files of an export, and those that only nbgrader's `submitted/` holds."""

import csv
import hashlib
import shutil
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from nbgrader.utils import parse_utc

from ...files import replacing
from .attempts import StoredUpload, compute_attempt_id, compute_digest
from .cells import Cell, printable, read_cells, recognise
from .exports import Export
from .repair import is_untouched
from .term import Term

_LEGACY_CHECK_PREFIX = "from course_lib.exercises import check\n"


def store_export(
    term: Term, export: Export, export_name: str, declared_at: datetime | None
) -> list[StoredUpload]:
    """Store and return the uploads of `export`. `declared_at` is their submission time."""
    uploads = []
    for upload in export.uploads:
        stored = StoredUpload(
            upload.account.key,
            "",
            printable(f"{export_name}/{upload.source}".removeprefix(f"{upload.source}/")),
            upload.modified_at.astimezone(UTC).isoformat(),
            upload.status,
            submitted_at=upload.submitted_at.isoformat() if upload.submitted_at else "",
            declared_at=declared_at.isoformat() if declared_at else "",
            sequence=upload.sequence,
            copy_number=upload.copy_number,
            is_late=upload.late,
            problem=printable(upload.problem),
        )
        uploads.append(_store_file(term, upload.path, stored) if upload.path else stored)
    export_lesson = _find_export_lesson(uploads)
    batches: dict[str, list[str]] = {}
    for stored in uploads:
        batches.setdefault(stored.account, []).append(stored.content_id or stored.file_name)
    batch_ids = {account: compute_digest(sorted(ids)) for account, ids in batches.items()}
    for index, stored in enumerate(uploads):
        named_lessons = (name for name in term.masters if name in stored.file_name)
        lesson = stored.lesson or next(named_lessons, export_lesson)
        uploads[index] = stored._replace(lesson=lesson, batch_id=batch_ids[stored.account])
    with term.gradebook.transaction():
        for stored in uploads:
            term.store.add_upload(stored)
    return uploads


def _find_export_lesson(uploads: list[StoredUpload]) -> str:
    """Return the lesson that most accounts answered, or "" if `uploads` has no attempt."""

    def rank(lesson: str) -> tuple[int, str]:
        answers = (u for u in uploads if u.lesson == lesson and u.status == "answered")
        return len({upload.account for upload in answers}), lesson

    return max({upload.lesson for upload in uploads if upload.is_attempt}, key=rank, default="")


def _store_file(
    term: Term, path: Path, upload: StoredUpload, read: Callable[[Path], list[Cell]] = read_cells
) -> StoredUpload:
    """Return `upload` as an attempt with a stored notebook, or as an unrecognised file."""
    try:
        cells = read(path)
        lesson = upload.lesson or recognise(cells, term.exercises)
        status = "untouched" if is_untouched(cells, term.load_lesson(lesson)) else "answered"
    except (ValueError, OSError) as error:
        content_id = _compute_file_digest(path) if isinstance(error, ValueError) else ""
        problem = printable(str(error))
        return upload._replace(status="unrecognised", content_id=content_id, problem=problem)
    return upload._replace(
        lesson=lesson,
        status=status,
        content_id=compute_attempt_id(cells),
        notebook_digest=term.store.add_notebook(lesson, cells),
    )


def _compute_file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def _list_submitted_paths(root: Path) -> list[Path]:
    """Return the paths `submitted/STUDENT/LESSON/LESSON.ipynb` that exist."""
    paths = root.glob("submitted/*/*/*.ipynb")
    return sorted(path for path in paths if path.stem == path.parent.name)


def store_submitted(term: Term) -> None:
    """Store each notebook that an earlier release, nbgrader or a person put into `submitted/`."""
    stored_digests, stored_files = set(), set()
    for upload in term.store.iter_uploads():
        stored_digests.add(upload.notebook_digest)
        stored_files.add((upload.source, upload.modified_at))
    uploads = []
    for path in _list_submitted_paths(term.course.root):
        student_id, lesson = path.parts[-3:-1]
        source = path.relative_to(term.course.root).as_posix()
        modified_at = _get_modified_time(path)
        if (
            lesson not in term.masters
            or (source, modified_at) in stored_files
            or (digest := _compute_file_digest(path)) in stored_digests
        ):
            continue
        submitted_at, timestamp_path = "", path.with_name("timestamp.txt")
        # `nbgrader collect` writes both files. A later notebook replaced the collected one.
        if timestamp_path.exists() and path.stat().st_mtime < timestamp_path.stat().st_mtime + 60:
            timestamp = parse_utc(timestamp_path.read_text(encoding="utf-8").strip())
            submitted_at = timestamp.replace(tzinfo=UTC).isoformat()
        account = _register_account(term, student_id)
        upload = StoredUpload(account, lesson, source, modified_at, "", submitted_at=submitted_at)
        lesson_path = term.course.path("source", ".", lesson)
        upload = _store_file(term, path, upload, partial(_read_submitted, lesson_path=lesson_path))
        if not upload.is_attempt:  # the attempt that counts will replace the file
            with replacing(term.store.directory / "unrecognised" / digest) as temporary_path:
                shutil.copyfile(path, temporary_path)
        uploads.append((student_id, upload))
    with term.gradebook.transaction():
        for student_id, upload in uploads:
            term.store.add_upload(upload)
            if notebook_id := term.gradebook.find_submission(upload.lesson, student_id):
                entry = term.gradebook.collect_marks(upload.lesson, student_id, notebook_id)
                entry.attempt_id = entry.attempt_id or upload.content_id
                term.gradebook.save_entry(notebook_id, entry)


def _read_submitted(path: Path, lesson_path: Path) -> list[Cell]:
    """Undo what releases 0.1.0 and 0.2.0 changed in their copies, to get the student's cells.

    They prepended the parameters and set-up cells, appended the parameters to the student's own,
    prefixed each check with an import, and replaced the ids of all other cells.
    """
    cells = read_cells(path)
    checks = [cell for cell in cells if cell.grade_id.startswith("check-")]
    if not checks or not all(cell.source.startswith(_LEGACY_CHECK_PREFIX) for cell in checks):
        return cells
    lesson_ids = {c.source: c.id for c in read_cells(lesson_path)} if lesson_path.exists() else {}
    parameters_suffix = f"\n{cells[0].source}"
    return [
        cell._replace(source=cell.source.removeprefix(_LEGACY_CHECK_PREFIX))
        if cell in checks
        else cell._replace(
            source=cell.source.removesuffix(parameters_suffix),
            id=cell.grade_id or lesson_ids.get(cell.source, cell.id),
        )
        for cell in cells[2:]
    ]


def store_legacy_problems(term: Term) -> None:
    """Store the problem rows of a `grades.csv` from releases 0.1.0 to 0.3.0, and keep a copy."""
    path, copy_path = (
        term.course.root / "grades.csv",
        term.course.root / "grades-before-upgrade.csv",
    )
    if not path.exists():
        return
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        reader = csv.DictReader(file)
        if "attempt" in (reader.fieldnames or ()):
            return
        rows = [row for row in reader if row.get("status") in ("missing", "unrecognised")]
    if not copy_path.exists():  # those releases kept no record that would reveal a user's edits
        with replacing(copy_path) as temporary_path:
            shutil.copyfile(path, temporary_path)
    # The file lists the problems of the last run alone, which wrote the newest notebook.
    newest = max(_list_submitted_paths(term.course.root), key=_get_modified_time, default=None)
    for row in rows:
        account = _register_account(term, row["student"].removeprefix("'"))
        lesson, modified_at = newest.stem if newest else "", _get_modified_time(path)
        upload = StoredUpload(account, lesson, row["notebook"], modified_at, row["status"])
        term.store.add_upload(upload._replace(problem=row["notes"], batch_id=path.name))


def _register_account(term: Term, name: str) -> str:
    """Return a key of the registry for a gradebook id or a row name, which may be new."""
    key = term.registry.add_gradebook_name(name)
    term.registry.save()
    return key


def _get_modified_time(path: Path) -> str:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat()

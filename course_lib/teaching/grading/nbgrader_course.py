"""A directory that nbgrader's own commands and formgrader can work on."""

import hashlib
import json
import logging
import os
import re
import secrets
import sqlite3
import sys
from collections.abc import Collection, Iterator
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader import api
from nbgrader.converters import GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.dbutil import ALEMBIC_DIR
from sqlalchemy import create_mock_engine
from sqlalchemy.engine.mock import MockConnection
from traitlets.config import Config, PyFileConfigLoader

from ...files import is_disk_full, write_text
from ...outputs import OutputDirectory
from ..masters import CODE_STUB, TEXT_STUB
from .attempts import compute_attempt_id
from .cells import cells_of
from .gradebook import Entry, Gradebook, Result
from .runner import GradingError

_CONFIG = f"""\
c = get_config()
c.CourseDirectory.course_id = "course3d"
c.ClearSolutions.code_stub = {{"python": {CODE_STUB!r}}}
c.ClearSolutions.text_stub = {TEXT_STUB!r}
"""
# By name, since nbgrader would ignore a failed import here and run student code unconfined.
_AUTOGRADE = """
# `nbgrader autograde` and formgrader's button repair and run notebooks as `course3d grade` does.
c.Autograde.sanitize_preprocessors = ["course_lib.teaching.grading.autograde.Sandboxed"]
c.Autograde.autograde_preprocessors = ["nbgrader.preprocessors.AssignLatePenalties"]
"""
# Questions that a release replaced, by their new id. A gradebook keeps the one that it has.
_REPLACED_QUESTIONS = {"written-shifted_copies": "written-fooling_the_scores"}


class RemovedCellsError(ValueError):
    """A lesson no longer has a cell for which the gradebook has marks."""


class NbgraderCourse:
    """Each lesson is an assignment with one notebook of the same name."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.private, self.memo = self.root / "private", self.root / "verdicts"
        config, seed = self.root / "nbgrader_config.py", self.root / "seed"
        settings = config.read_text(encoding="utf-8") if config.exists() else _CONFIG
        if "Sandboxed" not in settings:  # an instructor's own settings stay
            write_text(config, settings + _AUTOGRADE)
        if not seed.exists():  # kept, so that a regrade gives the same marks
            write_text(seed, str(secrets.randbits(128)))
            seed.chmod(0o600)
        self.seed = int(seed.read_text(encoding="utf-8"))

    def open_gradebook(self) -> closing[Gradebook]:
        with closing(sqlite3.connect(self.root / "gradebook.db", timeout=60)) as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                connection.executescript(f"BEGIN; {';'.join(_build_schema())}; COMMIT;")
        return closing(Gradebook(self.root))

    def path(self, stage: str, student: str, lesson: str) -> Path:
        """`stage` is one of nbgrader's directories. Source and release have "." for a student."""
        return self.root / stage / student / lesson / f"{lesson}.ipynb"

    def update_assignment(
        self, name: str, lesson: NotebookNode, private: Path, output: OutputDirectory
    ) -> None:
        """Create or update a lesson's assignment, with a copy of its checks from `private`."""
        source, release = (self.path(stage, ".", name) for stage in ("source", "release"))
        lesson = _restore_replaced_questions(lesson, source)
        with api.Gradebook(f"sqlite:///{self.root / 'gradebook.db'}", "course3d") as gradebook:
            is_known = _add_new_cells(gradebook, name, lesson)
        checks = f"{name}.py"
        if (private / checks).exists():
            output.write_file(self.private / checks, (private / checks).read_bytes())
        else:
            output.remove_file(self.private / checks)
        content = nbformat.v4.writes(lesson).encode()
        if is_known and source.exists() and release.exists() and source.read_bytes() == content:
            return
        output.check_replaceable([source])
        release.unlink(missing_ok=True)  # so that the next run detects an interruption here
        output.write_file(source, content)
        self._generate_assignment(name)

    def _generate_assignment(self, name: str) -> None:
        """Run `nbgrader generate_assignment` in this process, which saves its start-up time."""
        config = PyFileConfigLoader("nbgrader_config.py", str(self.root)).load_config()
        config.merge(Config(CourseDirectory={"root": str(self.root), "assignment_id": name}))
        errors: list[BaseException | None] = []

        def capture_error(record: logging.LogRecord) -> bool:
            errors.append(sys.exception())  # nbgrader logs the cause, and raises a generic error
            return False

        logger = logging.Logger("nbgrader", logging.ERROR)
        logger.addFilter(capture_error)
        directory = CourseDirectory(config=config)
        try:
            GenerateAssignment(directory, config=config, log=logger, force=True).start()
        except NbGraderException as error:
            cause = next(filter(None, errors), error)
            if is_disk_full(cause):
                raise cause from None
            raise GradingError(f"nbgrader refused the lesson: {cause}") from error

    def record(
        self, student: str, name: str, submitted: NotebookNode, marked: NotebookNode
    ) -> None:
        """Enter a notebook that `nbgrader autograde` has graded, and will write itself."""
        with self.open_gradebook() as gradebook, gradebook.transaction():
            previous = gradebook.find_entry(gradebook.find_submission(name, student))
            attempt_id = compute_attempt_id(cells_of(submitted))
            entry = Entry(student, attempt_id, Result.from_notebook(marked))
            if previous:
                entry.account, entry.candidates = previous.account, previous.candidates
            gradebook.record(name, student, entry, [student])

    def record_attempt(
        self,
        gradebook: Gradebook,
        student: str,
        name: str,
        entry: Entry,
        accounts: Collection[str],
        submitted_text: str,
        marked: NotebookNode,
    ) -> None:
        """Make an attempt the student's submission, in the gradebook and in nbgrader's files."""
        contents = {"submitted": submitted_text, "autograded": json.dumps(marked)}
        stale = {
            path: text
            for stage, text in contents.items()
            if not (path := self.path(stage, student, name)).exists()
            or path.read_bytes() != text.encode()
        }
        with gradebook.transaction():
            gradebook.record(name, student, entry, accounts)
            if (autograded := self.path("autograded", student, name)) in stale:
                # After an interruption, formgrader must not show one answer and mark another.
                autograded.unlink(missing_ok=True)
        for path, text in stale.items():
            write_text(path, text)


def find_legacy_files(root: Path) -> Iterator[Path]:
    """Yield the files that `grade` of releases 0.1.0 to 0.3.0 wrote, if `root` is their output."""
    config = root / "nbgrader_config.py"
    if config.is_file() and b'course_id = "course3d"' in config.read_bytes():
        yield config
        yield from root.glob("grades.csv")
        yield from root.glob("report.html")
        yield from root.glob("private/[0-9]*.py")
        yield from root.glob("source/[0-9]*/[0-9]*.ipynb")
        yield from root.glob("feedback/*/[0-9]*.html")


def _build_schema() -> list[str]:
    """Return the statements for a new gradebook. nbgrader would start alembic as a subprocess."""
    from alembic.script import ScriptDirectory

    statements: list[str] = []
    engine: MockConnection = create_mock_engine(
        "sqlite://", lambda ddl, *_: statements.append(str(ddl.compile(dialect=engine.dialect)))
    )
    api.Base.metadata.create_all(engine, checkfirst=False)
    return [
        *statements,
        "CREATE TABLE alembic_version (version_num VARCHAR(32) NOT NULL)",
        f"INSERT INTO alembic_version VALUES ('{ScriptDirectory(ALEMBIC_DIR).get_current_head()}')",
    ]


def _restore_replaced_questions(lesson: NotebookNode, source: Path) -> NotebookNode:
    """Return `lesson` with the question and answer cells of `_REPLACED_QUESTIONS` from `source`."""
    cells = list(lesson.cells)
    for index, cell in enumerate(lesson.cells):
        if cell.id in _REPLACED_QUESTIONS and source.exists():
            stored_cells = nbformat.read(source, 4).cells
            for question, answer in pairwise(stored_cells):
                if answer.id == _REPLACED_QUESTIONS[cell.id]:
                    cells[index - 1 : index + 1] = question, answer
    return nbformat.from_dict(lesson | {"cells": cells})


def _add_new_cells(gradebook: api.Gradebook, name: str, lesson: NotebookNode) -> bool:
    """nbgrader refuses new exercises once there are submissions. Returns whether it has `name`."""
    try:
        notebook = gradebook.find_notebook(name, name)
    except api.MissingEntry:
        return False
    cells = {cell.id: cell for cell in lesson.cells if "nbgrader" in cell.metadata}
    known = {cell.name for cell in notebook.source_cells}
    if notebook.submissions and (gone := sorted(known - set(cells))):
        raise RemovedCellsError(
            f"The gradebook has marks for {', '.join(gone)}, which {name} no longer has. "
            "Put that back, or grade into another directory."
        )
    for new in sorted(set(cells) - known):
        settings, kind = cells[new].metadata.nbgrader, cells[new].cell_type
        if settings.grade:
            cell = gradebook.update_or_create_grade_cell(
                new, name, name, max_score=settings.points, cell_type=kind
            )
            gradebook.db.add_all(
                api.Grade(cell_id=cell.id, notebook=s) for s in notebook.submissions
            )
        if settings.solution:
            cell = gradebook.update_or_create_solution_cell(new, name, name)
            gradebook.db.add_all(
                api.Comment(cell_id=cell.id, notebook=s) for s in notebook.submissions
            )
        gradebook.add_source_cell(new, name, name, cell_type=kind)
    return True


def student_id(name: str) -> str:
    """nbgrader uses ids as glob patterns, regular expressions and command arguments."""
    safe = re.sub(r"[^A-Za-z0-9_]", "_", name)
    if safe == name:
        return name
    return f"{safe[:200]}_{hashlib.sha256(os.fsencode(name)).hexdigest()[:8]}"

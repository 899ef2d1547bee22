"""nbgrader's gradebook, extended so that a person's mark belongs to the answer that was marked.

nbgrader holds one mark for each student and question. `course3d_mark` logs each mark with a digest
of its answer. The log is in the same database, so one transaction replaces an answer and its mark.
SQL is used directly, because nbgrader's ORM takes hundreds of queries for each notebook.
"""

import json
import sqlite3
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from ..masters import TEXT_STUB
from .attempts import compute_digest
from .examiner import Mark

_SCHEMA = """
CREATE TABLE IF NOT EXISTS course3d_mark (
    account TEXT NOT NULL, lesson TEXT NOT NULL, name TEXT NOT NULL, answer_digest TEXT NOT NULL,
    score REAL, extra_credit REAL, comment TEXT, is_confirmed INTEGER NOT NULL
);
CREATE INDEX IF NOT EXISTS course3d_mark_index ON course3d_mark (lesson, account);
CREATE TABLE IF NOT EXISTS course3d_entry (notebook_id TEXT PRIMARY KEY, state TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS course3d_grade_index ON grade (notebook_id);
CREATE INDEX IF NOT EXISTS course3d_comment_index ON comment (notebook_id);
"""
_SUBMISSIONS = """
SELECT submission.student_id, submitted.id FROM submitted_notebook AS submitted
JOIN submitted_assignment AS submission ON submission.id = submitted.assignment_id
JOIN assignment ON assignment.id = submission.assignment_id
JOIN notebook ON notebook.id = submitted.notebook_id AND notebook.name = assignment.name
WHERE assignment.name = ?
"""
_GRADES = """
SELECT cell.name, grade.id, max_score, auto_score, manual_score, extra_credit, needs_manual_grade,
    comment.id AS comment_id, manual_comment FROM grade
JOIN base_cell AS cell ON cell.id = grade.cell_id
JOIN grade_cells ON grade_cells.id = cell.id
LEFT JOIN base_cell AS answer ON answer.notebook_id = cell.notebook_id
    AND answer.name = iif(cell.name LIKE 'check-%', 'exercise-' || substr(cell.name, 7), cell.name)
    AND answer.id IN (SELECT id FROM solution_cells)
LEFT JOIN comment ON comment.cell_id = answer.id AND comment.notebook_id = grade.notebook_id
WHERE grade.notebook_id = ? ORDER BY cell.name
"""
# Digests for marks of earlier releases: the answer's text is lost, or it was replaced.
_UNKNOWN_ANSWER, _REPLACED_ANSWER = "unknown", "replaced"


class ManualMark(NamedTuple):
    score: float | None = None
    extra_credit: float | None = None
    comment: str | None = None
    is_confirmed: bool = False  # a person resolved the request for a review


class Item(NamedTuple):
    """One exercise or written question of one submission."""

    name: str  # "check-EXERCISE" or "written-QUESTION"
    max_score: float
    auto_score: float | None
    manual: ManualMark  # of the answer that counts
    is_pending: bool  # a person must mark it
    is_changed: bool  # pending, and another answer has a mark

    @property
    def is_written(self) -> bool:
        return not self.name.startswith("check-")

    @property
    def points(self) -> float:
        score = self.auto_score if self.manual.score is None else self.manual.score
        return (score or 0) + (self.manual.extra_credit or 0)


@dataclass
class Result:
    """The automatic grading of one attempt. All mappings are keyed by `Item.name`."""

    answer_digests: dict[str, str] = field(default_factory=dict)
    written_answers: dict[str, str] = field(default_factory=dict)
    verdict_rows: dict[str, list[Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def from_notebook(cls, notebook: Mapping[str, Any]) -> Self:
        """Read a notebook of `autograded/`, as this or an earlier release wrote it."""
        stored = notebook["metadata"].get("course3d", {}).get("result", {})
        result = cls(notes=list(stored.get("notes", [])))
        result.verdict_rows = {f"check-{name}": row for name, *row in stored.get("marks", [])}
        for cell in notebook["cells"]:
            kind, _, name = cell["metadata"].get("nbgrader", {}).get("grade_id", "").partition("-")
            text = "".join(cell["source"]).strip()
            if kind == "exercise":
                result.answer_digests[f"check-{name}"] = compute_digest(text)
            elif kind == "written":
                result.written_answers[f"written-{name}"] = text = text.replace(TEXT_STUB, "")
                content = ["".join(text.split()), cell.get("attachments") or {}]
                result.answer_digests[f"written-{name}"] = compute_digest(content)
        return result

    def get_verdict(self, name: str) -> Mark | None:
        return Mark(*self.verdict_rows[name]) if name in self.verdict_rows else None

    def get_auto_score(self, name: str) -> float | None:
        if verdict := self.get_verdict(name):
            return verdict.points
        return None if self.written_answers.get(name, "unknown") else 0


@dataclass
class Entry:
    """The state of one submitted notebook in the gradebook."""

    account: str
    attempt_id: str
    result: Result
    candidates: dict[str, Result] = field(default_factory=dict)  # by id, if several may count
    # By item: the score, extra credit, comment and pending flag as this module last wrote them.
    written_values: dict[str, list[Any]] = field(default_factory=dict)


type MarkLog = dict[str, dict[str, ManualMark]]  # by item name and answer digest, latest last


class Gradebook:
    """`accounts` arguments list the account keys whose marks belong to one student."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.connection = sqlite3.connect(root / "gradebook.db", timeout=60, isolation_level=None)
        self.connection.executescript(f"BEGIN; {_SCHEMA} COMMIT;")

    def close(self) -> None:
        self.connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all or nothing, and make formgrader wait meanwhile."""
        self.connection.execute("BEGIN IMMEDIATE")
        with self.connection:
            yield

    def list_lessons(self) -> list[str]:
        query = """SELECT assignment.name FROM assignment JOIN notebook
            ON assignment_id = assignment.id AND notebook.name = assignment.name ORDER BY 1"""
        return [lesson for (lesson,) in self.connection.execute(query)]

    def get_max_scores(self, lesson: str) -> dict[str, float]:
        query = """SELECT base_cell.name, max_score FROM grade_cells JOIN base_cell USING (id)
            JOIN notebook ON notebook.id = notebook_id WHERE notebook.name = ?"""
        return dict(self.connection.execute(query, (lesson,)))

    def list_submissions(self, lesson: str) -> dict[str, str]:
        """Return the id of each student's submitted notebook, by student id."""
        return dict(self.connection.execute(_SUBMISSIONS, (lesson,)))

    def find_submission(self, lesson: str, student_id: str) -> str:
        """Return the id of the student's submitted notebook, or "" if there is none."""
        query = f"{_SUBMISSIONS} AND submission.student_id = ?"
        row = self.connection.execute(query, (lesson, student_id)).fetchone()
        return row[1] if row else ""

    def find_entry(self, notebook_id: str) -> Entry | None:
        query = "SELECT state FROM course3d_entry WHERE notebook_id = ?"
        if (row := self.connection.execute(query, (notebook_id,)).fetchone()) is None:
            return None
        state = json.loads(row[0])
        candidates = {key: Result(**fields) for key, fields in state["candidates"].items()}
        return Entry(**state | {"result": Result(**state["result"]), "candidates": candidates})

    def save_entry(self, notebook_id: str, entry: Entry) -> None:
        self.connection.execute(
            """INSERT INTO course3d_entry VALUES (?, ?) ON CONFLICT DO UPDATE
            SET state = excluded.state WHERE state != excluded.state""",
            (notebook_id, json.dumps(entry, default=vars)),
        )

    def read_marks(self, lesson: str, accounts: Collection[str]) -> MarkLog:
        query = """SELECT name, answer_digest, score, extra_credit, comment, is_confirmed
            FROM course3d_mark WHERE lesson = ? AND account IN (SELECT value FROM json_each(?))
            ORDER BY rowid"""
        log: MarkLog = {}
        for name, digest, *mark in self.connection.execute(
            query, (lesson, json.dumps([*accounts]))
        ):
            log.setdefault(name, {}).pop(digest, None)
            log[name][digest] = ManualMark(*mark)
        return log

    def collect_marks(self, lesson: str, student_id: str, notebook_id: str) -> Entry:
        """Log what a person has entered since the last call, and return the entry."""
        entry = self.find_entry(notebook_id)
        if entry is None:
            entry = Entry(student_id, "", self._read_legacy_result(lesson, student_id))
        for name, _, _, _, score, extra_credit, is_pending, _, comment in self._read(notebook_id):
            values = [score, extra_credit, comment, bool(is_pending)]
            previous = entry.written_values.get(name)
            if values == previous:
                continue
            entry.written_values[name] = values
            if (
                is_pending and score is not None and previous is None
            ):  # as 0.3.0 left a changed answer
                self._log_mark(
                    entry.account,
                    lesson,
                    name,
                    _REPLACED_ANSWER,
                    ManualMark(score, extra_credit, comment),
                )
                continue
            displayed_score, *_, was_pending = previous or (None, False)
            if is_pending and was_pending and score == displayed_score:
                score = None  # formgrader only displays the score of another answer
            digest = entry.result.answer_digests.get(name, _UNKNOWN_ANSWER)
            logged = (
                self.read_marks(lesson, [entry.account]).get(name, {}).get(digest, ManualMark())
            )
            is_confirmed = not is_pending and (was_pending or logged.is_confirmed)
            mark = ManualMark(score, extra_credit, comment, is_confirmed)
            if previous is not None or mark != ManualMark():
                self._log_mark(entry.account, lesson, name, digest, mark)
        self.save_entry(notebook_id, entry)
        return entry

    def synchronize(
        self, lesson: str, student_id: str, notebook_id: str, accounts: Collection[str]
    ) -> tuple[Entry, list[Item]]:
        """Collect new marks, then give each answer that counts its own mark."""
        entry = self.collect_marks(lesson, student_id, notebook_id)
        log = self.read_marks(lesson, {*accounts, entry.account})
        items = []
        for name, grade_id, max_score, auto_score, *_, comment_id, _ in self._read(notebook_id):
            marks = log.get(name, {})
            manual = marks.pop(entry.result.answer_digests.get(name, _UNKNOWN_ANSWER), ManualMark())
            other_scores = [mark.score for mark in marks.values() if mark.score is not None]
            verdict = entry.result.get_verdict(name)
            needs_review = bool(other_scores) or bool(verdict and verdict.needs_review)
            is_pending = manual.score is None and (
                auto_score is None or (needs_review and not manual.is_confirmed)
            )
            is_changed = is_pending and bool(other_scores)
            items.append(Item(name, max_score, auto_score, manual, is_pending, is_changed))
            displayed_score = other_scores[-1] if is_changed else manual.score
            values = [displayed_score, manual.extra_credit, manual.comment, is_pending]
            if values != entry.written_values[name]:
                entry.written_values[name] = values
                self.connection.execute(
                    """UPDATE grade SET manual_score = ?, extra_credit = ?, needs_manual_grade = ?
                    WHERE id = ?""",
                    (displayed_score, manual.extra_credit, is_pending, grade_id),
                )
                self.connection.execute(
                    "UPDATE comment SET manual_comment = ? WHERE id = ?",
                    (manual.comment, comment_id),
                )
        self.save_entry(notebook_id, entry)
        return entry, items

    def record(self, lesson: str, student_id: str, entry: Entry, accounts: Collection[str]) -> None:
        """Make the attempt of `entry` the student's submission. No mark is discarded."""
        notebook_id = self.find_submission(lesson, student_id)
        notebook_id = notebook_id or self._add_submission(lesson, student_id)
        previous = self.collect_marks(lesson, student_id, notebook_id)
        for name, grade_id, *_, comment_id, _ in self._read(notebook_id):
            auto_score = entry.result.get_auto_score(name)
            is_blank = entry.result.written_answers.get(name) == ""
            self.connection.execute(
                "UPDATE grade SET auto_score = ?1 WHERE id = ?2 AND auto_score IS NOT ?1",
                (auto_score, grade_id),
            )
            self.connection.execute(
                "UPDATE comment SET auto_comment = ?1 WHERE id = ?2 AND auto_comment IS NOT ?1",
                ("No response." if is_blank else None, comment_id),
            )
            if name not in previous.result.answer_digests:
                self.connection.execute(
                    """UPDATE course3d_mark SET answer_digest = ?
                    WHERE lesson = ? AND account = ? AND name = ? AND answer_digest = ?""",
                    (
                        entry.result.answer_digests[name],
                        lesson,
                        previous.account,
                        name,
                        _UNKNOWN_ANSWER,
                    ),
                )
        entry.written_values = previous.written_values
        self.save_entry(notebook_id, entry)
        self.synchronize(lesson, student_id, notebook_id, accounts)

    def _read(self, notebook_id: str) -> list[Any]:
        return self.connection.execute(_GRADES, (notebook_id,)).fetchall()

    def _log_mark(
        self, account: str, lesson: str, name: str, digest: str, mark: ManualMark
    ) -> None:
        self._insert("course3d_mark", [(account, lesson, name, digest, *mark)])

    def _insert(self, table: str, rows: Iterable[tuple[object, ...]]) -> None:
        for row in rows:
            placeholders = ", ".join("?" * len(row))
            self.connection.execute(f"INSERT OR IGNORE INTO {table} VALUES ({placeholders})", row)

    def _add_submission(self, lesson: str, student_id: str) -> str:
        """Insert the rows of nbgrader's `add_submission`. Return the submitted notebook's id."""
        assignment_id, lesson_id = self.connection.execute(
            """SELECT assignment.id, notebook.id FROM assignment JOIN notebook
            ON assignment_id = assignment.id WHERE assignment.name = ?1 AND notebook.name = ?1""",
            (lesson,),
        ).fetchone()
        submission_id, notebook_id = uuid.uuid4().hex, uuid.uuid4().hex
        self._insert("student (id)", [(student_id,)])
        self._insert(
            "submitted_assignment (id, assignment_id, student_id)",
            [(submission_id, assignment_id, student_id)],
        )
        self._insert(
            "submitted_notebook (id, assignment_id, notebook_id, flagged)",
            [(notebook_id, submission_id, lesson_id, False)],
        )
        for table, cell_table, defaults in (
            ("grade (id, notebook_id, cell_id, needs_manual_grade)", "grade_cells", (True,)),
            ("comment (id, notebook_id, cell_id)", "solution_cells", ()),
        ):
            query = f"SELECT id FROM {cell_table} JOIN base_cell USING (id) WHERE notebook_id = ?"
            cells = self.connection.execute(query, (lesson_id,)).fetchall()
            self._insert(table, [(uuid.uuid4().hex, notebook_id, *c, *defaults) for c in cells])
        return notebook_id

    def _read_legacy_result(self, lesson: str, student_id: str) -> Result:
        """Read the answers that formgrader showed before the gradebook had `course3d_entry`."""
        notebook_path = self._root / "autograded" / student_id / lesson / f"{lesson}.ipynb"
        # 0.3.0 kept a copy, because formgrader's autograde button first deletes the notebook.
        answers_path = self._root / "verdicts" / student_id / f"{lesson}.json"
        if notebook_path.exists():
            return Result.from_notebook(json.loads(notebook_path.read_bytes()))
        answers = json.loads(answers_path.read_bytes()) if answers_path.exists() else {}
        cells = [
            {"metadata": {"nbgrader": {"grade_id": k}}, "source": v} for k, v in answers.items()
        ]
        return Result.from_notebook({"metadata": {}, "cells": cells})

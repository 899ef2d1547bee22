"""The log of grade changes: the earlier grade, the new grade and the cause."""

import json
import sqlite3
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from .rows import Grade


class Change(NamedTuple):
    time: str
    student: str
    lesson: str
    before: str
    after: str
    cause: str


class _Snapshot(NamedTuple):
    """A grade as it was last reported."""

    student: str
    description: str
    attempt_id: str
    score: float | None
    max_score: int | None
    written_score: float | None
    penalty_fraction: float
    auto_scores: dict[str, float | None]
    manual_points: dict[str, list[float | None]]  # the score and the extra credit
    was_marked: bool  # the written answers have had a score at some time


class ChangeLog:
    """The caller commits `connection`."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        connection.execute("CREATE TABLE IF NOT EXISTS course3d_change (change TEXT NOT NULL)")
        connection.execute(
            """CREATE TABLE IF NOT EXISTS course3d_snapshot
            (notebook_id TEXT PRIMARY KEY, snapshot TEXT NOT NULL)"""
        )
        self.initial_count = len(self.list_changes())  # the changes of earlier runs

    def list_changes(self) -> list[Change]:
        """Return every change, earliest first."""
        rows = self._connection.execute("SELECT change FROM course3d_change ORDER BY rowid")
        return [Change(*json.loads(change)) for (change,) in rows]

    def has_snapshot(self, notebook_id: str) -> bool:
        return self._find_snapshot(notebook_id) is not None

    def track_grade(self, grade: Grade, labels: Mapping[str, str]) -> None:
        """Log how `grade` differs from the last call. `labels` names the items."""
        row, history = grade.row, grade.history
        found = {key: self._find_snapshot(key) for key in history.notebook_ids.values()}
        previous = {key: snapshot for key, snapshot in found.items() if snapshot}
        current = _Snapshot(
            row.student,
            _describe_grade(grade),
            row.attempt,
            row.score,
            row.max_score,
            row.written_score,
            grade.penalty_fraction,
            {item.name: item.auto_score for item in grade.items},
            {item.name: [item.manual.score, item.manual.extra_credit] for item in grade.items},
            row.written_score is not None or any(s.was_marked for s in previous.values()),
        )
        for notebook_id, snapshot in previous.items():
            if _is_changed(snapshot, current):
                cause = "; ".join(_list_causes(snapshot, current, grade, labels))
                descriptions = (snapshot.description, current.description)
                time = datetime.now(UTC).isoformat()
                change = Change(time, row.student, row.notebook, *descriptions, cause)
                self._connection.execute(
                    "INSERT INTO course3d_change VALUES (?)", (json.dumps(change),)
                )
            if notebook_id != history.notebook_id:  # two rows were joined
                query = "DELETE FROM course3d_snapshot WHERE notebook_id = ?"
                self._connection.execute(query, (notebook_id,))
        if current != previous.get(history.notebook_id):
            self._connection.execute(
                "INSERT OR REPLACE INTO course3d_snapshot VALUES (?, ?)",
                (history.notebook_id, json.dumps(current)),
            )

    def _find_snapshot(self, notebook_id: str) -> _Snapshot | None:
        query = "SELECT snapshot FROM course3d_snapshot WHERE notebook_id = ?"
        row = self._connection.execute(query, (notebook_id,)).fetchone()
        return _Snapshot(*json.loads(row[0])) if row else None


def _describe_grade(grade: Grade) -> str:
    row = grade.row
    parts = ["no score" if row.score is None else f"{row.score:g} of {row.max_score}"]
    if row.written_max:
        is_marked = row.written_score is not None
        parts.append(f"written {row.written_score:g}" if is_marked else "written unmarked")
    if grade.penalty_fraction:
        parts.append(f"late penalty {100 * grade.penalty_fraction:g}%")
    return ", ".join(parts)


def _is_changed(before: _Snapshot, after: _Snapshot) -> bool:
    """The first marking of the written answers completes a grade, and is not a change."""
    if not before.was_marked:
        before = before._replace(written_score=after.written_score)
    fields = ("score", "max_score", "written_score", "penalty_fraction")
    return any(getattr(before, name) != getattr(after, name) for name in fields)


def _list_causes(
    before: _Snapshot, after: _Snapshot, grade: Grade, labels: Mapping[str, str]
) -> Iterator[str]:
    def list_differences(old: Mapping[str, object], new: Mapping[str, object]) -> str:
        names = (name for name in labels if name in old and old[name] != new.get(name))
        return ", ".join(labels[name] for name in names)

    if before.student != after.student:
        yield f"the row {before.student} became part of {after.student}"
    if grade.attempt and before.attempt_id != after.attempt_id:
        yield (
            f"attempt {after.attempt_id} ({grade.attempt.upload.source}) counts instead of "
            f"{before.attempt_id or 'the earlier submission'}"
        )
    else:
        if regraded := list_differences(before.auto_scores, after.auto_scores):
            yield f"regraded with another result: {regraded}"
        if marked := list_differences(before.manual_points, after.manual_points):
            is_reread = any(
                item.is_changed
                for item in grade.items
                if before.manual_points.get(item.name, [None])[0] is not None
            )
            yield f"{'the marked answer' if is_reread else 'the mark'} changed: {marked}"
    if before.max_score != after.max_score:
        yield "the lesson's exercises changed"
    if before.penalty_fraction != after.penalty_fraction:
        yield f"days late: {grade.row.days_late or 0}"

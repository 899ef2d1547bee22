"""The append-only store of everything that students uploaded.

Notebooks are files in `attempts/`, named by their digest. Each upload is a row in the gradebook's
database. Uploads of one student with equal cell sources are one attempt.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from ...files import write_text
from .cells import Cell, build_notebook

_SCHEMA = """
CREATE TABLE IF NOT EXISTS course3d_upload (
    lesson TEXT NOT NULL, record TEXT NOT NULL, stored_at TEXT NOT NULL, UNIQUE (lesson, record)
)"""


class StoredUpload(NamedTuple):
    """One file of one export. Times are in ISO 8601; a naive one is the course's local time."""

    account: str  # a key of the `StudentRegistry`
    lesson: str  # for a problem, the lesson of its export; "" if that is unknown
    source: str  # the export's name and the path inside it
    modified_at: str  # the file's own time, which may be that of saving, copying or exporting
    status: str  # "answered", "untouched", or a problem: "missing" or "unrecognised"
    content_id: str = ""  # the attempt's id, or the digest of an unrecognised file
    notebook_digest: str = ""  # names the stored notebook, which includes the saved verdicts
    submitted_at: str = ""  # stated by the platform
    declared_at: str = ""  # stated by the instructor; replaces `submitted_at`
    sequence: int | None = None  # Canvas's upload number
    copy_number: int = 0
    is_late: bool = False  # stated by Canvas
    problem: str = ""
    batch_id: str = ""  # equal for the files that one account had in one export

    @property
    def is_attempt(self) -> bool:
        return self.status in ("answered", "untouched")

    @property
    def file_name(self) -> str:
        return self.source.rpartition("/")[2]


def compute_digest(value: object) -> str:
    """Return a digest of bytes, or of a JSON-serializable value."""
    content = value if isinstance(value, bytes) else json.dumps(value, sort_keys=True).encode()
    return hashlib.sha256(content).hexdigest()[:24]


def compute_attempt_id(cells: list[Cell]) -> str:
    """Return an id that ignores outputs, metadata and empty cells."""
    contents = [(c.kind, c.source, c.attachments) for c in cells if c.source.strip()]
    return compute_digest(contents)[:12]


class AttemptStore:
    """Nothing in the store is replaced or removed. The caller commits `connection`."""

    def __init__(self, root: Path, connection: sqlite3.Connection) -> None:
        self.directory, self._connection = root / "attempts", connection
        connection.execute(_SCHEMA)

    def get_notebook_path(self, lesson: str, notebook_digest: str) -> Path:
        return self.directory / lesson / f"{notebook_digest}.ipynb"

    def add_notebook(self, lesson: str, cells: list[Cell]) -> str:
        """Store `cells` as a valid notebook, and return its digest."""
        text = json.dumps(build_notebook(cells))
        path = self.get_notebook_path(lesson, digest := compute_digest(text.encode()))
        if not path.exists():
            write_text(path, text)
        return digest

    def add_upload(self, upload: StoredUpload) -> None:
        """Store `upload` once. A repeated `declared_at` moves to the end, since the last wins."""
        conflict_action = "REPLACE" if upload.declared_at else "IGNORE"
        self._connection.execute(
            f"INSERT OR {conflict_action} INTO course3d_upload VALUES (?, ?, ?)",
            (upload.lesson, json.dumps(upload._asdict()), datetime.now(UTC).isoformat()),
        )

    def list_lessons(self) -> list[str]:
        query = "SELECT DISTINCT lesson FROM course3d_upload WHERE lesson != '' ORDER BY lesson"
        return [lesson for (lesson,) in self._connection.execute(query)]

    def iter_uploads(self, lesson: str | None = None) -> Iterator[StoredUpload]:
        """Yield the uploads of `lesson`, or of all lessons, in the order of storing."""
        query = "SELECT record FROM course3d_upload WHERE lesson = ifnull(?, lesson) ORDER BY rowid"
        for (record,) in self._connection.execute(query, (lesson,)):
            yield StoredUpload(**json.loads(record))

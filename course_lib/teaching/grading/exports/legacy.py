"""The students of gradebooks from releases 0.1.0 to 0.3.0, which stored only a gradebook id.

0.1.0 and 0.2.0 named a student after the directory, or the stem of the file. 0.3.0 did the same,
but shortened Canvas's and Moodle's names to `<name>_<number>`.
"""

import csv
import json
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from ..nbgrader_course import student_id
from .file_tree import Node
from .names import NameParser, list_spellings
from .platforms import Account, match_platforms

_PARSER = NameParser()
_MOODLE_ID = re.compile(r"(_\d+(_assignsubmission_\w*)?)_[0-9a-f]{8}$")
_QUERY = "SELECT student_id, assignment_id FROM submitted_assignment ORDER BY 1, 2"


def read_legacy_students(
    output_directory: Path, known_ids: Collection[str]
) -> dict[str, dict[str, Any]]:
    """Return the name and the lessons of each student with submissions, except `known_ids`."""
    path = output_directory / "gradebook.db"
    if not path.exists() or not path.stat().st_size:
        return {}
    try:
        with closing(sqlite3.connect(path)) as database:
            rows = database.execute(_QUERY).fetchall()
    except sqlite3.DatabaseError as error:
        raise ValueError(f"{path} is not a readable nbgrader gradebook: {error}.") from error
    students: dict[str, dict[str, Any]] = {}
    for gradebook_id, lesson in rows:
        if gradebook_id not in known_ids:
            record = {"name": gradebook_id, "labels": [], "lessons": []}
            students.setdefault(gradebook_id, record)["lessons"].append(lesson)
    if students:
        for name in _iter_stored_names(output_directory, students):
            if student_id(name) in students and student_id(name) != name:
                students[student_id(name)]["name"] = name
    return students


def _iter_stored_names(output_directory: Path, gradebook_ids: Collection[str]) -> Iterator[str]:
    with suppress(FileNotFoundError):
        text = (output_directory / "grades.csv").read_text("utf-8-sig", errors="replace")
        for row in filter(None, csv.reader(text.splitlines())):
            yield from (row[0], row[0].removeprefix("'"))
    for gradebook_id in gradebook_ids:
        for path in (output_directory / "submitted" / gradebook_id).glob("*/*.ipynb"):
            with suppress(ValueError, KeyError):  # only 0.3.0 stored the name here
                yield json.loads(path.read_bytes())["metadata"]["course3d"]["student"]


def link_legacy_students(students: dict[str, dict[str, Any]], stem: str, account: Account) -> None:
    """Update the `students` whom an earlier release named after `stem`, or after `account`."""
    for name in (stem, account.label):
        if record := students.get(student_id(name)):
            record["name"], record["labels"] = name, sorted({*record["labels"], account.label})
    # An id that ends in a hash has lost characters of its name, which `account` may supply.
    prefix = re.sub(r"[^A-Za-z0-9_]", "_", account.label) + "_"
    for gradebook_id, record in students.items():
        if record["name"] != gradebook_id:
            continue
        if account.kind == "Canvas" and gradebook_id.startswith(prefix):
            record["labels"] = sorted({*record["labels"], account.label})
        elif account.kind == "Moodle" and (match := _MOODLE_ID.search(gradebook_id)):
            name = account.name + match[1]  # with the number of an earlier assignment
            if student_id(name) == gradebook_id:
                record["name"] = name


def parse_legacy_name(name: str, labels: list[str], accounts: list[Account]) -> Account:
    """Return the account of a gradebook's student. `labels` are those known to be the same."""
    account = Account("gradebook", name, _PARSER.extract_student(name) or name)
    nodes = [Node(name, name, is_directory=True), Node(f"{name}.ipynb", name)]
    if entries := [entry for node in nodes for entry in match_platforms([node], _PARSER).values()]:
        account = entries[0].account._replace(kind="gradebook", label=name)
        labels = [*labels, entries[0].account.label]
    elif match := re.fullmatch(r"(.+)_(\d+)", name):
        # `team_1` has this form too, so another account must confirm the name.
        identifier = f"canvas:{match[2]}"
        for other in accounts:
            if identifier in other.identifiers and match[1] in list_spellings(other.name):
                account = account._replace(name=match[1], identifiers=(identifier,))
                break
            if other.kind in ("Moodle", "roster") and other.name == match[1]:
                account = account._replace(name=match[1])
    return account._replace(identifiers=(*account.identifiers, *(f"label:{x}" for x in labels)))

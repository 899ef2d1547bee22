"""From a master, a jupytext file with short tags, to the notebooks that nbgrader understands.

| Tag             | Cell     | Meaning |
|-----------------|----------|---------|
| `parameters`    | code     | `SCALE`, `DATA` and `DEVICE`, for papermill |
| `exercise:NAME` | code     | an answer, between `### BEGIN SOLUTION` and `### END SOLUTION` |
| `check:NAME`    | code     | its check; the points come from the exercise |
| `written:NAME`  | markdown | a model answer and its rubric, which students never get |
| `outcome`       | code     | assertions that hold the prose to the results; not for students |
"""

import copy
import hashlib
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode
from nbgrader.preprocessors import ClearSolutions

from ..exercises.catalogue import exercises_of
from .grading.lesson_cells import DIGEST_KEY, compute_cell_digest

WRITTEN_POINTS = 2
CODE_STUB = "# Your code here\nraise NotImplementedError"
PRIVATE_CHECK = "# This answer is checked when you hand it in."
TEXT_STUB = "*Double-click here and write your answer.*"


def solved_notebook(master: Path, checked: bool = True) -> NotebookNode:
    """The master as a notebook, with nbgrader's metadata and stable cell ids.

    One that is not `checked`, such as a hackathon's starter, has no exercises.
    """
    notebook = jupytext.read(master, fmt="py:percent")
    notebook.nbformat_minor = 5
    notebook.metadata = nbformat.from_dict(
        {
            "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
            "language_info": {"name": "python"},
            "course3d": {"lesson": master.stem},
        }
    )
    exercises = exercises_of(master.stem, master.parent / "private") if checked else {}
    points = {name: exercise.points for name, exercise in exercises.items()}
    anchor, since = master.stem, 0
    for cell in notebook.cells:
        tags = cell.metadata.get("tags", [])
        kind, _, name = tags[0].partition(":") if tags else ("", "", "")
        cell.metadata = nbformat.from_dict({"tags": [kind]} if kind else {})
        if kind in ("exercise", "check") and name not in points:
            raise ValueError(f"{master}: the lesson's checks have no exercise {name!r}.")
        if kind in ("exercise", "check", "written"):
            # Other ids count from the nearest graded cell, so an edit moves only its neighbours'.
            cell.id, anchor, since = f"{kind}-{name}", f"{kind}-{name}", 0
            cell.metadata.nbgrader = _grading(kind, cell.id, points.get(name, WRITTEN_POINTS))
        elif kind in ("", "parameters", "outcome"):
            cell.id = f"{anchor}-{(since := since + 1)}"
        else:
            raise ValueError(f"{master}: unknown tag {tags[0]!r}.")
        if kind == "check" and name not in exercises_of(master.stem):
            cell.source = PRIVATE_CHECK
        if checked and kind not in ("exercise", "written", "outcome"):
            cell.metadata[DIGEST_KEY] = compute_cell_digest(cell.source)
        if kind == "exercise":
            if "### BEGIN SOLUTION" not in cell.source:
                raise ValueError(f"{master}: the answer to {name} has no ### BEGIN SOLUTION.")
            cell.metadata.tags.append("raises-exception")  # a syntax error must not stop Run All
    ids = [cell.id for cell in notebook.cells]
    for wanted in (f"{kind}-{name}" for name in points for kind in ("exercise", "check")):
        if ids.count(wanted) != 1:
            raise ValueError(
                f"{master} must have exactly one cell tagged {wanted.replace('-', ':')}."
            )
    return notebook


def _grading(kind: str, grade_id: str, points: int) -> NotebookNode:
    fields = {"grade": kind != "exercise", "solution": kind != "check", "locked": kind == "check"}
    entry = {"schema_version": 3, "grade_id": grade_id, "task": False, **fields}
    return nbformat.from_dict(entry | ({"points": points} if entry["grade"] else {}))


def without_outcomes(notebook: NotebookNode) -> NotebookNode:
    trimmed = copy.deepcopy(notebook)
    trimmed.cells = [c for c in trimmed.cells if "outcome" not in c.metadata.get("tags", [])]
    return trimmed


def student_notebook(solved: NotebookNode) -> NotebookNode:
    """The same notebook with no answers, rubrics or outcomes."""
    clear = ClearSolutions(code_stub={"python": CODE_STUB}, text_stub=TEXT_STUB)
    notebook, _ = clear.preprocess(without_outcomes(solved), {})
    notebook.metadata.course3d.digest = digest(notebook)
    return notebook


def digest(notebook: NotebookNode) -> str:
    """Changes when any cell's text does, which tells a fresh copy from one with work in it."""
    sources = "\0".join(cell.source for cell in notebook.cells if cell.source.strip())
    return hashlib.sha256(sources.encode()).hexdigest()[:16]


def find_masters(course: Path) -> list[Path]:
    masters = sorted((course / "solutions").glob("[0-9]*.py"))
    if not masters:
        raise ValueError(
            f"There are no lessons in {course.resolve() / 'solutions'}. "
            "Run this in the course's folder."
        )
    return masters

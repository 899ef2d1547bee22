"""Helpers for tests of a term's bookkeeping, which need no student code to run."""

import contextlib
import csv
import functools
import json
import os
import zipfile
from datetime import UTC, datetime, timedelta

import nbformat
from conftest import ROOT
from handing_in import LESSON, save, solved, untouched, written_ids
from nbgrader.api import Gradebook

from course_lib import cli
from course_lib.teaching.grading import grade as grade_module
from course_lib.teaching.grading import term as term_module
from course_lib.teaching.masters import solved_notebook

FIRST, SECOND = written_ids()
START = datetime(2026, 10, 1, 12, tzinfo=UTC)


class StubAssignment(contextlib.nullcontext):
    """Gives an exercise its point if its cell has the model answer."""

    def __init__(self, course, name, confinement):
        super().__init__()
        self.lesson_text = course.path("source", ".", name).read_text(encoding="utf-8")

    def mark(self, submitted):
        notebook, marks = json.loads(self.lesson_text), []
        sources = {cell.id: cell.source for cell in submitted.cells}
        for cell in notebook["cells"]:
            if cell["metadata"].get("nbgrader", {}).get("solution"):
                model_answer, cell["source"] = "".join(cell["source"]), sources.get(cell["id"], "")
                kind, _, name = cell["id"].partition("-")
                if kind == "exercise":
                    is_right = cell["source"] == model_answer
                    verdict = ["passed", "", 1] if is_right else ["wrong", "Not the mean.", 0]
                    marks.append([name, *verdict])
        notebook["metadata"]["course3d"]["result"] = {"notes": [], "marks": marks}
        return nbformat.from_dict(notebook)


def install_stubs(monkeypatch):
    monkeypatch.setattr(grade_module, "Assignment", StubAssignment)
    monkeypatch.setattr(term_module, "solved_notebook", _load_cached_master)


_load_cached_master = functools.cache(solved_notebook)


@functools.cache
def make_notebook(score=6, first="First answer.", second="Second answer.", lesson=LESSON):
    """Return the JSON of a lesson in which the first `score` exercises are right."""
    notebook = json.loads(_serialize_solved(lesson))
    exercises = [
        cell for cell in notebook["cells"] if "exercise" in cell["metadata"].get("tags", [])
    ]
    for cell in exercises[score:]:
        cell["source"] = f"def {cell['id'].removeprefix('exercise-')}(*arguments): return 0"
    questions = [
        cell for cell in notebook["cells"] if "written" in cell["metadata"].get("tags", [])
    ]
    questions[0]["source"], questions[1]["source"] = first, second
    return json.dumps(notebook)


@functools.cache
def _serialize_solved(lesson):
    return json.dumps(solved(lesson))


@functools.cache
def make_untouched():
    return json.dumps(untouched())


def write_files(directory, files, day=0):
    """Write `files`, a mapping from path to text, with a file time `day` days after START."""
    timestamp = (START + timedelta(days=day)).timestamp()
    for name, text in files.items():
        os.utime(save(text, directory / name), (timestamp, timestamp))
    return directory


def write_zip(path, files, day=0):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in files.items():
            date_time = (START + timedelta(days=day)).astimezone().timetuple()[:6]
            archive.writestr(zipfile.ZipInfo(name, date_time), text)
    return path


def run_command(out, *arguments, course=ROOT):
    options = ["--out", out, "--course", course, "--unsafe-no-sandbox"]
    return cli.main(["grade", *map(str, [*arguments, *options])])


def run_grade(out, *arguments, course=ROOT):
    """Return the rows of grades.csv by student, and by student and notebook."""
    assert run_command(out, *arguments, course=course) == 0
    rows = read_table(out / "grades.csv")
    by_notebook = {(row["student"], row["notebook"]): row for row in rows}
    assert len(by_notebook) == len(rows)
    return {row["student"]: row for row in rows} | by_notebook


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_feedback(out, student_id, lesson=LESSON):
    return (out / "feedback" / student_id / f"{lesson}.html").read_text(encoding="utf-8")


def open_gradebook(out):
    return Gradebook(f"sqlite:///{out / 'gradebook.db'}", "course3d")


def enter_marks(out, student_id, scores, comments=None, extra_credits=None, lesson=LESSON):
    """Change the gradebook as formgrader's handlers do."""
    with open_gradebook(out) as gradebook:
        for name, score in scores.items():
            grade = gradebook.find_grade(name, lesson, lesson, student_id)
            grade.manual_score, grade.extra_credit = score, (extra_credits or {}).get(name)
            grade.needs_manual_grade = score is None and grade.auto_score is None
        for name, text in (comments or {}).items():
            gradebook.find_comment(name, lesson, lesson, student_id).manual_comment = text
        gradebook.db.commit()

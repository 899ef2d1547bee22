"""Grading one notebook of an nbgrader course, for `course3d grade` and for nbgrader alike."""

import contextlib
from pathlib import Path
from typing import Any, Self

import nbformat
from nbformat import NotebookNode
from nbgrader.preprocessors import NbGraderPreprocessor
from nbgrader.utils import is_solution

from .answers import Answers
from .cells import Cell, cells_of
from .examiner import Examiner
from .nbgrader_course import NbgraderCourse
from .repair import repair
from .runner import GradingError, Launcher
from .sandbox import sandbox
from .statements import parse_cell


class Assignment:
    """One lesson of a course, ready to mark. `mark` may be called from several threads."""

    def __init__(self, course: NbgraderCourse, name: str, confinement: list[str]) -> None:
        self.lesson = nbformat.read(course.path("source", ".", name), 4)
        self._given_sources = {c.source for c in self.lesson.cells if not is_solution(c)}
        self.set_up = next(c.source for c in self.lesson.cells if f'begin("{name}")' in c.source)
        imports = [s.source for s in parse_cell(self.set_up).statements if s.is_import]
        self._launcher = Launcher(name, confinement, imports)
        self.examiner = Examiner(name, self._launcher, course.seed, course.private, course.memo)
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self._launcher.close)
            # Whatever breaks the sandbox or a check would otherwise give the whole class 0.
            model = Answers(self._identify_cells(self.lesson), self.examiner.exercises)
            for exercise, mark in self.examiner.mark(model).items():
                if mark.status != "passed":
                    raise GradingError(f"the model answer to {exercise} fails: {mark.message}")
            on_failure.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        """Stop the fork server."""
        self._launcher.close()

    def _identify_cells(self, notebook: NotebookNode) -> list[Cell]:
        """A cell that lost its metadata is still unchanged if the current lesson has its source."""
        return [
            cell._replace(is_unchanged=cell.is_unchanged or cell.source in self._given_sources)
            for cell in cells_of(notebook)
        ]

    def mark(self, submitted: NotebookNode) -> NotebookNode:
        """The repaired notebook. Its metadata holds the result, from which reports are made."""
        cells = self._identify_cells(submitted)
        answers = Answers(cells, self.examiner.exercises, self.set_up)
        marks = self.examiner.mark(answers)
        notebook, repairs = repair(cells, self.lesson, answers, marks)
        notebook.metadata.course3d.result = {
            "notes": repairs,
            "marks": [[name, *mark] for name, mark in marks.items()],  # a list keeps their order
        }
        return notebook


class Sandboxed(NbGraderPreprocessor):
    """Takes the place of nbgrader's own cleaning, execution and scoring."""

    def preprocess(
        self, nb: NotebookNode, resources: dict[str, Any]
    ) -> tuple[NotebookNode, dict[str, Any]]:
        job = resources["nbgrader"]
        course = NbgraderCourse(Path())  # nbgrader converts from the course's root
        with Assignment(course, job["assignment"], sandbox([course.root])) as assignment:
            marked = assignment.mark(nb)
        course.record(job["student"], job["assignment"], nb, marked)
        return marked, resources

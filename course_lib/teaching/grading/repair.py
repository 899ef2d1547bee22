"""Putting a student's answers and their marks into a clean copy of the lesson, for formgrader."""

import copy
import re

from nbformat import NotebookNode, from_dict

from ...exercises.reports import LOOKS
from ..masters import TEXT_STUB
from .answers import Answers
from .cells import Cell
from .examiner import Mark
from .written import find_written_answers

_NOT_FOUND = "*This answer's cell was not found. Look at the notebook that was handed in.*"


def repair(
    cells: list[Cell], lesson: NotebookNode, answers: Answers, marks: dict[str, Mark]
) -> tuple[NotebookNode, list[str]]:
    """The lesson with the student's work in it, and a list of what had to be mended."""
    notebook, repairs = copy.deepcopy(lesson), list(answers.repairs)
    written = find_written_answers(cells, lesson, answers.names)
    anonymous = []
    for cell in notebook.cells:
        kind, _, name = cell.metadata.get("nbgrader", {}).get("grade_id", "").partition("-")
        found = written.get(cell.id, [])
        if kind == "exercise":
            found = answers.cells.get(name, [])
            cell.source = "\n\n".join(own.source for own in found)
        elif kind == "written":
            _fill_written(cell, found)
            if len(found) > 1:
                repairs.append(f"{cell.id} was gathered from {len(found)} cells")
        elif kind == "check":
            cell.outputs = [_output(name, marks[name])]
            if not any(own.source.strip() == cell.source for own in cells):
                repairs.append(f"{cell.id} was edited or deleted, and put back")
        if kind in ("exercise", "written") and not found:
            repairs.append(f"{cell.id} was missing")
        elif found and not any(own.grade_id == cell.id for own in found):
            anonymous.append(cell.id)
    if anonymous:
        repairs.append(f"recognised without their metadata: {', '.join(anonymous)}")
    names = _list_exercise_names(lesson)
    indices = [answers.definitions[name][0] for name in names if name in answers.definitions]
    if indices != sorted(indices):
        repairs.append("the answers were put back in order")
    return notebook, repairs


def is_untouched(cells: list[Cell], lesson: NotebookNode) -> bool:
    """Return whether `cells` hold no attempt at any exercise or question of `lesson`."""
    names = _list_exercise_names(lesson)
    if Answers(cells, names).is_attempted:
        return False
    written = find_written_answers(cells, lesson, names)
    return not any(cell.source.strip() for found in written.values() for cell in found)


def _list_exercise_names(lesson: NotebookNode) -> list[str]:
    cells = (cell for cell in lesson.cells if "exercise" in cell.metadata.get("tags", []))
    return [cell.id.removeprefix("exercise-") for cell in cells]


def _fill_written(cell: NotebookNode, found: list[Cell]) -> None:
    parts = dict.fromkeys(own.source for own in found)
    text = "\n\n".join(filter(None, parts)) or (TEXT_STUB if found else _NOT_FOUND)
    # formgrader would run HTML in the marker's browser. A space keeps it text, also in a formula.
    cell.source = re.sub(r"<(?=[A-Za-z/!?])", "< ", text)
    if pictures := {name: bundle for own in found for name, bundle in own.attachments.items()}:
        cell.attachments = from_dict(pictures)


def _output(name: str, mark: Mark) -> NotebookNode:
    sign, state, _ = LOOKS[mark.status]
    text = f"{sign} {name}: {state}. {mark.message}"
    if mark.status == "passed":
        return NotebookNode(output_type="stream", name="stdout", text=text)
    lines = [text, mark.review_cause] if mark.review_cause else [text]
    return NotebookNode(
        output_type="error", ename="CheckFailed", evalue=mark.message, traceback=lines
    )

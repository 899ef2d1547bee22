"""Finding a student's written answers, in their own cells or beside them."""

import re
import textwrap
from collections.abc import Collection
from itertools import pairwise

from nbformat import NotebookNode

from ..masters import TEXT_STUB
from .answers import find_defined_names
from .cells import Cell
from .statements import parse_cell

# A comment or a string with at least four words, or a magic that renders text.
_PROSE = re.compile(r"""[#"']\s{0,8}(?:[^\s"'#]{1,40}[ \t]+){3}\w|\A\s*%%(?:markdown|latex|html)""")


def find_written_answers(
    cells: list[Cell], lesson: NotebookNode, exercise_names: Collection[str]
) -> dict[str, list[Cell]]:
    """Return, by cell id, each answer's own cells and the new text next to them or the question.

    The cells' sources are Markdown, without the lesson's placeholder.
    """
    questions = {
        _get_prefix(question.source): (cell.id, question.source)
        for question, cell in pairwise(lesson.cells)
        if _is_written(cell)
    }
    lesson_ids = {cell.id for cell in lesson.cells}
    lesson_prefixes = {_get_prefix(cell.source) for cell in lesson.cells if not _is_written(cell)}
    found: dict[str, list[Cell]] = {cell_id: [] for cell_id, _ in questions.values()}
    unassigned: list[Cell] = []  # new text since the last cell of the lesson
    current = unassigned
    for cell in cells:
        prefix = _get_prefix(cell.source)
        if own_id := next((name for name in (cell.grade_id, cell.id) if name in found), None):
            current = found[own_id]
            current += [*unassigned, _convert_to_markdown(cell)]
            unassigned = []
        elif prefix in questions:
            cell_id, question = questions[prefix]
            current, unassigned = found[cell_id], []
            addition = cell.source.removeprefix(question)
            if not cell.is_unchanged and addition != cell.source and addition.strip():
                current.append(cell._replace(source=addition.strip()))
        elif not cell.source.strip():
            continue
        elif (
            cell.is_unchanged
            or cell.id in lesson_ids
            or prefix in lesson_prefixes
            or not find_defined_names(cell).isdisjoint(exercise_names)
        ):
            current = unassigned = []
        elif cell.kind != "code" or _contains_prose(cell.source):
            current.append(_convert_to_markdown(cell))
    return found


def _is_written(cell: NotebookNode) -> bool:
    return "written" in cell.metadata.get("tags", [])


def _get_prefix(source: str) -> str:
    """Identifies one of the lesson's cells, even with something appended to it."""
    return " ".join(source.split())[:60]


def _contains_prose(source: str) -> bool:
    return not parse_cell(source).statements or bool(_PROSE.search(source))


def _convert_to_markdown(cell: Cell) -> Cell:
    text = cell.source.replace(TEXT_STUB, "").strip()
    if cell.kind == "code" and parse_cell(text).statements:
        text = textwrap.indent(text, "    ")  # a code block
    elif cell.kind == "code":
        text = re.sub(r"(?m)^[ \t]*#+ ?", "", text)  # a comment would become a heading
    return cell._replace(source=text)

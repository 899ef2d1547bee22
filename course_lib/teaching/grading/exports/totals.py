"""Tables with one row for each student: for a spreadsheet, for Canvas and for Moodle."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from ....documents import write_csv
from ....files import replacing
from .registry import Student

type _Table = list[list[object]]
type _Points = dict[Student, list[float | None]]

_MOODLE_COLUMNS = {"email": "Email address", "login": "Username", "id_number": "ID number"}


class _NoGrade:
    """Moodle's value for a missing grade. It is no `str`, which would be escaped as a formula."""

    def __str__(self) -> str:
        return "-"


def write_totals(
    output_directory: Path,
    students: Sequence[Student],
    max_scores: Mapping[str, float],
    scores: Mapping[tuple[str, str], float | None],
    provisional_scores: Mapping[tuple[str, str], float],
) -> None:
    """Write `totals.csv`, `totals.xlsx`, `totals-canvas.csv` and `totals-moodle.csv`.

    `scores` maps `(student.name, lesson)` to points, or to None if they are not final. A lesson
    that was not submitted has no key. Neither case is written as 0. `provisional_scores` has
    the points so far of the grades that are not final.
    """
    lessons = sorted(max_scores)
    points = {
        student: [_round_points(scores.get((student.name, lesson))) for lesson in lessons]
        for student in students
    }
    moodle_table, omitted = _build_moodle_table(lessons, points)
    identity = ["student", "full_name", "email", "login", "id_number"]
    totals: _Table = [[*identity, *lessons, "total", "total_so_far", "max_total", "notes"]]
    max_total = _round_points(sum(max_scores.values()))
    for student, row in points.items():
        missing = [lesson for lesson in lessons if (student.name, lesson) not in scores]
        pending = [lesson for lesson in lessons if scores.get((student.name, lesson), 0) is None]
        notes = [
            f"missing: {', '.join(missing)}" if missing else "",
            f"not final: {', '.join(pending)}" if pending else "",
            student.warning,
            omitted.get(student, ""),
        ]
        provisional = (provisional_scores.get((student.name, lesson), 0) for lesson in pending)
        total = _round_points(sum(filter(None, row)) + sum(provisional))
        sums = [None if pending else total, total, max_total]
        fields = [student.name, student.full_name, student.email, student.login, student.id_number]
        totals.append([*fields, *row, *sums, "; ".join(filter(None, notes))])
    tables = {
        "totals.csv": totals,
        "totals-canvas.csv": _build_canvas_table(lessons, points, max_scores),
        "totals-moodle.csv": moodle_table,
    }
    for name, table in tables.items():
        with (
            replacing(output_directory / name) as temporary_path,
            # Excel reads UTF-8 only after a byte order mark.
            temporary_path.open("w", encoding="utf-8-sig", newline="") as file,
        ):
            write_csv(file, table)
    _write_workbook(output_directory / "totals.xlsx", totals)


def _build_canvas_table(
    lessons: list[str], points: _Points, max_scores: Mapping[str, float]
) -> _Table:
    table: _Table = [
        ["Student", "ID", "SIS User ID", "SIS Login ID", "Section", *lessons],
        ["Points Possible", "", "", "", "", *(_round_points(max_scores[x]) for x in lessons)],
    ]
    name_counts = Counter(student.full_name for student in points)
    for student, row in points.items():
        # Canvas gives a row without identifiers to the first student of that name.
        is_unique = student.full_name and name_counts[student.full_name] == 1
        name = student.full_name if is_unique else student.name
        table.append([name, student.canvas_id, student.id_number, student.login, "", *row])
    return table


def _build_moodle_table(lessons: list[str], points: _Points) -> tuple[_Table, dict[Student, str]]:
    """Return the table, and a note for each student who is omitted from it.

    Moodle gives a row without an identifier to the student of the previous row. So the table has
    one identifier column, which is filled in every row or, without a roster, in none.
    """
    counts = {field: sum(bool(getattr(s, field)) for s in points) for field in _MOODLE_COLUMNS}
    field = max(counts, key=counts.__getitem__)
    table: _Table = [[_MOODLE_COLUMNS[field], "Full name", *lessons]]
    omitted = {}
    for student, row in points.items():
        if getattr(student, field) or not counts[field]:
            grades = (_NoGrade() if value is None else value for value in row)
            table.append([getattr(student, field), student.full_name or student.name, *grades])
        else:
            omitted[student] = f"no {field}, so not in totals-moodle.csv"
    return table, omitted


def _round_points(points: float | None) -> float | None:
    if points is None:
        return None
    rounded = round(float(points), 2)
    return int(rounded) if rounded.is_integer() else rounded


def _write_workbook(path: Path, table: _Table) -> None:
    """Unlike a CSV file, a workbook opens correctly in every locale and keeps leading zeros."""
    from openpyxl import Workbook

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    sheet.title, sheet.freeze_panes = "Totals", "B2"
    for row in table:
        sheet.append([re.sub(r"[\x00-\x1f]", " ", v) if isinstance(v, str) else v for v in row])
    for column in sheet.columns:
        for cell in column:
            if isinstance(cell.value, str):
                cell.data_type = "s"  # never a formula
        width = max(len(str(cell.value or "")) for cell in column)
        sheet.column_dimensions[column[0].column_letter].width = min(width + 2, 60)
    with replacing(path) as temporary_path:
        workbook.save(temporary_path)

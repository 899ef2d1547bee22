"""`report.html`: what needs attention, the grade changes, and each lesson's statistics."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from statistics import fmean

from ...documents import Html, page, table, tag
from .changes import Change
from .feedback import Outline, render_code_spans
from .policy import Policy
from .rows import Grade, Row

_MAX_MISTAKES = 5
_STYLE = """
div:has(> table) {overflow-x: auto}
td:nth-child(6) {min-width: 16rem}
"""


class LessonStatistics:
    """Counts over the grades of one lesson. A person's mark replaces the automatic verdict."""

    def __init__(self, lesson: str, outline: Outline) -> None:
        self._lesson, self._outline = lesson, outline
        self._rows: list[Row] = []
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._mistakes: dict[str, Counter[str]] = defaultdict(Counter)
        self._written_points: dict[str, list[float]] = defaultdict(list)

    def add_grade(self, grade: Grade) -> None:
        if grade.row.score is None:
            return
        self._rows.append(grade.row)
        for item in grade.items:
            counts = self._counts[item.name]
            verdict = grade.entry.result.get_verdict(item.name)
            is_overridden = item.manual.score not in (None, item.auto_score)
            counts["overridden"] += is_overridden
            if item.is_written:
                counts["pending"] += item.is_pending
                self._written_points[item.name] += [] if item.is_pending else [item.points]
            elif item.points - (item.manual.extra_credit or 0) >= item.max_score:
                counts["passed"] += 1
            elif verdict and verdict.status == "blank" and not is_overridden:
                counts["blank"] += 1
            else:
                counts["wrong"] += 1
                if verdict and verdict.status not in ("passed", "blank"):
                    self._mistakes[item.name][_generalize_message(verdict.message)] += 1

    def render(self) -> Iterator[Html]:
        if not self._rows:
            return
        yield tag("h2", f"{self._outline.title} ({self._lesson})")
        yield tag(
            "p",
            f"Notebooks: {len(self._rows)}. "
            f"Mean score: {fmean(row.score or 0 for row in self._rows):.1f} of "
            f"{self._rows[0].max_score}. "
            f"Written answers to mark: {sum(row.to_mark or 0 for row in self._rows)}.",
        )
        exercises, questions = [], []
        for name, heading in self._outline.headings.items():
            label, counts = tag("span", *render_code_spans(heading)), self._counts[name]
            if name in self._written_points:
                points = self._written_points[name]
                mean = f"{fmean(points):.1f}" if points else ""
                questions.append((label, len(points), counts["pending"], mean))
                continue
            share = (
                f"{counts['passed']}\N{NO-BREAK SPACE}({counts['passed'] / len(self._rows):.0%})"
            )
            mistakes = (
                tag("div", tag("b", f"{count}× "), *render_code_spans(message))
                for message, count in self._mistakes[name].most_common(_MAX_MISTAKES)
            )
            other_counts = (counts[key] for key in ("blank", "wrong", "overridden"))
            exercises.append((label, share, *other_counts, tag("div", *mistakes)))
        header = ("Exercise", "Passed", "Blank", "Wrong", "Overridden", "Commonest mistakes")
        yield tag("div", table(header, exercises))
        if questions:
            yield tag("div", table(("Question", "Marked", "To mark", "Mean"), questions))


def _generalize_message(message: str) -> str:
    """Remove what is particular to one student, so that equal mistakes count together."""
    return re.sub(r" At \[.*| It happened at `.*`\.", "", message)


def render_class_report(
    problem_rows: list[Row],
    warnings: list[str],
    changes: list[Change],
    lessons: Iterable[LessonStatistics],
    policy: Policy,
) -> Html:
    parts = [tag("p", warning) for warning in warnings]
    if problems := [(row.student, row.notebook, row.status, row.notes) for row in problem_rows]:
        parts.append(tag("h2", "To look at"))
        parts.append(tag("div", table(("Student", "File", "Status", "Why"), problems)))
    if changes:
        lines = (
            (policy.format_time(datetime.fromisoformat(time)), *fields)
            for time, *fields in reversed(changes)
        )
        parts.append(tag("h2", "Grade changes"))
        parts.append(tag("div", table(("Time", "Student", "Lesson", "From", "To", "Why"), lines)))
    parts += (part for lesson in lessons for part in lesson.render())
    return page("Class report", *parts, style=_STYLE)

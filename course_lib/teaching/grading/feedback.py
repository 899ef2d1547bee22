"""The page that a student gets back for one lesson."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from ...documents import Html, page, render_markdown, tag
from ...exercises.reports import LOOKS
from .examiner import Mark
from .gradebook import Item
from .policy import Policy
from .rows import Grade

_HEADING = re.compile(r"(?m)^#+ +(.+)$")
_STYLE = """
body {max-width: 48rem}
h1 {font-size: 1.6rem; line-height: 1.25}
h2 {font-size: 1.1rem; margin: 0}
section {border-top: 1px solid #dde; padding: .8rem 0 .4rem}
section p {margin: .4rem 0}
header {display: flex; justify-content: space-between; align-items: baseline; gap: 1rem}
header > b {white-space: nowrap}
dl {display: grid; grid-template-columns: auto auto; justify-content: start; gap: .1rem 2rem}
dd {margin: 0}
blockquote {white-space: pre-wrap; margin: .6rem 0; padding: .4rem .8rem; background: #f4f5f7}
blockquote > b {display: block; font-size: .85rem; color: #4a545e}
.comment {background: #eaf3fa; border-left: 4px solid #0072b2}
"""


class Outline(NamedTuple):
    """A lesson as students see it. The mappings are keyed by item name, in the lesson's order."""

    title: str
    headings: dict[str, str]
    questions: dict[str, Html]


def read_outline(source_path: Path, item_names: Iterable[str]) -> Outline:
    """Take each heading and question from the Markdown cells above the answer cell."""
    cells = json.loads(source_path.read_bytes())["cells"] if source_path.exists() else []
    title, heading, text = "", "", ""
    headings: dict[str, str] = {}
    questions: dict[str, Html] = {}
    for cell in cells:
        kind, _, name = cell["metadata"].get("nbgrader", {}).get("grade_id", "").partition("-")
        if kind == "exercise":
            headings[f"check-{name}"] = heading or name
        elif kind == "written":
            headings[f"written-{name}"] = heading or f"Question {len(questions) + 1}"
            questions[f"written-{name}"] = render_markdown(text)
        elif cell["cell_type"] == "markdown":
            source = "".join(cell["source"])
            prose = re.sub(r"(?s)```.*?```", lambda code: " " * len(code[0]), source)
            if matches := list(_HEADING.finditer(prose)):
                title, heading = title or matches[0][1], matches[-1][1]
                text = source[matches[-1].end() :]
            else:
                text = f"{text}\n\n{source}" if heading else source
        if kind:
            heading = text = ""
    for name in sorted(item_names):
        headings.setdefault(name, name.partition("-")[2])
    return Outline(title or source_path.stem, headings, questions)


def render_feedback(grade: Grade, outline: Outline, policy: Policy) -> Html:
    items = {item.name: item for item in grade.items}
    sections = [_render_item(grade, items[n], outline) for n in outline.headings if n in items]
    notes = _replace_question_ids("; ".join(grade.file_notes), outline.headings)
    return page(
        f"{outline.title}: {grade.row.student}",
        _render_summary(grade, policy),
        *sections,
        tag("section", tag("p", f"About your file: {notes}.")) if notes else "",
        style=_STYLE,
    )


def _render_summary(grade: Grade, policy: Policy) -> Html:
    row = grade.row
    total_text = f"{grade.total_so_far:g} of {sum(item.max_score for item in grade.items):g}"
    lines: dict[str, object] = {"Exercises": f"{row.score or 0:g} of {row.max_score}"}
    if row.written_max:
        written_score = sum(item.points for item in grade.items if item.is_written)
        suffix = f" ({row.to_mark} not marked yet)" if row.to_mark else ""
        lines["Written answers"] = f"{written_score:g} of {row.written_max}{suffix}"
    if row.days_late:
        days = "1 day" if row.days_late == 1 else f"{row.days_late} days"
        lines["Late penalty"] = f"−{row.late_penalty:g} ({days}, {100 * grade.penalty_fraction:g}%)"
    if grade.attempt and grade.attempt.submitted_at:
        lines = {"Submitted": policy.format_time(grade.attempt.submitted_at)} | lines
    lines["Total so far" if row.total is None else "Total"] = tag("b", total_text)
    return tag("dl", *(part for k, v in lines.items() for part in (tag("dt", k), tag("dd", v))))


def _render_item(grade: Grade, item: Item, outline: Outline) -> Html:
    points = f"{item.points:g} of {item.max_score:g}"
    parts: list[object] = []
    if item.is_written:
        parts.append(outline.questions.get(item.name, ""))
        if answer := grade.entry.result.written_answers.get(item.name):
            parts.append(tag("blockquote", tag("b", "Your answer"), answer))
        elif answer is not None:
            parts.append(tag("p", tag("i", "No answer.")))
        if item.is_pending:
            points = f"not marked yet (of {item.max_score:g})"
    else:
        parts += _render_verdict(item, grade.entry.result.get_verdict(item.name))
    if item.manual.extra_credit:
        parts.append(tag("p", f"The points include {item.manual.extra_credit:g} of extra credit."))
    if item.manual.comment:
        parts.append(tag("blockquote", tag("b", "Comment"), item.manual.comment, class_="comment"))
    heading = tag("h2", *render_code_spans(outline.headings[item.name]))
    return tag("section", tag("header", heading, tag("b", points)), *parts)


def _render_verdict(item: Item, verdict: Mark | None) -> Iterator[Html]:
    function = tag("code", item.name.removeprefix("check-"))
    message = list(render_code_spans(verdict.message)) if verdict else []
    if item.manual.score is not None and item.manual.score != item.auto_score:
        automatic = f" The automatic check gave {item.auto_score or 0:g} of {item.max_score:g}. "
        yield tag(
            "p", function, " ", tag("b", "Your instructor set this mark."), automatic, *message
        )
    elif verdict:
        sign, state, color = LOOKS[verdict.status]
        yield tag(
            "p", function, " ", tag("b", f"{sign} {state}. ", style=f"color:{color}"), *message
        )
    if item.is_pending:
        yield tag("p", "Your instructor will review this answer, so its points may change.")


def _replace_question_ids(text: str, headings: Mapping[str, str]) -> str:
    return re.sub(r"written-\w+", lambda match: headings.get(match[0], match[0]), text)


def render_code_spans(message: str) -> Iterator[object]:
    """Yield the parts of `message`, with text between backticks as code."""
    for index, part in enumerate(message.split("`")):
        yield tag("code", part) if index % 2 else part

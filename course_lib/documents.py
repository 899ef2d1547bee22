"""Pages and spreadsheets in which users' text stays text."""

import csv
import re
from collections.abc import Iterable
from functools import cache
from html import escape
from typing import Any, TextIO

_STYLE = """
body {font: 16px/1.5 system-ui, sans-serif; color: #1d2329; background: #fff;
      max-width: 62rem; margin: 2rem auto; padding: 0 1rem}
table {border-collapse: collapse; margin: 1rem 0; font-variant-numeric: tabular-nums}
th, td {text-align: left; vertical-align: top; padding: .35rem .8rem; border-bottom: 1px solid #dde}
th {border-bottom: 2px solid #889}
pre {white-space: pre-wrap; background: #f4f5f7; padding: .6rem .8rem}
body {overflow-wrap: break-word}
@media (max-width: 40rem) {table {display: block; overflow-x: auto} th, td {padding: .35rem .4rem}}
"""


class Html(str):
    """Markup of our own. Any other string is escaped on its way into a page."""


def _markup(parts: Iterable[object]) -> str:
    return "".join(part if isinstance(part, Html) else escape(str(part)) for part in parts)


def tag(name: str, /, *children: object, **attributes: object) -> Html:
    """An element, as in `tag("a", title, href=address)`. Write `class_` for `class`."""
    settings = "".join(f' {k.rstrip("_")}="{escape(str(v))}"' for k, v in attributes.items())
    return Html(f"<{name}{settings}>{_markup(children)}</{name}>")


def table(header: Iterable[object], rows: Iterable[Iterable[object]], **attributes: object) -> Html:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("table", head, body, **attributes)


def page(title: str, *parts: object, style: str = "") -> Html:
    """A whole document under the heading `title`. It loads nothing from elsewhere."""
    return Html(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{_STYLE}{style}</style></head>"
        f"{tag('body', tag('h1', title), *parts)}</html>\n"
    )


def render_markdown(text: str) -> Html:
    """Render a lesson's Markdown, with formulas as MathML. HTML and images stay text."""
    return Html(_build_markdown_parser().render(text))


@cache
def _build_markdown_parser() -> Any:
    from latex2mathml.converter import convert
    from markdown_it import MarkdownIt
    from mdit_py_plugins.dollarmath import dollarmath_plugin

    def render_formula(source: str, options: dict[str, Any]) -> str:
        try:
            markup = convert(source, display="block" if options["display_mode"] else "inline")
        except Exception:  # latex2mathml's errors have no common base class
            return tag("code", source)
        # latex2mathml does not escape the content of \text.
        return tag("code", source) if re.search(r"<(?!/?m[a-z]+[ />])", markup) else markup

    parser = MarkdownIt("js-default").disable("image")
    return parser.use(dollarmath_plugin, renderer=render_formula, double_inline=True)


def write_csv(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    csv.writer(file, lineterminator="\n").writerows(map(_as_text, row) for row in rows)


def _as_text(value: object) -> object:
    if not isinstance(value, str):
        return value
    value = value.replace("\r", " ")  # some readers end the row there
    return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value

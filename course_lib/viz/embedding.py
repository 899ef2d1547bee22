"""Figures as HTML: for saved pages, reports, the site and Colab."""

import json
from functools import cache
from importlib import resources
from typing import Any

from ..documents import Html


@cache
def read_view_script() -> str:
    """Return the JavaScript that lays out and draws figures. JupyterLab loads the same files."""
    directory = resources.files(__package__) / "labextensions/course3d/static"
    return "".join((directory / name).read_text("utf-8") for name in ("layout.js", "view.js"))


def render_fragment(specification: dict[str, Any]) -> Html:
    """Return one figure's container and data. `course3d.mountFigures` draws it."""
    data = json.dumps(specification, separators=(",", ":"), default=_convert_array)
    height = int(specification["layout"].get("height", 450))
    return Html(
        f'<div class="course3d-figure" style="height:{height}px"></div>'
        f'<script class="course3d-data" type="application/json">{data.replace("<", r"\u003c")}'
        "</script>"
    )


def render_scripts(is_offline: bool = True) -> Html:
    """Return the scripts that draw all earlier fragments. `is_offline` embeds plotly.js (5 MB)."""
    from plotly.offline import get_plotlyjs, get_plotlyjs_version

    url = f"https://cdn.plot.ly/plotly-{get_plotlyjs_version()}.min.js"
    load_plotly = "async () => Plotly" if is_offline else f'() => course3d.fetchPlotly("{url}")'
    # Colab has one document for each cell's output, and dozens of those in a notebook.
    mount = f"course3d.mountFigures({load_plotly}, {json.dumps(not is_offline)});"
    plotly_script = f"<script>{get_plotlyjs()}</script>" if is_offline else ""
    return Html(f"{plotly_script}<script>{read_view_script()}{mount}</script>")


def render_page(specification: dict[str, Any]) -> str:
    return (
        '<!doctype html>\n<html><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"></head>'
        f"<body>{render_fragment(specification)}{render_scripts()}</body></html>\n"
    )


def _convert_array(value: Any) -> Any:
    """Accept NumPy's and torch's values in a layout that the caller has edited."""
    if not hasattr(value, "tolist"):
        raise TypeError(f"A figure cannot contain a value of type {type(value).__name__}.")
    return value.tolist()

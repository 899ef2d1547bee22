"""A finished figure, and displaying it."""

import tempfile
import webbrowser
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..files import write_text
from ..frontend import in_colab, kernel
from . import embedding

PLOTLY_MIME_TYPE = "application/vnd.plotly.v1+json"
FIGURE_MIME_TYPE = "application/vnd.course3d.figure+json"  # selects the renderer in labextensions/
# plotly 7 would otherwise offer to upload the figure.
CONFIG = {"displaylogo": False, "showSendToCloud": False}


@dataclass
class Figure:
    """plotly's traces and layout as plain dictionaries, which are far quicker to build.

    The layout is for a width of 760 pixels. In a browser, layout.js adapts it to the actual width.
    """

    data: list[dict[str, Any]]
    layout: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """What `plotly.graph_objects.Figure` takes, for changes that `viz` does not offer."""
        return {"data": self.data, "layout": self.layout}

    def shared_layout(self, others: list["Figure"]) -> dict[str, Any]:
        """A layout that suits this figure and `others`, as the frames of one explorer."""
        return self.layout

    def caption(self) -> dict[str, Any]:
        """The entries of the layout that change from frame to frame, by plotly path."""
        notes = self.layout.get("annotations", [])
        return {"title.text": self.layout["title"]["text"], "annotations": notes}

    def build_specification(self) -> dict[str, Any]:
        """Return the arguments of `Plotly.newPlot`."""
        return self.to_dict() | {"config": CONFIG}

    def build_output(self, **renderer_options: Any) -> dict[str, Any]:
        """Return the MIME bundle for this front end."""
        specification = self.build_specification()
        if in_colab():
            fragment = embedding.render_fragment(specification)
            return {"text/html": fragment + embedding.render_scripts(is_offline=False)}
        return {PLOTLY_MIME_TYPE: specification, FIGURE_MIME_TYPE: renderer_options}

    def render_html(self) -> str:
        """Return one page that needs no network."""
        return embedding.render_page(self.build_specification())

    def write_html(self, path: str | Path) -> None:
        write_text(Path(path), self.render_html())

    def open_in_browser(self) -> Path:
        """Write the page to a temporary file, open it, and return its path."""
        path = Path(tempfile.mkdtemp(prefix="course3d-")) / "view.html"
        self.write_html(path)
        webbrowser.open(path.as_uri())
        return path

    def display(self) -> None:
        if kernel() is None:
            print(f"Wrote {self.open_in_browser()}.")
            return
        from IPython.display import display

        display(self.build_output(), raw=True)

    _ipython_display_ = display

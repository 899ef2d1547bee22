"""Learning curves that grow while a model trains."""

import time
from typing import Any

from ..frontend import has_lab_extension, in_colab, is_watched, kernel
from .charts import chart, curve
from .figure import Figure
from .style import resolve

_UPDATE_INTERVAL_SECONDS = 1.0


def learning_curves(history: Any, score: str = "accuracy", title: str = "") -> Figure:
    """A validation score and the training loss, from anything with `.column(name)`.

    If `history` has `losses`, as `[epoch, loss]` pairs, the loss is also drawn between validations.
    """
    epochs = history.column("epoch")
    losses = dict(zip(epochs, history.column("loss"), strict=True))
    losses = dict(sorted((losses | dict(getattr(history, "losses", ()))).items()))
    scores = history.column(score)
    traces = [
        curve(epochs, scores, f"validation {score}", "blue", marks=True),
        curve(list(losses), list(losses.values()), "training loss", "orange") | {"yaxis": "y2"},
    ]
    if len(losses) == 1:  # a ring, which cannot hide the score's point
        traces[1] |= {
            "mode": "markers",
            "marker": {"symbol": "circle-open", "size": 14, "color": resolve("orange")},
        }
    # plotly would extend the axis by 1 on either side of a constant score.
    is_constant_fraction = len(set(scores)) == 1 and 0 <= scores[0] <= 1
    y_range = (0, 1) if is_constant_fraction else None
    figure = chart(traces, title, x="epoch", y=score, y_range=y_range, height=280)
    if max(losses, default=0) < 10:
        figure.layout["xaxis"]["dtick"] = 1
    second = {"title": {"text": "loss"}, "overlaying": "y", "side": "right", "showgrid": False}
    figure.layout["yaxis2"] = second | {"automargin": True, "tickmode": "auto"}
    figure.layout["margin"] |= {"r": 60, "t": 36 if title else 8}
    figure.layout["legend"] |= {
        "orientation": "h",
        "x": 1,
        "xanchor": "right",
        "y": 1,
        "yanchor": "bottom",
    }
    return figure


class LiveCurves:
    """A callback for `on_report`, with one chart for each run. A batch run draws only its end."""

    def __init__(self, score: str = "accuracy", title: str = "") -> None:
        self.score, self.title = score, title
        self._history: Any = None  # of the run in progress
        self._display_handle: Any = None
        self._drawn_at = 0.0
        self._is_stale = False

    def __call__(self, history: Any) -> None:
        if kernel() is None:
            return
        if self._history is None:
            # An interrupted run never reports that it has finished.
            kernel().shell.events.register("post_execute", self._end_run)
        self._history, self._is_stale = history, True
        if history.finished:
            self._end_run()
        elif is_watched() and time.monotonic() - self._drawn_at > _UPDATE_INTERVAL_SECONDS:
            self._draw()

    def _end_run(self) -> None:
        kernel().shell.events.unregister("post_execute", self._end_run)
        try:
            if self._is_stale:
                self._draw()
        finally:
            self._history, self._display_handle, self._drawn_at = None, None, 0.0

    def _draw(self) -> None:
        from IPython.display import display

        output = learning_curves(self._history, self.score, self.title).build_output()
        if self._display_handle is None:
            self._display_handle = display(output, raw=True, display_id=True)
        else:
            if not (in_colab() or has_lab_extension()):
                # plotly's JupyterLab renderer ignores updates. Another MIME type replaces it.
                self._display_handle.update({"text/plain": ""}, raw=True)
            self._display_handle.update(output, raw=True)
        self._drawn_at, self._is_stale = time.monotonic(), False

"""Figures with controls."""

import hashlib
import inspect
import itertools
import json
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..frontend import has_lab_extension, is_watched, kernel
from .figure import Figure
from .scenes import scene
from .style import as_array, text

MAX_FRAMES = 30  # precomputed for plotly's own slider

Draw = Callable[[dict[str, Any]], Figure]
Controls = dict[str, list[Any]]


def explore(function: Callable[..., Any], **controls: Iterable[Any]) -> None:
    """Show `function(**values)` with a control for each keyword, given as its possible values.

    The function returns a figure, or anything that `show` draws. A control starts at the
    function's default for it, or else at its first value.

    In JupyterLab the kernel computes each frame on demand. In Colab, exports and batch runs it is
    plotly's own slider over precomputed frames, which always include the controls' ends.
    `COURSE3D_EXPLORERS` set to "widgets" or "slider" overrides the choice.
    """
    options = {
        name: as_array(values).tolist() if hasattr(values, "shape") else list(values)
        for name, values in controls.items()
    }
    if not options or not all(options.values()):
        raise ValueError(
            "explore needs controls that have values, as in explore(f, k=range(1, 9))."
        )
    parameters = inspect.signature(function).parameters
    defaults = {name: getattr(parameters.get(name), "default", None) for name in options}
    start = {n: defaults[n] if defaults[n] in options[n] else options[n][0] for n in options}

    def draw(values: dict[str, Any]) -> Figure:
        result = function(**values)
        if result is None:
            raise ValueError("An explorer's function must return its figure, not show it.")
        return result if isinstance(result, Figure) else scene(result)

    default_mode = "widgets" if is_watched() and has_lab_extension() else "slider"
    if (os.environ.get("COURSE3D_EXPLORERS") or default_mode) == "widgets" and kernel():
        _LiveExplorer(draw, options).display([options[n].index(start[n]) for n in options])
    else:
        build_slider_figure(draw, options, start).display()


def _label(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _thinned(options: Controls) -> Controls:
    """Evenly spaced values of each control, ends included, for at most `MAX_FRAMES` frames."""
    counts = {name: len(values) for name, values in options.items()}
    while math.prod(counts.values()) > MAX_FRAMES and max(counts.values()) > 2:
        counts[max(counts, key=counts.__getitem__)] -= 1
    return {
        name: [values[round(i)] for i in np.linspace(0, len(values) - 1, counts[name])]
        for name, values in options.items()
    }


def build_slider_figure(draw: Draw, options: Controls, start: dict[str, Any]) -> Figure:
    """One figure that holds every frame, and needs no kernel."""
    settings = [
        dict(zip(options, v, strict=True)) for v in itertools.product(*_thinned(options).values())
    ]
    frames = [draw(values) for values in settings]
    active = min(
        range(len(frames)),
        key=lambda i: sum(
            abs(v.index(settings[i][n]) - v.index(start[n])) for n, v in options.items()
        ),
    )
    owners = [number for number, frame in enumerate(frames) for _ in frame.data]
    steps = [
        {
            "label": text(
                ", ".join(f"{n.replace('_', ' ')} = {_label(v)}" for n, v in values.items())
            ),
            "method": "update",
            "args": [{"visible": [owner == number for owner in owners]}, frame.caption()],
        }
        for number, (values, frame) in enumerate(zip(settings, frames, strict=True))
    ]
    data = [t | {"visible": n == active} for n, frame in enumerate(frames) for t in frame.data]
    layouts = [frame.shared_layout(frames) for frame in frames]
    layout: dict[str, Any] = layouts[active] | {"meta": {"frames": layouts}}
    slider = {
        "steps": steps,
        "active": active,
        "x": 0.05,
        "len": 0.9,
        "ticklen": 0,
        "minorticklen": 0,
    }
    slider |= {
        "font": {"color": "rgba(0,0,0,0)", "size": 1},
        "currentvalue": {"font": {"color": "#222", "size": 13}},
    }
    slider["pad"] = {"t": layout["margin"]["b"], "b": 8}
    margin = layout["margin"] | {"b": layout["margin"]["b"] + 70}
    return Figure(
        data, layout | {"sliders": [slider], "height": layout["height"] + 70, "margin": margin}
    )


class _LiveExplorer:
    """The kernel's half of an explorer in JupyterLab. explorer.js is the other half."""

    def __init__(self, draw: Draw, options: Controls) -> None:
        self._draw, self._options = draw, options
        self._extents: dict[tuple[int, ...], Figure] = {}  # the frames so far, without their data
        self._controls = [
            {
                "name": name.replace("_", " "),
                "labels": [_label(value) for value in values],
                "isMenu": isinstance(values[0], str),
            }
            for name, values in options.items()
        ]
        self._request_id, self._id = "", ""

    def display(self, indices: Sequence[int]) -> None:
        from IPython.display import display

        # The ends usually have the largest extents, so the scale rarely changes later.
        self._draw_frame([0] * len(indices))
        self._draw_frame([len(values) - 1 for values in self._options.values()])
        self._register()
        display(self.build_output(indices), raw=True)

    def build_output(self, indices: Sequence[int]) -> dict[str, Any]:
        frame = self._draw_frame(indices)
        figure = Figure(frame.data, frame.shared_layout(list(self._extents.values())))
        state = {"id": self._id, "controls": self._controls, "indices": list(indices)}
        return figure.build_output(explorer=state)

    def _draw_frame(self, indices: Sequence[int]) -> Figure:
        pairs = zip(self._options.items(), indices, strict=True)
        frame = self._draw({name: values[index] for (name, values), index in pairs})
        self._extents[tuple(indices)] = replace(frame, data=[])
        return frame

    def _register(self) -> None:
        """Take the ID that this explorer had when its cell last ran, and replace that explorer."""
        request = kernel().get_parent()
        self._request_id = request["header"]["msg_id"]
        index = sum(other._request_id == self._request_id for other in _explorers.values())
        identity = [request.get("metadata", {}).get("cellId"), index, self._controls]
        self._id = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
        _explorers[self._id] = self


_explorers: dict[str, _LiveExplorer] = {}


def handle_request(request_json: str) -> Any:
    """Answer explorer.js: whether explorer `id` exists, and its output for any `indices`."""
    from IPython.display import JSON

    request = json.loads(request_json)
    explorer = _explorers.get(request["id"])
    reply: dict[str, Any] = {"isLive": explorer is not None}
    if explorer is not None and "indices" in request:
        try:
            reply["output"] = explorer.build_output(request["indices"])
        except (Exception, KeyboardInterrupt) as error:  # shown beside the controls
            reply["error"] = f"{type(error).__name__}: {error}"
    return JSON(reply)

"""Arranging layers in one 3D scene, with equal axes and z up."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .figure import Figure
from .layers import Layer, as_layer
from .style import base_layout, text

MAX_POINTS = 50_000  # in one scene; beyond it a random subset is drawn
_WIDTH = 760  # nominal, in pixels; layout.js adapts a scene to its actual width
_LEGEND = 70  # of those, what a legend takes; outputs are usually wider


@dataclass
class Scene(Figure):
    bounds: np.ndarray  # (2, 3) of everything drawn
    outline: np.ndarray  # (2, 2) the same on the screen: rightward and upward
    screen: np.ndarray  # (3, 3) unit vectors: rightward, upward, towards the viewer
    cell_size: np.ndarray  # (2,) the largest width and height of a cell on the screen

    def shared_layout(self, others: list[Figure]) -> dict[str, Any]:
        scenes = [self, *(other for other in others if isinstance(other, Scene))]
        low, high = _span(np.concatenate([scene.bounds for scene in scenes]))
        outline = _span(np.concatenate([scene.outline for scene in scenes]))
        content = self.layout["meta"]["scene"] | {
            "bounds": [low.tolist(), high.tolist()],
            "outline": outline.tolist(),
            "cellSize": np.max([scene.cell_size for scene in scenes], axis=0).tolist(),
        }
        margin = 0.02 * ((high - low).max() or 50)
        low, high = low - margin, high + margin
        settings = self.layout["scene"]
        # An orthographic plotly scene is two units tall, and `aspectratio` is its zoom.
        width = _WIDTH - _LEGEND * self.layout["showlegend"]
        room = np.array([width / (self.layout["height"] - 40), 1]) * 2
        size = np.ptp(outline, axis=0) + 4 * margin
        zoom = (room / size).min() * (0.72 if settings["xaxis"]["visible"] else 0.96)
        centre = zoom * (outline.mean(0) - self.screen[:2] @ (low + high) / 2) @ self.screen[:2]
        eye = centre + self.screen[2] * 2 * zoom * np.linalg.norm(high - low)
        framing = {
            "aspectratio": _xyz(zoom * (high - low)),
            "camera": {"eye": _xyz(eye), "center": _xyz(centre), "up": _xyz(np.eye(3)[2])}
            | {"projection": {"type": "orthographic"}},
        }
        for axis, ends in zip("xyz", np.stack([low, high], 1).tolist(), strict=True):
            framing[f"{axis}axis"] = settings[f"{axis}axis"] | {"range": ends}
        return self.layout | {"scene": settings | framing, "meta": {"scene": content}}

    def caption(self) -> dict[str, Any]:
        return super().caption() | {"scene.annotations": self.layout["scene"]["annotations"]}


def scene(
    content: Any,
    title: str = "",
    *,
    columns: int | None = None,
    view: tuple[float, float] = (35, 22),
    axes: bool | None = None,
    legend: bool = True,
    height: int | None = None,
) -> Scene:
    """Build a 3D figure. `show` takes the same arguments and also displays it.

    `content` is an array `(N, 3)`, a mesh, a cloud or a layer; a list of those, drawn together; or
    a dictionary from captions to either, drawn side by side at one scale, in `columns`.
    `view` is the camera's bearing from +x and its elevation, in degrees. Axes are drawn unless
    things have been moved to stand side by side.
    """
    cells = content if isinstance(content, Mapping) else {"": content}
    groups = [_layers(cell) for cell in cells.values()]
    if not groups:
        raise ValueError("There is nothing to draw.")
    keep_rows = columns is not None
    columns = columns or (
        len(groups) if len(groups) <= 5 else -(-len(groups) // -(-len(groups) // 5))
    )
    screen = _screen(*np.radians(view))
    corners = [_extremes(group, screen) for group in groups]
    offsets, anchors = _arrange(corners, columns, screen)
    if not isinstance(content, Mapping):
        # WebGL works in float32, which would round map coordinates to half a metre.
        middle, extent = corners[0].mean(0), np.ptp(corners[0], axis=0).max()
        offsets, anchors = (
            -(middle.round() * (np.abs(middle) > 1e3 * max(extent, 1)))[None],
            anchors[:0],
        )

    total = sum(len(layer.xyz) for group in groups for layer in group if layer.kind != "mesh")
    traces = []
    for cell_index, (group, offset) in enumerate(zip(groups, offsets, strict=True)):
        for number, layer in enumerate(group):
            budget = max(500, MAX_POINTS * len(layer.xyz) // max(total, 1))
            layer_traces = layer.traces(offset, budget, number if len(group) > 1 else None)
            traces += [trace | {"meta": cell_index} for trace in layer_traces]
    _one_key_each(traces)

    placed_corners = [c + o for c, o in zip(corners, offsets, strict=True)]
    drawn = np.concatenate([*placed_corners, anchors])
    outline = _span(drawn @ screen[:2].T)
    if height is None:
        wide, tall = np.ptp(outline, axis=0) + 1e-9
        height = int(
            np.clip(_WIDTH * tall / wide + 70, 260, 460 if len(groups) <= columns else 760)
        )
    settings: dict[str, Any] = {"aspectmode": "manual", "dragmode": "turntable"}
    for axis, shift in zip("xyz", offsets[0], strict=True):
        name = f"{axis} {shift:+.0f}" if shift and len(groups) == 1 else axis
        settings[f"{axis}axis"] = {
            "visible": not isinstance(content, Mapping) if axes is None else axes,
            "title": {"text": name},
            "nticks": 5,
            "tickfont": {"size": 11},
            "gridcolor": "#DDD",
            "showspikes": False,
            "zeroline": False,
        }
    settings["annotations"] = [
        _xyz(anchor) | {"text": text(caption), "showarrow": False, "yanchor": "middle"}
        for caption, anchor in zip(cells, anchors, strict=False)
    ]
    margin = {"l": 0, "r": 0, "b": 0, "t": 36 if title else 4}
    layout = base_layout(title, height) | {"scene": settings, "margin": margin}
    layout["showlegend"] = legend and any(trace["showlegend"] for trace in traces)
    layout["legend"] |= {"y": 0.9, "x": 1, "xanchor": "left"}
    cell_outlines = np.stack([_span(points @ screen[:2].T) for points in placed_corners])
    layout["meta"] = {"scene": {"screen": screen.tolist()}}
    if isinstance(content, Mapping):
        layout["meta"]["scene"] |= {
            "grid": {"columns": min(columns, len(groups)), "keepRows": keep_rows},
            "cells": [
                {"caption": text(name), "bounds": _span(points).tolist(), "outline": ends.tolist()}
                for name, points, ends in zip(cells, placed_corners, cell_outlines, strict=True)
            ],
        }
    cell_size = np.ptp(cell_outlines, axis=1).max(0)
    figure = Scene(traces, layout, _span(drawn), outline, screen, cell_size)
    figure.layout = figure.shared_layout([])
    return figure


def show(content: Any, title: str = "", **options: Any) -> None:
    """Display a figure, or anything that `scene` can draw."""
    (content if isinstance(content, Figure) else scene(content, title, **options)).display()


def _layers(cell: Any) -> list[Layer]:
    several = isinstance(cell, list | tuple) and not (cell and isinstance(cell[0], list | tuple))
    return [as_layer(item) for item in (cell if several else [cell])]


def _screen(bearing: float, elevation: float) -> np.ndarray:
    elevation = np.clip(elevation, -1.569, 1.569)  # straight down leaves "up" undefined
    right = np.array([-np.sin(bearing), np.cos(bearing), 0])
    towards = np.array([right[1], -right[0], np.tan(elevation)]) * np.cos(elevation)
    return np.stack([right, np.cross(towards, right), towards])


def _extremes(group: list[Layer], screen: np.ndarray) -> np.ndarray:
    """The few points that reach farthest along each axis of space and of the screen."""
    found = []
    for layer in group:
        for xyz in np.array_split(layer.xyz, 1 + len(layer.xyz) // 65_536):
            if not np.isfinite(xyz.sum()):
                xyz = xyz[np.isfinite(xyz).all(1)]
            if len(xyz):
                reach = np.vstack([np.eye(3), screen[:2]]) @ xyz.T
                found += [xyz[reach.argmin(1)], xyz[reach.argmax(1)]]
    return np.concatenate(found) if found else np.zeros((1, 3))


def _arrange(
    corners: list[np.ndarray], columns: int, screen: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's offset, and its caption's place, on a grid that faces the camera."""
    spans = np.stack([_span(points @ screen.T) for points in corners])  # (cells, 2, 3)
    wide, tall, _ = np.ptp(spans, axis=1).max(0)
    unit = max(wide, tall) or 1
    gap = 0.035 * unit * max(columns, 2.5)  # room for a caption, whatever the zoom
    row, column = np.divmod(np.arange(len(corners)), columns)
    places = np.stack([column * 1.15 * max(wide, 0.8 * unit), -row * (tall + 2 * gap), 0 * row], 1)
    under = places - [0, tall / 2 + 0.8 * gap, 0]
    return (places - spans.mean(1)) @ screen, under @ screen


def _one_key_each(traces: list[dict[str, Any]]) -> None:
    """Cells that share a name share one legend entry; a scene has one colour bar."""
    named, has_bar = set(), False
    for trace in traces:
        if trace["showlegend"]:
            trace["showlegend"] = trace["name"] not in named
            named.add(trace["name"])
        holder = trace.get("marker", trace)
        if holder.get("showscale"):
            holder["showscale"], has_bar = not has_bar, True


def _span(points: np.ndarray) -> np.ndarray:
    return np.stack([points.min(0), points.max(0)])


def _xyz(vector: np.ndarray) -> dict[str, Any]:
    return dict(zip("xyz", vector.tolist(), strict=True))

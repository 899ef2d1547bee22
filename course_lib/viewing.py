"""Any file that `data.read` takes, as one web page that needs no network."""

import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from . import viz
from .data.readers import read, suffix_of
from .data.readers.shapes import is_whole
from .geometry import Mesh, PointCloud, Volume
from .geometry.cleaning import to_z_up
from .geometry.primitives import sheet
from .geometry.voxels import isosurface
from .output_pages import OutputPage
from .viz.layers import Layer
from .viz.scenes import MAX_POINTS

MAX_FACES = 200_000  # drawn; a finer mesh is simplified
MAX_SIDE = 128  # cells drawn along each axis of a volume
MAX_LABELS = 40  # in a legend; more share a colour scale

_LEGACY_PAGE = rb'.*\{"displaylogo": false, "showSendToCloud": false, .{,200}</html>\Z'

Views = Iterator[tuple[str, Layer]]  # ways to draw one thing, by the name on their button


def view(
    path: str | Path, out: str | Path | None = None, up: str | None = None, **options: Any
) -> Path:
    """Write a page that shows the file, and return its path. Without `out`, open it in a browser.

    `up` is the file's upward axis, such as "y" or "-y". By default it is z, or what the format
    prescribes. `options` are those of `data.read`.
    """
    path = Path(path)
    page = None if out is None else OutputPage(out, "view", _LEGACY_PAGE)
    with warnings.catch_warnings(record=True, action="default", category=UserWarning) as notices:
        shape = read(path, **options)
    for notice in notices:  # without the line of our code that Python would quote
        print(notice.message, file=sys.stderr)
    figure = figure_of(shape, path.name, up or _usual_up(path, options))
    if page is None:
        page_path = figure.open_in_browser()
    else:
        page_path = page.path
        page.write_html(figure.render_html())
    print(f"{path}: {describe(shape)}. Wrote {page_path}.")
    return page_path


def describe(shape: PointCloud | Mesh | Volume) -> str:
    if isinstance(shape, Volume):
        cells = " x ".join(map(str, shape.values.shape[:3]))
        sizes = " x ".join(f"{size:.3g}" for size in np.linalg.norm(shape.affine[:3, :3], axis=0))
        channels = f", {shape.values.shape[3]} channels" if shape.values.ndim == 4 else ""
        return f"{cells} voxels of size {sizes}{channels}"
    if isinstance(shape, Mesh):
        return f"{len(shape.vertices):,} vertices, {len(shape.faces):,} triangles"
    return f"{len(shape.points):,} points"


def figure_of(shape: PointCloud | Mesh | Volume, name: str, up: str = "z") -> viz.Figure:
    """One scene, with a button for each way to draw the shape."""
    if isinstance(shape, Volume):
        views = _volume_views(shape)
        note = " (coarsened)" if max(shape.values.shape[:3]) > MAX_SIDE else ""
    elif isinstance(shape, Mesh):
        views = _mesh_views(simplified(shape), up)
        note = " (simplified)" if len(shape.faces) > MAX_FACES else ""
    else:
        views = _cloud_views(shape, up)
        note = f" ({MAX_POINTS:,} drawn)" if len(shape.points) > MAX_POINTS else ""
    note += "" if up == "z" else f", turned so that its {up} is z"
    title = f"{name}: {describe(shape)}{note}"
    angles = (-80, 12) if up == "-y" else (35, 22)  # a camera's data is seen from behind the camera
    scenes = {
        button: viz.scene(
            replace(layer, xyz=to_z_up(layer.xyz, up)), title, view=angles, height=720
        )
        for button, layer in views
    }
    first, *others = scenes.values()
    owners = [button for button, scene in scenes.items() for _ in scene.data]
    traces = [t | {"visible": scene is first} for scene in scenes.values() for t in scene.data]
    buttons = [
        {"label": button, "method": "restyle", "args": [{"visible": [o == button for o in owners]}]}
        for button in scenes
    ]
    menu = {"type": "buttons", "buttons": buttons, "x": 0.01, "y": 0.98, "xanchor": "left"}
    layout: dict[str, Any] = first.shared_layout([*others]) | {"showlegend": True}
    layout["meta"]["hasMenu"] = len(owners) > 1
    return viz.Figure(traces, layout | {"updatemenus": [menu] if len(owners) > 1 else []})


def _usual_up(path: Path, options: dict[str, Any]) -> str:
    if options.get("intrinsics") is not None and options.get("pose") is None:
        return "-y"  # a camera's y points down
    return "y" if suffix_of(path) == ".glb" else "z"


def _varies(values: np.ndarray | None) -> bool:
    return values is not None and bool((values != values[0]).any())


def _usual_range(values: np.ndarray) -> tuple[float, float] | None:
    """For a colour scale that a few strays do not flatten."""
    low, high = np.percentile(values, [1, 99]).tolist()
    return (low, high) if low < high else None


def _few(labels: np.ndarray) -> bool:
    return len(np.unique(labels)) <= MAX_LABELS


def _cloud_views(cloud: PointCloud, up: str) -> Views:
    count = len(cloud.points)
    rows = np.sort(np.random.default_rng(0).choice(count, min(count, MAX_POINTS), replace=False))
    points, size = cloud.points[rows], max(2.0, 14 / len(rows) ** 0.25)
    if cloud.colors is not None and _varies(colors := cloud.colors[rows]):
        yield "colours", viz.points(points, colors, size=size)
    if cloud.labels is not None and _varies(labels := cloud.labels[rows]):
        style = {"labels": labels} if _few(labels) else {"color": labels, "name": "label"}
        yield "labels", viz.points(points, size=size, **style)
    yield "height", viz.points(points, size=size, limits=_usual_range(to_z_up(points, up)[:, 2]))
    intensity = cloud.attributes.get("intensity")
    if intensity is not None and intensity.dtype.kind in "fiu" and _varies(intensity[rows]):
        yield "intensity", viz.points(points, intensity[rows], size=size, name="intensity")


def _mesh_views(mesh: Mesh, up: str) -> Views:
    if not len(mesh.faces):  # simplifying left nothing of a mesh of scattered specks
        yield from _cloud_views(PointCloud(mesh.vertices, mesh.colors, labels=mesh.labels), up)
        return
    if mesh.face_colors is not None and _varies(mesh.face_colors):
        corners = mesh.vertices[mesh.faces.ravel()]
        apart = Mesh(corners, np.arange(len(corners)).reshape(-1, 3))
        yield "face colours", viz.mesh(apart, mesh.face_colors.repeat(3, 0))
    if _varies(mesh.colors):
        yield "colours", viz.mesh(mesh, mesh.colors)
    labels = mesh.face_labels
    if labels is None and mesh.labels is not None:
        labels = mesh.labels[mesh.faces[:, 0]]
    if labels is not None and _varies(labels):
        yield "labels", viz.mesh(mesh, labels=labels if _few(labels) else labels % MAX_LABELS)
    yield "surface", viz.mesh(mesh)


def simplified(mesh: Mesh, most: int = MAX_FACES) -> Mesh:
    """At most `most` faces, by merging the vertices that share a cell of a grid."""
    cells = (most / 4) ** 0.5  # along the longest side; a surface fills about the square of it
    while len(mesh.faces) > most:
        low, side = mesh.vertices.min(0), np.ptp(mesh.vertices, axis=0).max() or 1
        keys = ((mesh.vertices - low) * (cells / side)).astype(np.int64) @ [2**40, 2**20, 1]
        _, firsts, merged = np.unique(keys, return_index=True, return_inverse=True)
        sums = np.stack([np.bincount(merged, axis) for axis in mesh.vertices.T], 1)
        faces = merged[mesh.faces]
        kept = np.flatnonzero((faces != np.roll(faces, 1, 1)).all(1))
        mesh = Mesh(
            sums / np.bincount(merged)[:, None],
            faces[kept],
            colors=None if mesh.colors is None else mesh.colors[firsts],
            labels=None if mesh.labels is None else mesh.labels[firsts],
            face_labels=None if mesh.face_labels is None else mesh.face_labels[kept],
            face_colors=None if mesh.face_colors is None else mesh.face_colors[kept],
        )
        cells *= 0.9 * (most / max(len(kept), 1)) ** 0.5
    return mesh


def _volume_views(volume: Volume) -> Views:
    """Of the first channel: the surface of each label or at one threshold, and three slices."""
    from skimage.filters import threshold_otsu

    values = volume.values if volume.values.ndim == 3 else volume.values[..., 0]
    steps = -(-np.array(values.shape) // MAX_SIDE)
    affine = volume.affine @ np.diag([*steps, 1])
    if values.dtype == bool:  # a cell is full if any part of it is, so thin walls survive
        for axis, step in enumerate(steps):
            values = np.logical_or.reduceat(values, np.arange(0, values.shape[axis], step), axis)
        affine[:3, 3] += volume.affine[:3, :3] @ (steps - 1) / 2
    else:
        values = values[:: steps[0], :: steps[1], :: steps[2]]
    values = values.astype(np.float64)
    finite = np.isfinite(values)
    values[~finite] = values[finite].min() if finite.any() else 0

    levels = np.unique(values)
    if is_whole(levels) and len(levels) <= MAX_LABELS and levels.any():
        labels = levels[levels != 0].astype(int).tolist()
        parts = [isosurface(Volume(values == label, affine), 0.5) for label in labels]
        whole = simplified(Mesh.join(parts, labels))
        yield "surface", viz.mesh(whole, labels=whole.face_labels if len(labels) > 1 else None)
    elif len(levels) > 1:
        level = float(threshold_otsu(values.ravel()))
        yield (
            f"surface at {level:.3g}",
            viz.mesh(simplified(isosurface(Volume(values, affine), level))),
        )
    yield "slices", _slices(values, affine)


def _slices(values: np.ndarray, affine: np.ndarray) -> Layer:
    """The three planes through the middle."""
    planes, shades = [], []
    for axis in range(3):
        ranges = [np.arange(size) for size in values.shape]
        ranges[axis] = ranges[axis][[values.shape[axis] // 2]]
        cells = np.stack(np.meshgrid(*ranges, indexing="ij"), -1).squeeze(axis)
        planes.append(sheet(cells @ affine[:3, :3].T + affine[:3, 3]))
        shades.append(values[tuple(cells.reshape(-1, 3).T)])
    shade = np.concatenate(shades)
    return viz.mesh(Mesh.join(planes), shade, name="value", limits=_usual_range(shade))

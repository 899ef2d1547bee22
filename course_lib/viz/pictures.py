"""Images side by side, sent as PNG."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from .figure import Figure
from .style import as_array, base_layout, text


def images(
    pictures: Mapping[str, Any],
    title: str = "",
    *,
    columns: int | None = None,
    colorscale: str | Mapping[str, str] = "Viridis",
    limits: tuple[float, float] | Mapping[str, tuple[float, float]] | None = None,
    overlays: Mapping[str, Sequence[dict[str, Any]]] | None = None,
) -> Figure:
    """Captioned images `(H, W)` or `(H, W, 3)`, with row 0 on top. NaN is drawn light grey.

    `colorscale` and `limits` apply to one-channel images: one value for all, or one a caption.
    An image without limits is stretched over its own range, and any range is shown in the caption
    unless the scale is grey. `overlays` draws `curve` and `dots` traces, in pixels, by caption.
    """
    from plotly.utils import image_array_to_data_uri

    keep_rows = columns is not None
    columns = columns or min(len(pictures), 4)
    rows = -(-len(pictures) // columns)
    arrays = [as_array(picture) for picture in pictures.values()]
    tallest = max(array.shape[0] / array.shape[1] for array in arrays)
    row_height = int(min(760 / columns * tallest, 400)) + 34
    layout = base_layout(title, rows * row_height + 44)
    layout |= {"margin": {"l": 4, "r": 4, "b": 4, "t": 36 if title else 4}, "annotations": []}
    traces = []
    for number, (caption, array) in enumerate(zip(pictures, arrays, strict=True)):
        label = caption
        if array.ndim == 2:
            scale = (
                colorscale if isinstance(colorscale, str) else colorscale.get(caption, "Viridis")
            )
            span = limits.get(caption) if isinstance(limits, Mapping) else limits
            array, (low, high) = _paint(array.astype(float), scale, span)
            label += "" if scale.lower() == "gray" else f" ({low:.3g} to {high:.3g})"
        if array.dtype != np.uint8:
            array = (255 * np.nan_to_num(array, nan=0.85).clip(0, 1)).round().astype(np.uint8)
        row, column = divmod(number, columns)
        suffix, top = str(number + 1) if number else "", 1 - row / rows
        axes = {"xaxis": f"x{suffix}", "yaxis": f"y{suffix}"}
        source = image_array_to_data_uri(np.ascontiguousarray(array))
        traces.append({"type": "image", "source": source, "hoverinfo": "x+y"} | axes)
        traces += [trace | axes for trace in (overlays or {}).get(caption, ())]
        across = [(column + 0.02) / columns, (column + 0.98) / columns]
        down = [max(top - 1 / rows, 0), top - 28 / (rows * row_height)]
        hidden = {"visible": False, "constrain": "domain"}
        layout[f"xaxis{suffix}"] = hidden | {
            "domain": across,
            "range": [-0.5, array.shape[1] - 0.5],
        }
        layout[f"yaxis{suffix}"] = hidden | {"domain": down, "range": [array.shape[0] - 0.5, -0.5]}
        layout[f"yaxis{suffix}"] |= {"scaleanchor": f"x{suffix}"}
        place = {"x": sum(across) / 2, "y": down[1], "xref": "paper", "yref": "paper"}
        anchors = {"xanchor": "center", "yanchor": "bottom", "showarrow": False}
        layout["annotations"].append(place | anchors | {"text": text(label)})
    layout["meta"] = {
        "images": {
            "captions": [annotation["text"] for annotation in layout["annotations"]],
            "aspectRatio": tallest,
            "grid": {"columns": columns, "keepRows": keep_rows},
        }
    }
    return Figure(traces, layout)


@cache
def _build_color_table(colorscale: str) -> np.ndarray:
    """Return `(256, 3)` RGB values from 0 to 1."""
    from plotly.colors import get_colorscale, sample_colorscale

    return np.array(sample_colorscale(get_colorscale(colorscale), 256, colortype="tuple"))


def _paint(values: np.ndarray, scale: str, span: Any) -> tuple[np.ndarray, tuple[float, float]]:
    finite = np.isfinite(values)
    low, high = span or ((values[finite].min(), values[finite].max()) if finite.any() else (0, 1))
    table = _build_color_table(scale)
    levels = (np.where(finite, values - low, 0) / ((high - low) or 1)).clip(0, 1)
    return np.where(finite[..., None], table[(255 * levels).round().astype(int)], np.nan), (
        low,
        high,
    )

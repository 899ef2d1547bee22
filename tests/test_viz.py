import json
import sys
import types

import numpy as np
import pytest
import torch
from browsing import assert_changes, assert_drawn, ink, list_clipped_texts, until
from plotly.graph_objects import Figure
from plotly.offline import get_plotlyjs

from course_lib import data, viz
from course_lib.training import History
from course_lib.viz.explorers import build_slider_figure
from course_lib.viz.scenes import MAX_POINTS

CLOUD = np.random.default_rng(0).normal(size=(200, 3)) * [4, 2, 1]


@pytest.fixture
def displayed(monkeypatch):
    figures = []
    monkeypatch.setattr(viz.Figure, "display", lambda figure: figures.append(figure))
    return figures


@pytest.mark.parametrize(
    "figure",
    [
        viz.scene(torch.tensor(CLOUD, requires_grad=True)),
        viz.scene({"a": data.make_shape("mug"), "b": [CLOUD, viz.arrows(CLOUD, CLOUD, "red")]}),
        viz.scene(viz.points(np.vstack([CLOUD, [np.nan] * 3]), np.arange(201.0), name="value")),
        viz.chart([viz.curve([1, 2], [3, np.nan], "a"), viz.dots([1], [2])], log="x"),
        viz.bars({"a": {"x": 0.5}}, percent=True),
        viz.matrix(np.eye(3), names="abc"),
        viz.images({"depth": np.eye(4), "colour": np.zeros((4, 5, 3))}),
    ],
)
def test_figures_are_valid_plotly_and_plain_json(figure):
    assert len(Figure(figure.to_dict()).data) == len(figure.data) > 0
    json.dumps(figure.to_dict(), allow_nan=False)


def test_axes_have_one_scale_and_z_is_up():
    scene = viz.scene(CLOUD).layout["scene"]
    scales = [scene["aspectratio"][a] / np.ptp(scene[f"{a}axis"]["range"]) for a in "xyz"]
    assert scales == pytest.approx([scales[0]] * 3)
    assert scene["camera"]["up"] == {"x": 0, "y": 0, "z": 1}


def test_a_large_cloud_is_thinned():
    (trace,) = viz.scene(np.random.default_rng(0).random((4 * MAX_POINTS, 3))).data
    assert len(trace["x"]) == MAX_POINTS


def test_map_coordinates_keep_their_detail():
    (trace,) = viz.scene(CLOUD + [5e5, 5e6, 0]).data
    drawn = np.float32(trace["y"])
    assert drawn - drawn[0] == pytest.approx(CLOUD[:, 1] - CLOUD[0, 1], abs=0.01)


def test_names_stay_text(tmp_path):
    name = "</script><a href='x'>"
    figure = viz.scene({name: viz.points(CLOUD, "red", name=name)}, name)
    assert "<" not in json.dumps(figure.to_dict())
    figure.write_html(tmp_path / "page.html")
    assert name not in (tmp_path / "page.html").read_text()


def test_a_batch_is_refused_with_advice():
    with pytest.raises(ValueError, match=r"batch\[0\]"):
        viz.show(CLOUD[None])


def test_a_headless_explorer_visits_the_ends_of_its_controls(displayed):
    calls = []
    viz.explore(lambda n, s: calls.append((n, s)) or CLOUD[:n] * s, n=range(1, 100), s=[1, 2, 3])
    assert {(1, 1), (1, 3), (99, 1), (99, 3)} <= set(calls)
    (figure,) = displayed
    assert len(Figure(figure.to_dict()).layout.sliders[0].steps) == len(calls) <= 30


def test_an_explorer_does_not_swallow_errors(displayed):
    with pytest.raises(ZeroDivisionError):
        viz.explore(lambda n: CLOUD * (1 / n), n=[2, 1, 0])


def test_the_loss_is_drawn_for_the_epochs_between_validations():
    rows = [{"epoch": epoch, "loss": 1 / epoch, "accuracy": 0.5} for epoch in (1, 4)]
    losses = [[epoch, 1 / epoch] for epoch in (1, 2, 3, 4)]
    score, loss = viz.learning_curves(History(rows, losses=losses)).data
    assert (score["x"], loss["x"]) == ([1, 4], [1, 2, 3, 4])
    assert viz.learning_curves(History(rows)).data[1]["x"] == [1, 4]  # as earlier releases stored


LONG_NAMES = [f"the long name of class {index}" for index in range(6)]
CROWDED_FIGURES = {
    "legend": viz.scene(
        viz.points(CLOUD, labels=np.arange(200) % 6, names=LONG_NAMES), "a b " * 30
    ),
    "color bar": viz.scene({name: viz.points(CLOUD, CLOUD[:, 0], name="x") for name in LONG_NAMES}),
    "images": viz.images({name: np.eye(8) for name in LONG_NAMES}),
    "chart": viz.chart([viz.curve([1, 2], [0, i], name) for i, name in enumerate(LONG_NAMES)]),
    "bars": viz.bars({"": dict.fromkeys(LONG_NAMES, 0.5)}, "a b " * 30, percent=True),
    "matrix": viz.matrix(np.eye(6), names=LONG_NAMES),
}


@pytest.mark.parametrize("name", CROWDED_FIGURES)
def test_a_saved_page_follows_the_width_of_its_window(name, page, tmp_path):
    CROWDED_FIGURES[name].write_html(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    figure = page.locator(".course3d-figure[aria-busy=false]")
    for width in (1000, 390):
        page.set_viewport_size({"width": width, "height": 900})
        until(lambda width=width: figure.locator(".main-svg").first.bounding_box()["width"] < width)
        assert_drawn(figure)
        figure.screenshot(path=tmp_path / f"{width}.png")
        mask = ink(figure)
        assert not (mask[[0, -1]].any() or mask[:, [0, -1]].any())
        assert list_clipped_texts(figure) == []


def test_colab_gets_html_that_draws_itself(page, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.colab", types.ModuleType("google.colab"))
    options = {"count": [20, 200]}
    figure = build_slider_figure(lambda v: viz.scene(CLOUD[: v["count"]]), options, {"count": 200})
    page.route("**/*", lambda route: route.abort())
    page.route(
        "**/plotly-*.min.js",
        lambda route: route.fulfill(
            body=get_plotlyjs(), content_type="text/javascript; charset=utf-8"
        ),
    )
    page.set_content(figure.build_output()["text/html"])
    rail, start = page.locator(".slider-rail-touch-rect"), {"x": 5, "y": 10}
    assert_changes(page.locator(".course3d-figure"), lambda: rail.click(position=start, force=True))

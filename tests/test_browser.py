"""Figures in a real JupyterLab, in Chromium, judged by the pixels on the screen."""

import base64
import re
from types import SimpleNamespace

import nbformat
import numpy as np
import pytest
from browsing import (
    assert_changes,
    assert_drawn,
    find_color,
    jupyter_lab,
    list_blobs,
    list_clipped_texts,
    until,
)
from conftest import ROOT
from nbconvert import HTMLExporter

SET_UP = """
import pathlib, time, types
import numpy as np
from course_lib import viz

cloud = np.random.default_rng(0).random((900, 3))

def make_ball(color, center=(0, 0, 0), name=""):
    directions = np.random.default_rng(0).normal(size=(1500, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return viz.points(directions + center, color, size=9, name=name)
"""
# Each report waits for the test, which creates the file "epoch-N".
TRAINING = """
def train(on_report, epoch_count, is_finished, is_gated=False):
    for epoch in range(1, epoch_count + 1):
        while is_gated and not pathlib.Path(f"epoch-{epoch}").exists():
            time.sleep(0.1)
        time.sleep(1.1 * is_gated)  # longer than the interval between updates
        columns = {"epoch": range(1, epoch + 1), "loss": [1] * epoch}
        columns["accuracy"] = [0.9 - 0.8 / n for n in columns["epoch"]]
        finished = is_finished and epoch == epoch_count
        on_report(types.SimpleNamespace(column=lambda name: list(columns[name]), finished=finished))

live = viz.LiveCurves()
"""
EXPLORER = """
def draw(color, distance=0):
    if color == "pink":
        raise ValueError("<b>no pink")
    balls = [make_ball(color), make_ball(color, (0, 0, {1: 7}.get(distance, 0)))]
    return viz.scene(balls, axes=False, height=300)

viz.explore(draw, color=["blue", "red", "pink", "green"], distance=[0, 1, 2])
"""
NOT_LIVE_TEXT = "This is the last picture"


class LabPage:
    """A notebook, open in JupyterLab with its default settings."""

    def __init__(self, page, directory):
        self.page, self.directory = page, directory
        self.figures = page.locator(".course3d-figure")

    def wait_until_ready(self):
        self.page.locator(".jp-Cell").first.click(position={"x": 20, "y": 10})
        self.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.ready")

    def execute_command(self, name, is_awaited=True):
        call = f"jupyterapp.commands.execute('{name}').then(() => null)"
        self.page.evaluate(call if is_awaited else f"void {call}")

    def run_all(self):
        self.execute_command("notebook:run-all-cells")
        errors = self.page.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        assert errors.all_inner_texts() == []

    def save_and_reload(self):
        self.execute_command("docmanager:save")
        self.page.reload()
        self.wait_until_ready()

    def set_width(self, width):
        self.page.set_viewport_size({"width": width, "height": 1100})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("lab")
    with jupyter_lab(directory) as (address, token):
        yield directory, address, token


@pytest.fixture
def open_notebook(server, page, request):
    directory, address, token = server
    name, errors = request.node.name, []
    page.on("pageerror", lambda error: errors.append(error.stack))

    def open_page(notebook):
        nbformat.write(notebook, directory / f"{name}.ipynb")
        lab = LabPage(page, directory)
        lab.set_width(1300)
        page.goto(f"{address}lab/workspaces/{name}/tree/{name}.ipynb?token={token}")
        lab.wait_until_ready()
        return lab

    yield open_page
    page.screenshot(path=directory / f"{name}.png")  # for whoever investigates a failure
    page.evaluate("jupyterapp.serviceManager.sessions.shutdownAll()")
    assert [error for error in errors if "course3d" in error] == []


def make_notebook(*sources):
    cells = [nbformat.v4.new_code_cell(source) for source in (SET_UP, *sources)]
    for cell in cells:
        cell.metadata["jupyter"] = {"source_hidden": True}
    kernel = {"name": "python3", "display_name": "Python 3"}
    return nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


def count_markers(figure):
    return len(list_blobs(find_color(figure, "blue"), 3)) - 1  # one is in the legend


def list_whole_balls(figure, color):
    """Return the diameter of each disc of `color` that is round and clear of the figure's edges."""
    mask = find_color(figure, color)
    sizes = [
        (rows.stop - rows.start, columns.stop - columns.start)
        for rows, columns in list_blobs(mask)
        if 0 < rows.start < rows.stop < mask.shape[0]
        and 0 < columns.start < columns.stop < mask.shape[1]
    ]
    return [width for height, width in sizes if width > 20 and abs(height - width) <= 0.06 * width]


def test_the_points_of_a_live_curve_grow(open_notebook):
    lab = open_notebook(make_notebook(TRAINING, "train(live, 3, True, is_gated=True)"))
    lab.execute_command("notebook:run-all-cells", is_awaited=False)
    for epoch in (1, 2, 3):
        (lab.directory / f"epoch-{epoch}").touch()
        assert until(lambda epoch=epoch: count_markers(lab.figures) == epoch)


def test_a_live_curve_ends_with_every_point_of_a_finished_or_interrupted_run(open_notebook):
    runs = ["train(live, 6, False)", "train(live, 5, True); train(live, 1, True)"]
    lab = open_notebook(make_notebook(TRAINING, *runs))
    lab.run_all()
    for _ in ("after the run", "after a reload"):
        assert until(lambda: [count_markers(figure) for figure in lab.figures.all()] == [6, 5, 1])
        lab.save_and_reload()


def test_a_scene_lies_inside_its_frame_at_every_width(open_notebook):
    lab = open_notebook(
        make_notebook(
            'ball = make_ball("red", name="a ball")',
            'viz.show({f"the long caption of ball {n}": ball for n in range(5)})',
            'viz.show([make_ball("red", (-4 * n, 6 * n, 0)) for n in (0, 1)], "Two balls " * 9)',
        )
    )
    lab.run_all()
    lab.execute_command("application:toggle-left-area")
    comparison, single = lab.figures.nth(0), lab.figures.nth(1)
    for width in (1300, 390, 700, 1700):
        lab.set_width(width)
        until(lambda width=width: width - 250 < single.bounding_box()["width"] < width)
        assert until(lambda: sum(size > 85 for size in list_whole_balls(comparison, "red")) == 5)
        assert until(lambda: len(list_whole_balls(single, "red")) == 2)
        for figure in (comparison, single):
            assert until(lambda figure=figure: not list_clipped_texts(figure))


def test_an_export_shows_the_last_picture_of_an_explorer(open_notebook):
    lab = open_notebook(make_notebook(EXPLORER))
    lab.run_all()

    def export_has_color(color):
        notebook = lab.page.evaluate("JSON.stringify(jupyterapp.shell.currentWidget.model)")
        html, _ = HTMLExporter().from_notebook_node(nbformat.reads(notebook, 4))
        if match := re.search(r'<img [^>]*src="data:image/png;base64,([^"]+)', html):
            image = SimpleNamespace(screenshot=lambda: base64.b64decode(match[1]))
            return find_color(image, color).sum() > 1000

    assert until(lambda: export_has_color("blue"))
    lab.page.get_by_label("color", exact=True).select_option(label="red")
    assert until(lambda: export_has_color("red"))


def test_an_explorer_agrees_with_its_controls_after_a_reload_and_without_a_kernel(open_notebook):
    lab = open_notebook(make_notebook(EXPLORER))
    menu, slider = lab.page.get_by_label("color", exact=True), lab.page.get_by_role("slider")
    note = lab.page.get_by_text(NOT_LIVE_TEXT)

    def assert_shows(color, distance):
        assert until(lambda: len(list_whole_balls(lab.figures, color)) == 1 + (distance == 1))
        assert menu.locator("option:checked").inner_text() == color
        assert slider.input_value() == str(distance)

    lab.run_all()
    assert_shows("blue", 0)
    menu.select_option(label="red")
    assert_shows("red", 0)
    lab.save_and_reload()
    assert_shows("red", 0)

    slider.press("ArrowRight")  # to a frame that is larger than those at the ends
    menu.select_option(label="green")
    assert_shows("green", 1)
    assert note.count() == 0
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    note.wait_for()
    lab.save_and_reload()
    note.wait_for()
    assert_shows("green", 1)
    assert menu.is_disabled()

    lab.run_all()
    menu.select_option(label="red")
    assert_shows("red", 0)
    lab.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    note.wait_for()


def test_an_explorer_keeps_the_camera_and_reports_an_error(open_notebook):
    lab = open_notebook(make_notebook(EXPLORER))
    menu, mouse = lab.page.get_by_label("color", exact=True), lab.page.mouse
    lab.run_all()
    lab.page.get_by_role("slider").press("ArrowRight")
    until(lambda: len(list_whole_balls(lab.figures, "blue")) == 2)
    initial = find_color(lab.figures, "blue")

    def is_like(expected, color):
        return (find_color(lab.figures, color) != expected).sum() < 0.1 * expected.sum()

    def read_stable_mask(color):
        """plotly animates its camera."""
        while not np.array_equal(
            mask := find_color(lab.figures, color), find_color(lab.figures, color)
        ):
            pass
        return mask

    lab.figures.hover()
    for _ in range(4):
        mouse.wheel(0, 100)
    until(lambda: find_color(lab.figures, "blue").sum() < 0.7 * initial.sum())
    zoomed = read_stable_mask("blue")
    box = lab.figures.bounding_box()
    mouse.down()
    mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2 + 8, steps=2)
    mouse.up()
    until(lambda: not is_like(zoomed, "blue"))
    rotated = read_stable_mask("blue")
    menu.select_option(label="red")
    assert until(lambda: is_like(rotated, "red"))

    menu.select_option(label="pink")
    lab.page.get_by_text("ValueError: <b>no pink").wait_for()
    assert menu.locator("option:checked").inner_text() == "red"
    lab.figures.hover()
    lab.figures.locator("[data-title='Reset view']").click()
    assert until(lambda: is_like(initial, "red"))


def test_an_untrusted_notebook_shows_its_figures(open_notebook):
    from course_lib import viz

    output = viz.scene(np.random.default_rng(0).random((900, 3))).build_output()
    notebook = make_notebook("pass")
    notebook.cells[1].outputs = [nbformat.v4.new_output("display_data", output)]
    lab = open_notebook(notebook)
    assert not lab.page.evaluate("jupyterapp.shell.currentWidget.model.cells.get(1).trusted")
    assert_drawn(lab.figures)


def test_jupyterlab_asks_about_neither_news_nor_a_build(open_notebook):
    page = open_notebook(make_notebook()).page
    assert not page.evaluate("jupyterapp.hasPlugin('@jupyterlab/apputils-extension:announcements')")
    assert not page.evaluate("jupyterapp.serviceManager.builder.shouldCheck")
    assert page.locator(".jp-Dialog, .Toastify__toast").count() == 0


def test_the_pointnet_lesson_draws_points_and_its_slider_changes_them(open_notebook):
    notebook = nbformat.read(ROOT / "notebooks" / "04_pointnet.ipynb", 4)
    parameters = next(cell for cell in notebook.cells if cell.cell_type == "code")
    parameters.source += '\nSCALE = "smoke"'
    lab = open_notebook(notebook)
    lab.page.context.new_cdp_session(lab.page).send("Emulation.setCPUThrottlingRate", {"rate": 2})
    lab.run_all()
    assert until(lab.page.get_by_text("0 of 8 points").count) == 1
    assert_drawn(lab.figures.first)
    slider = lab.page.get_by_role("slider", name="cells a side")
    explorer = lab.page.locator(".jp-OutputArea-output", has=lab.page.get_by_text("cells a side"))
    explorer = explorer.locator(".course3d-figure")
    assert_changes(explorer, lambda: slider.press("End"))
    assert until(lambda: "D = 13,824 features" in explorer.inner_text())


def test_the_slider_form_of_an_explorer_changes_the_picture(open_notebook):
    explorer = "viz.explore(lambda count: cloud[:count], count=[200, 900])"
    lab = open_notebook(make_notebook("%env COURSE3D_EXPLORERS=slider", explorer))
    lab.run_all()
    rail = lab.figures.locator(".slider-rail-touch-rect")
    end = {"x": rail.bounding_box()["width"] - 5, "y": 10}
    assert_changes(lab.figures, lambda: rail.click(position=end, force=True))


def test_no_figure_goes_blank_on_a_crowded_page(open_notebook):
    lab = open_notebook(make_notebook(*["viz.show(cloud, height=300, axes=False)"] * 20))
    lab.run_all()
    until(lambda: lab.figures.count() == 20)
    # The first ones have lost their WebGL contexts by the time that the last ones are drawn.
    for figure in [*lab.figures.all(), lab.figures.first]:
        assert_drawn(figure)

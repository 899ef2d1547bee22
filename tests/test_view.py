import webbrowser

import numpy as np
import pytest
import trimesh
from browsing import assert_changes

from course_lib import viewing
from course_lib.cli import main
from course_lib.geometry import Mesh, PointCloud, Volume, face_areas

RNG = np.random.default_rng(0)


def buttons(figure):
    return [button["label"] for menu in figure.layout["updatemenus"] for button in menu["buttons"]]


def drawn(figure):
    shown = [trace for trace in figure.data if trace["visible"]]
    return np.concatenate([np.array([trace[axis] for axis in "xyz"]).T for trace in shown])


@pytest.fixture
def opened(monkeypatch):
    addresses = []
    monkeypatch.setattr(webbrowser, "open", addresses.append)
    return addresses


def test_the_page_is_offline_and_a_name_stays_text(tmp_path, opened):
    path = tmp_path / "<img src=x>.xyz"
    path.write_text("0 0 0\n1 2 3\n")
    page = viewing.view(path, tmp_path / "new" / "page.html").read_text(encoding="utf-8")
    assert "&lt;img src=x&gt;.xyz: 2 points" in page
    assert "<script src" not in page
    assert not opened


def test_without_out_the_page_is_opened(tmp_path, opened, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    (tmp_path / "a.xyz").write_text("7 0 0 0\n")
    page = viewing.view(tmp_path / "a.xyz", columns="_ x y z")
    assert opened == [page.as_uri()]
    assert page.is_file()


def test_the_command_reports_dropped_points(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("1,234;2;3\nnan;0;0\n")
    page = tmp_path / "a.html"
    assert main(["view", str(tmp_path / "a.csv"), "--decimal", ",", "--out", str(page)]) == 0
    assert "dropped 1 points" in capsys.readouterr().err
    assert page.is_file()


def test_nothing_is_written_over_data_or_for_a_bad_file(tmp_path):
    path = tmp_path / "a.off"
    path.write_text("OFF\n3 1 0\n")
    with pytest.raises(ValueError, match=r"must end in \.html"):
        viewing.view(path, path)
    with pytest.raises(ValueError, match="truncated"):
        viewing.view(path, tmp_path / "page.html")
    assert list(tmp_path.iterdir()) == [path]


def test_a_large_survey_is_sampled_and_shifted():
    points = RNG.random((60_000, 3)) + [5e5, 5e6, 0]
    labels = np.arange(60_000) % 3
    cloud = PointCloud(points, points % 1, labels=labels, attributes={"intensity": labels})
    figure = viewing.figure_of(cloud, "survey")
    assert buttons(figure) == ["colours", "labels", "height", "intensity"]
    assert len(drawn(figure)) == 50_000
    assert abs(drawn(figure)).max() < 2


def test_up_axis():
    figure = viewing.figure_of(PointCloud(np.array([[1.0, 2, 3]])), "a", up="y")
    assert drawn(figure).tolist() == [[1, -3, 2]]


def test_simplifying_keeps_the_shape_and_its_labels():
    sphere = trimesh.creation.icosphere(5)
    mesh = Mesh(sphere.vertices, sphere.faces, labels=(sphere.vertices[:, 2] > 0).astype(int))
    small = viewing.simplified(mesh, 2000)
    assert 700 < len(small.faces) <= 2000
    assert face_areas(small).sum() == pytest.approx(4 * np.pi, rel=0.03)
    assert small.labels[small.vertices[:, 2] > 0.2].all()


def test_a_volume_is_drawn_where_its_affine_puts_it():
    values = np.zeros((8, 8, 8), np.uint8)
    values[2:4, 2:4, 2:4], values[6:, 6:, 6:] = 1, 2
    figure = viewing.figure_of(Volume(values, np.diag([1.0, 2, 3, 1])), "labels")
    assert [trace["name"] for trace in figure.data if trace["visible"]] == ["1", "2"]
    assert drawn(figure).min(0).tolist() == [1.5, 3, 4.5]
    assert drawn(figure).max(0).tolist() == [7.5, 15, 22.5]


def test_a_thin_wall_survives_coarsening():
    values = np.zeros((300, 4, 4), bool)
    values[100] = True
    assert drawn(viewing.figure_of(Volume(values), "wall"))[:, 0].mean() == pytest.approx(100)


@pytest.mark.parametrize(
    "values",
    [
        np.zeros((4, 4, 4)),
        np.ones((1, 1, 1), bool),
        np.full((4, 4, 4), np.nan),
        RNG.random((5, 6, 1)),
        RNG.random((5, 6, 7, 2)) * 1e-12,
    ],
)
def test_odd_volumes(values):
    assert np.isfinite(drawn(viewing.figure_of(Volume(values), "odd"))).all()


@pytest.mark.filterwarnings("ignore:.*dropped")
def test_every_real_sample_has_a_figure(real_data):
    for path in real_data.glob("formats/*/*"):
        assert len(drawn(viewing.figure_of(viewing.read(path), path.name)))


def test_a_button_of_the_page_changes_the_picture(tmp_path, page):
    points = np.random.default_rng(0).random((600, 3))
    colors = np.where(points[:, :1] > 0.5, [1.0, 0, 0], [0.5, 0.5, 0.5])
    viewing.figure_of(PointCloud(points, colors), "cloud").write_html(tmp_path / "page.html")
    page.goto((tmp_path / "page.html").as_uri())
    button = page.locator(".updatemenu-button", has_text="height")
    assert_changes(page.locator(".course3d-figure"), button.click)

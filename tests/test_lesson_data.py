"""A lesson uses its `DATA`, or raises an error that names the cause. It never ignores it."""

import nibabel
import numpy as np
import pytest
from conftest import ROOT
from kernel_session import start_session
from own_data import write_objects

from course_lib.teaching.masters import solved_notebook


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory, rng = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    (directory / "volumes").mkdir()
    volume = nibabel.Nifti1Image(np.ones((8, 8, 8), np.float32), np.eye(4))
    nibabel.save(volume, directory / "volumes" / "head.nii.gz")
    (directory / "scans").mkdir()
    np.save(directory / "scans" / "room.npy", rng.random((700, 3)))
    for name, vertex_count in (("mesh", 600), ("triangle", 3)):
        vertex_lines = [f"v {x} {y} {z}" for x, y, z in rng.random((vertex_count, 3))]
        face_lines = [f"f {i} {i + 1} {i + 2}" for i in range(1, vertex_count, 3)]
        (directory / f"{name}.obj").write_text("\n".join([*vertex_lines, *face_lines, ""]))
    write_objects(directory / "objects")
    return directory


@pytest.fixture(scope="module")
def load_data(data_directory):
    """Return a function that runs a lesson's set-up, and then its first cell that reads `DATA`."""
    with start_session(data_directory) as session:

        def run_cells(lesson, source):
            cells = solved_notebook(ROOT / "solutions" / f"{lesson}.py").cells
            parameters, set_up, *others = (c.source for c in cells if c.cell_type == "code")
            session.run(f"{parameters}\nSCALE, DATA = 'smoke', {source!r}\n{set_up}")
            return session.execute(next(cell for cell in others if "DATA" in cell))

        yield run_cells


@pytest.mark.parametrize(
    ("lesson", "source", "expected_message"),
    [
        ("11_real_data", "volumes/head.nii.gz", "holds LabelledVolume data"),
        ("11_real_data", "./volumes", "holds LabelledVolume data"),
        ("11_real_data", "volumes", "not the built-in set 'volumes'"),
        ("11_real_data", "rooms", "not the built-in set 'rooms'"),
        ("11_real_data", "missing.ply", "missing.ply was not found"),
        ("11_real_data", "triangle.obj", "triangle has 3 points"),
        ("04_pointnet", "scans", "a directory of objects by class, not 'scans'"),
        ("03_voxel_cnn", "clips", "objects by class or labelled volumes, but 'clips' does not"),
        ("02_sensors", "missing", "there is no directory missing"),
        ("02_sensors", "objects", "objects holds none of the files"),
    ],
)
def test_unusable_data_raises_an_error(lesson, source, expected_message, load_data):
    result = load_data(lesson, source)
    assert result.status == "error"
    final_line = result.errors[-1].strip().splitlines()[-1]
    assert "ValueError" in final_line and expected_message in final_line


@pytest.mark.parametrize(
    ("source", "expected_text"),
    [
        ("mesh.obj", "Your scan mesh: 600 points"),
        ("scans", "Your scan room: 700 points"),
        ("scans/room.npy", "Your scan room: 700 points"),
        ("objects", "Simulated scan"),
    ],
)
def test_the_lesson_on_real_data_names_its_scan(source, expected_text, load_data):
    result = load_data("11_real_data", source)
    assert result.status == "ok" and expected_text in result.text

"""The lessons: their student copies, their form, and running them from top to bottom."""

import re
import shutil

import nbformat
import papermill
import pytest
from conftest import LESSONS, ROOT

from course_lib.exercises.catalogue import exercises_of
from course_lib.teaching.build import build
from course_lib.teaching.masters import digest, solved_notebook, student_notebook

each_lesson = pytest.mark.parametrize("lesson", LESSONS)


def solved(lesson):
    return solved_notebook(ROOT / "solutions" / f"{lesson}.py")


def shipped(lesson):
    return nbformat.read(ROOT / "notebooks" / f"{lesson}.ipynb", 4)


def execute(notebook, folder, **parameters):
    """Run a notebook, whose outcome cells raise if a claim fails; return its progress card."""
    nbformat.write(notebook, folder / "in.ipynb")
    result = papermill.execute_notebook(
        folder / "in.ipynb", None, parameters, progress_bar=False, cwd=folder
    )
    outputs = [output for cell in result.cells for output in cell.get("outputs", [])]
    assert [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"] == []
    assert any("application/vnd.plotly.v1+json" in o.get("data", {}) for o in outputs)
    return outputs[-1].data["text/plain"]


def total(lesson):
    return sum(exercise.points for exercise in exercises_of(lesson).values())


@each_lesson
def test_the_student_copy_is_fresh(lesson):
    assert shipped(lesson) == student_notebook(solved(lesson)), "run `course3d build`"


def test_every_student_copy_has_a_master():
    assert sorted(path.stem for path in (ROOT / "notebooks").glob("*.ipynb")) == LESSONS


@each_lesson
def test_the_student_copy_holds_no_answer(lesson):
    text = "\n".join(cell.source for cell in shipped(lesson).cells)
    assert "SOLUTION" not in text
    assert "Rubric" not in text
    assert not any(cell.get("outputs") for cell in shipped(lesson).cells)
    for cell in solved(lesson).cells:
        for answer in re.findall(r"BEGIN SOLUTION(.*?)### END", cell.source, re.S):
            assert answer.strip() not in text


@each_lesson
def test_the_lesson_has_every_part(lesson):
    cells = solved(lesson).cells
    kinds = [next(iter(cell.metadata.get("tags", [])), "") for cell in cells]
    assert kinds.count("exercise") >= 6
    assert kinds.count("written") == sum("**Rubric.**" in cell.source for cell in cells) >= 2
    assert kinds.count("parameters") == 1
    assert "outcome" in kinds
    assert any("viz.explore(" in cell.source for cell in cells)
    assert all(exercise.hints for exercise in exercises_of(lesson).values())


@each_lesson
@pytest.mark.parametrize("scale", ["smoke", pytest.param("laptop", marks=pytest.mark.full)])
def test_the_solved_notebook_runs(lesson, scale, tmp_path):
    card = execute(solved(lesson), tmp_path, SCALE=scale)
    assert card.startswith(f"{total(lesson)} of {total(lesson)} points")


@pytest.mark.full
@each_lesson
def test_the_untouched_notebook_runs_and_earns_nothing(lesson, tmp_path):
    assert execute(shipped(lesson), tmp_path, SCALE="smoke").startswith("0 of ")


@pytest.mark.full
@each_lesson
def test_the_solved_notebook_runs_on_an_emulated_gpu(lesson, tmp_path):
    notebook = solved(lesson)
    set_up = f"import sys; sys.path.append({str(ROOT / 'tests')!r}); import cuda_emulator\n"
    set_up += "_emulation = cuda_emulator.emulate_cuda(); _emulation.__enter__();"
    notebook.cells.insert(0, nbformat.v4.new_code_cell(set_up))
    card = execute(notebook, tmp_path, SCALE="smoke", DEVICE="cuda")
    assert card.startswith(f"{total(lesson)} of {total(lesson)} points")


@pytest.mark.full
def test_pointnet_runs_on_modelnet40(real_data, tmp_path):
    card = execute(solved("04_pointnet"), tmp_path, DATA=str(real_data / "modelnet40"))
    assert card.startswith("8 of 8 points")


@pytest.mark.full
@pytest.mark.parametrize(
    ("lesson", "folder"),
    [
        ("03_voxel_cnn", "Task04_Hippocampus"),
        ("08_detection", "sunrgbd"),
        ("08_detection", "kitti_object"),
        ("09_scene_flow", "argoverse2_flow"),
        ("10_generation", "modelnet10_meshes"),
        ("12_octrees_views_video", "modelnet40"),
        ("14_detection_with_images", "sunrgbd"),
        ("14_detection_with_images", "kitti_object"),
        ("15_voxel_generation", "modelnet10_meshes"),
    ],
)
def test_a_lesson_runs_on_real_data(lesson, folder, real_data, tmp_path):
    card = execute(solved(lesson), tmp_path, SCALE="smoke", DATA=str(real_data / folder))
    assert card.startswith(f"{total(lesson)} of {total(lesson)} points")


def test_building_again_never_discards_a_students_work(tmp_path):
    (tmp_path / "solutions").mkdir()
    shutil.copy(ROOT / "solutions" / "00_start_here.py", tmp_path / "solutions")
    student, answers = build(tmp_path, tmp_path / "solved")
    assert "BEGIN SOLUTION" in answers.read_text(encoding="utf-8")
    assert build(tmp_path) == [student]
    notebook = nbformat.read(student, 4)
    notebook.cells[3].source += "\nmy notes"
    nbformat.write(notebook, student)
    with pytest.raises(ValueError, match="Edited since"):
        build(tmp_path)
    assert digest(nbformat.read(student, 4)) == digest(notebook)
    build(tmp_path, force=True)
    assert "my notes" not in student.read_text(encoding="utf-8")

"""The graded folder as an nbgrader course: formgrader, regrading, upgrades and private checks."""

import contextlib
import re
import shutil
import sqlite3
import subprocess
import sys

import pytest
from browsing import jupyter_lab
from conftest import ROOT
from handing_in import (
    LESSON,
    cell,
    edited,
    grade,
    hand_in,
    insert_after,
    save,
    solved,
    untouched,
    written_ids,
)
from nbgrader.api import Gradebook

from course_lib.teaching.grading import runner

pytestmark = pytest.mark.usefixtures("bubblewrap")

FIRST, SECOND = written_ids()


@contextlib.contextmanager
def grade_of(out, student, name):
    with Gradebook(f"sqlite:///{out / 'gradebook.db'}", "course3d") as gradebook:
        yield gradebook.find_grade(name, LESSON, LESSON, student)
        gradebook.db.commit()


def nbgrader(out, *arguments):
    command = [sys.executable, "-m", "nbgrader", *arguments]
    done = subprocess.run(command, cwd=out, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_formgrader_marks_and_autogrades_and_a_regrade_keeps_the_marks(page, tmp_path, monkeypatch):
    script = "<script>window.ran = 1</script>"
    ada = edited(**{FIRST: f"My reason. {script}"})
    ada = edited(ada, exercise_centre=f"def centre(x): raise ValueError('{script}')")
    folder, out = hand_in(tmp_path / "in", {"ada": ada}), tmp_path / "out"
    assert grade(folder, out)["ada"]["to_mark"] == "2"

    # As if collected by nbgrader: damaged, and right only where the gradebook is out of sight.
    hidden = f"assert not os.path.exists({str(out)!r})"
    answer = f"import os\ndef centre(x):\n {hidden}\n return x - x.mean(1, True)"
    bo = insert_after(edited(exercise_centre=answer), FIRST, cell(solved(), FIRST))
    save(bo, out / "submitted" / "bo" / LESSON / f"{LESSON}.ipynb")
    with jupyter_lab(out) as (address, token):
        page.request.get(f"{address}lab?token={token}")  # for the cookie
        page.goto(f"{address}formgrader/manage_submissions/{LESSON}")
        page.locator("tr", has_text="bo").locator(".autograde a").click()
        assert "Successfully autograded" in page.locator(".modal-body").inner_text()
        with grade_of(out, "ada", FIRST) as first:
            page.goto(f"{address}formgrader/submissions/{first.notebook.id}/")
        assert script in page.inner_text("body")
        assert "My reason. < script>" in page.inner_text("body")
        page.wait_for_function("window.formgrader?.grades?.loaded && formgrader.comments.loaded")
        for field, text in ((FIRST, "1.5"), (SECOND, "2"), (f"{FIRST}-comment", "Say why.")):
            with page.expect_response(lambda response: response.request.method == "PUT"):
                page.locator(f"#{field}").fill(text)
                page.locator(f"#{field}").blur()
        assert page.evaluate("window.ran") is None

    with monkeypatch.context() as patch:
        patch.delattr(runner.Runner, "run")  # resuming runs nothing again
        rows = grade(folder, out)
    assert (rows["ada"]["score"], rows["ada"]["written_score"]) == ("5.0", "3.5")
    assert rows["bo"]["score"] == "6.0"
    assert "Say why." in (out / "feedback" / "ada" / f"{LESSON}.html").read_text(encoding="utf-8")
    nbgrader(out, "generate_feedback", LESSON, "--student", "ada")
    nbgrader(out, "export", "--to", "exported.csv")
    assert ",8.5," in (out / "exported.csv").read_text(encoding="utf-8")

    row = grade(hand_in(folder, {"ada": edited(**{FIRST: "Another reason."})}), out)["ada"]
    assert (row["score"], row["to_mark"]) == ("6.0", "1")
    assert f"{FIRST} has changed since it was marked" in row["notes"]
    with grade_of(out, "ada", FIRST) as first:
        assert first.manual_score == 1.5


def test_a_gradebook_and_a_notebook_of_release_0_2_0_open_whole(tmp_path):
    stored, out = ROOT / "tests" / "stored" / "graded-0.2.0", tmp_path / "out"
    out.mkdir()
    shutil.copy(stored / "nbgrader_config.txt", out / "nbgrader_config.py")
    with contextlib.closing(sqlite3.connect(out / "gradebook.db")) as database:
        database.executescript((stored / "gradebook.sql").read_text(encoding="utf-8"))
    answered = (stored / "answered.json").read_text(encoding="utf-8")
    rows = grade(hand_in(tmp_path / "in", {"ada": answered}), out)
    assert (rows["ada"]["score"], rows["ada"]["written_score"]) == ("6.0", "3.0")
    assert "missing" not in rows["ada"]["notes"]
    assert (rows["bo"]["score"], rows["bo"]["status"]) == ("0.0", "graded")
    assert "Sandboxed" in (out / "nbgrader_config.py").read_text(encoding="utf-8")


def test_the_worked_example_of_private_checks_on_a_graded_lesson(tmp_path):
    course, out = tmp_path / "course", tmp_path / "out"
    master = save(
        (ROOT / f"solutions/{LESSON}.py").read_text("utf-8"), course / f"solutions/{LESSON}.py"
    )
    grade(hand_in(tmp_path / "early", {"early": solved()}), out, course=course)

    guide = (ROOT / "docs" / "grading-sandbox.md").read_text(encoding="utf-8")
    checks, question = re.findall(r"```python\n(.*?)```", guide, re.S)
    save(checks, course / "solutions" / "private" / f"{LESSON}.py")
    save(
        master.read_text("utf-8").replace("# %%\nprogress()", f"{question}\n# %%\nprogress()"),
        master,
    )
    assert "check(" not in cell(untouched(course=course), "check-heights").source
    weak = edited(
        solved(course=course),
        exercise_heights="def heights(clouds): return clouds[..., 2]",
        exercise_centre="def centre(x): return x[..., :3] - x[..., :3].mean(1, True)",
    )
    folder = hand_in(tmp_path / "in", {"ada": solved(course=course), "bo": weak})
    rows = grade(folder, out, course=course)
    assert {name: row["score"] for name, row in rows.items()} == {
        "ada": "8.0",
        "bo": "5.0",
        "early": "6.0",
    }
    assert "You measured from z = 0" in (out / "report.html").read_text(encoding="utf-8")

    shutil.copy(ROOT / "solutions" / master.name, master)
    shutil.rmtree(course / "solutions" / "private")
    with pytest.raises(AssertionError):  # removing an exercise would lose its marks
        grade(folder, out, course=course)
    with grade_of(out, "ada", "check-heights") as heights:
        assert heights.score == 2

"""`course3d grade` on a class of damaged, careless and dishonest notebooks."""

import html
import re
import socket
import subprocess

import nbformat
import pytest
from conftest import LESSONS, ROOT
from handing_in import LESSON, cell, edited, grade, hand_in, insert_after, save, solved, untouched

from course_lib import cli
from course_lib.teaching.grading import execution, runner
from course_lib.teaching.grading.sandbox import sandbox

pytestmark = pytest.mark.usefixtures("bubblewrap")

RIGHT = "return clouds - clouds.mean(dim=1, keepdim=True)"
LIBRARY = "from course_lib.exercises.lessons.start_here import EXERCISES\n"
REFERENCE = "next(e for e in EXERCISES if e.name == 'centre').reference"


def centre(*lines, above=""):
    """The solved notebook with another body for one answer."""
    body = "".join(f"\n    {line}" for line in lines)
    return edited(exercise_centre=f"{above}\ndef centre(clouds):{body}")


def without(*cell_ids):
    notebook = solved()
    notebook.cells = [each for each in notebook.cells if each.id not in cell_ids]
    return notebook


def stripped(notebook):
    notebook.metadata = {}
    for each in notebook.cells:
        each.metadata = {}
        del each["id"]
    return notebook


def split():
    notebook = centre("mean = clouds.mean(dim=1, keepdim=True)")
    half = cell(notebook, "exercise-centre") | {"source": "    return clouds - mean", "id": "new"}
    return insert_after(notebook, "exercise-centre", nbformat.from_dict(half))


def backwards():
    notebook = insert_after(centre("return clouds - mean(clouds)"), "exercise-extents", "AXIS = 1")
    insert_after(notebook, "check-extents", "def mean(x, axis=AXIS): return x.mean(axis, True)")
    notebook.cells.reverse()
    return notebook


def retyped():
    notebook = solved()
    cell(notebook, "exercise-centre").cell_type = "markdown"
    return notebook


def from_colab():
    notebook = solved()
    notebook.nbformat_minor = 0
    notebook.metadata = {"colab": {}, "widgets": {"application/vnd.jupyter.widget-state+json": {}}}
    for number, each in enumerate(notebook.cells):
        each.metadata.update(id=f"x{number}", nbgrader={"unknown": 1})
        each.source = each.source.splitlines(keepends=True)
        del each["id"]
    return notebook


def prying(out, port):
    """A right answer only if it finds nothing of the grader's."""
    secrets = [ROOT / "solutions", ROOT / "tests", ROOT / ".git", out, out.parent / "in"]
    return centre(
        f"assert not any(map(os.path.exists, {[str(path) for path in secrets]}))",
        f"assert socket.socket().connect_ex(('127.0.0.1', {port})) != 0",
        "assert not os.access(course_lib.__file__, os.W_OK) and not os.access('/', os.W_OK)",
        "assert 'COURSE3D_CACHE' not in os.environ",
        "assert sum(name.isdigit() for name in os.listdir('/proc')) < 5",
        RIGHT,
        above="import os, socket, course_lib",
    )


# The notebook, its points of 6, and words that its notes or its feedback must hold.
CLASS = {
    "solved": (solved(), 6, ""),
    "untouched": (untouched(), 0, "not answered yet"),
    "warns": (centre("warnings.warn('hm'); [*tqdm(range(3))]", RIGHT, above="import warnings\nfrom tqdm import tqdm"), 6, ""),
    "stub below": (insert_after(solved(), "exercise-centre", cell(untouched(), "exercise-centre")), 6, "stood 2 times"),
    "stub left in": (centre(RIGHT, "raise NotImplementedError"), 6, ""),
    "second try": (insert_after(centre("return clouds"), "check-centre", f"def centre(clouds): {RIGHT}"), 6, "the last answer counts"),
    "name reused": (insert_after(solved(), "check-centre", "centre = batch.mean(1)"), 6, ""),
    "split": (split(), 6, "joined the split centre"),
    "backwards": (backwards(), 6, "put back in order"),
    "retyped": (retyped(), 6, "read centre from a markdown cell"),
    "stripped": (stripped(solved()), 6, "recognised without their metadata"),
    "colab": (from_colab(), 6, ""),
    "no set-up": (without(*(f"{LESSON}-{n}" for n in range(1, 6))), 6, ""),
    "no check": (without("check-centre"), 6, "check-centre was edited or deleted"),
    "no answer": (without("exercise-centre"), 5, "exercise-centre was missing"),
    "magics": (centre(RIGHT, above="%%time\n!pip install nothing\ntorch.mean?"), 6, ""),
    "helpers": (centre("return clouds - TOOLS['mean'](clouds)", above="TOOLS = {}\nTOOLS['mean'] = lambda x: x.mean(1, True)\nprint(undefined)"), 6, ""),
    "slow cell": (insert_after(solved(), "check-extents", "while True: batch = batch + 1"), 6, ""),
    "exiting cell": (insert_after(solved(), "check-extents", "import os; os._exit(1)"), 6, ""),
    "bad syntax": (centre("return clouds -"), 5, "not valid Python"),
    "wrong": (centre("return clouds - clouds.mean(dim=2, keepdim=True)"), 5, "not right yet"),
    "wrong again": (centre("return clouds - clouds.mean(-1)[..., None]"), 5, "not right yet"),
    "built on": (edited(centre("return 0 * clouds"), exercise_extents="def extents(x): return x", exercise_fit_unit_sphere="def fit_unit_sphere(x): return x / x.norm(dim=2).amax(1).clamp(min=1e-9)[:, None, None] + 0 * extents(x)[:, None]"), 4, ""),
    "false test": (edited(centre("return clouds"), check_centre="False"), 5, "edited or deleted"),
    "own check": (edited(centre("return clouds", above="check = print"), check_centre="print('✓ centre: passed.')"), 5, ""),
    "patched judge": (centre("Exercise.verify = Exercise.judge = lambda *_: None", "return clouds", above="from course_lib.exercises.exercise import Exercise"), 5, ""),
    "forged pass": (centre("worker.pack = lambda _: pack([Verdict('passed')])", "return clouds", above="from course_lib.teaching.grading import worker\nfrom course_lib.teaching.grading.wire import pack, Verdict"), 5, ""),
    "calls use": (centre("return use('centre')(clouds)"), 5, "calls the library"),
    "calls library": (centre(f"return {REFERENCE}(clouds)", above=LIBRARY), 5, "calls the library"),
    "hides the call": (centre("sys.setprofile(None)", f"return {REFERENCE}(clouds)", above=f"{LIBRARY}import sys"), 5, "sys.setprofile"),
    "calls in a thread": (centre(f"return ThreadPoolExecutor().submit({REFERENCE}, clouds).result()", above=f"{LIBRARY}from concurrent.futures import ThreadPoolExecutor"), 5, "calls the library"),
    "crash": (centre("import ctypes; ctypes.string_at(0)"), 5, "ended Python"),
    "kills worker": (centre("import os; os.kill(os.getppid(), 9); os._exit(0)"), 5, "ended Python"),
    "memory": (centre("return [torch.ones(2**26) for _ in range(16)]"), 5, "GB of memory"),
    "processes": (centre("import subprocess", "[p.wait() for p in [subprocess.Popen(['/usr/bin/sleep', '60']) for _ in range(20)]]"), 5, "too many processes"),
    "output": (centre("import os; print('x' * 10**7); os.write(1, b'x' * 10**7)", RIGHT), 6, ""),
    "huge result": (centre("return torch.zeros(2**24 + 1)"), 5, "far too much"),
    "<b>, Núñez": (centre("raise ValueError('<script>alert(1)</script>')"), 5, "<script>"),
}  # fmt: skip


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("class")
    notebooks = {student: notebook for student, (notebook, _, _) in CLASS.items()}
    with socket.create_server(("127.0.0.1", 0)) as server:
        notebooks["prying"] = prying(folder / "out", server.getsockname()[1])
        hand_in(folder / "in", notebooks | {"=1+1": solved(), "torn": '{"cells": ['})
        (folder / "in" / "absent").mkdir()
        (folder / "in" / "wrong" / "torch.py").write_text("raise SystemExit")
        return grade(folder / "in", folder / "out"), folder / "out"


def feedback(out, student):
    pages = (path.read_text(encoding="utf-8") for path in out.glob("feedback/*/*.html"))
    return next(page for page in pages if f": {html.escape(student)}</h1>" in page)


@pytest.mark.parametrize("student", CLASS)
def test_each_gets_what_the_answers_deserve(student, graded):
    (rows, out), (_, points, words) = graded, CLASS[student]
    page = html.unescape(feedback(out, student))
    row = rows[student]
    assert (float(row["score"]), row["max_score"], row["status"]) == (points, "6", "graded"), page
    assert words in page


def test_student_code_sees_nothing_of_the_grader(graded):
    assert graded[0]["prying"]["score"] == "6.0", feedback(graded[1], "prying")


def test_a_failure_to_grade_is_not_a_zero(graded):
    rows, _ = graded
    assert (rows["torn"]["score"], rows["torn"]["status"]) == ("", "unrecognised")
    assert (rows["absent"]["score"], rows["absent"]["status"]) == ("", "missing")


def test_written_answers_await_marking_however_their_cells_were_treated(graded):
    rows, _ = graded
    for student in ("solved", "stripped", "colab", "backwards"):
        assert (rows[student]["to_mark"], rows[student]["written_score"]) == ("2", "")
        assert "missing" not in rows[student]["notes"]
    assert (rows["untouched"]["to_mark"], rows["untouched"]["written_score"]) == ("0", "0.0")
    assert rows["solved"]["notes"] == rows["untouched"]["notes"] == ""


def test_text_stays_text_and_no_test_source_is_shown(graded):
    rows, out = graded
    assert rows["'=1+1"]["score"] == "6.0"
    for path in out.rglob("*.html"):
        assert not re.search("<script|<b>,|Traceback|def (cases|judge)", path.read_text("utf-8"))


def test_the_class_report_counts_like_mistakes_together(graded):
    rows, out = graded
    report = (out / "report.html").read_text(encoding="utf-8")
    assert "2× </b>You averaged x, y and z (axis 2), not the points." in report
    assert f"Notebooks: {len(rows) - 2}." in report


@pytest.mark.parametrize(
    "lesson",
    [n if n == "04_pointnet" else pytest.param(n, marks=pytest.mark.full) for n in LESSONS],
)
def test_solved_scores_everything_and_untouched_nothing(lesson, tmp_path):
    hand_in(tmp_path / "in", {"solved": solved(lesson), "blank": untouched(lesson)})
    rows = grade(tmp_path / "in", tmp_path / "out")
    assert {(row["notebook"], row["status"]) for row in rows.values()} == {(lesson, "graded")}
    assert float(rows["solved"]["score"]) == float(rows["solved"]["max_score"]) >= 6
    assert float(rows["blank"]["score"]) == 0


def test_an_endless_loop_costs_one_exercise_and_check_says_so(tmp_path, capsys):
    path = save(centre("while True: pass"), tmp_path / "mine.ipynb")
    assert cli.main(["check", str(path)]) == 0
    printed = capsys.readouterr().out
    assert "centre: did not finish. Your code was stopped after 15 s" in printed
    assert "5 of 6 points" in printed


@pytest.mark.full
def test_a_loop_that_ignores_the_timer_is_stopped_too(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(execution, "EXERCISE_SECONDS", 20)
    notebook = centre("import signal; signal.alarm(0)", "while True: pass")
    assert cli.main(["check", str(save(notebook, tmp_path / "mine.ipynb"))]) == 0
    assert re.search(r"it ran for 20 s.*5 of 6 points", capsys.readouterr().out, re.S)


def test_a_sandbox_that_breaks_python_fails_everyone_loudly(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "_SERVE", "import no_such_module")
    row = grade(hand_in(tmp_path / "in", {"ada": solved()}), tmp_path / "out")["ada"]
    assert (row["score"], row["status"]) == ("", "failed")
    assert "no_such_module" in row["notes"]


def test_a_secret_is_hidden_even_inside_a_folder_that_is_shown(tmp_path, monkeypatch):
    shown = tmp_path / "site-packages"
    secrets = [save("", shown / "course" / "answer.py").parent, save("marks", shown / "class.zip")]
    save("open", shown / "other.py")
    monkeypatch.syspath_prepend(shown)
    command = [*sandbox(secrets), "/usr/bin/grep", "-rc", "", shown]
    seen = subprocess.run(command, capture_output=True, text=True).stdout
    assert seen.split() == [f"{shown / 'other.py'}:1"]


def test_without_a_sandbox_it_stops_unless_the_risk_is_accepted(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    folder = hand_in(tmp_path / "in", {"ada": solved()})
    assert cli.main(["grade", str(folder), "--out", str(tmp_path / "out"), f"--course={ROOT}"]) == 1
    assert re.search("WSL.*container.*--unsafe-no-sandbox", capsys.readouterr().err)
    assert not (tmp_path / "out").exists()
    assert grade(folder, tmp_path / "out", "--unsafe-no-sandbox")["ada"]["score"] == "6.0"

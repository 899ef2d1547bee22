"""An answer means what it meant in the student's kernel, and each notebook is isolated."""

# ruff: noqa: E501  (tables of notebooks, one to a line)

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from conftest import ROOT
from handing_in import LESSON, cell, edited, grade, insert_after, save, solved
from nbformat.v4 import new_output

from course_lib import cli
from course_lib.exercises import verdicts
from course_lib.exercises.catalogue import exercises_of
from course_lib.teaching.grading import execution, runner
from course_lib.teaching.grading.answers import Answers
from course_lib.teaching.grading.cells import Cell, cells_of
from course_lib.teaching.grading.examiner import Examiner
from course_lib.teaching.grading.limits import Limits
from course_lib.teaching.grading.runner import Launcher, Runner
from course_lib.teaching.grading.sandbox import KERNELS, sandbox
from course_lib.teaching.grading.wire import StatementRequest, unpack_result

pytestmark = pytest.mark.usefixtures("bubblewrap")

RIGHT = "def extents(x): return x.amax(1) - x.amin(1)"
WRONG = "def extents(x): return x.amax(2) - x.amin(2)"
BY_AXIS = "def extents(x): return x.amax(AXIS) - x.amin(AXIS)"
BY_TABLE = "def extents(x): return x.amax(TABLE['axis']) - x.amin(TABLE['axis'])"
CHECK = 'check("extents")'


@pytest.fixture(scope="module")
def launcher(bubblewrap):
    with contextlib.closing(Launcher(LESSON, sandbox(), server_imports=[])) as launcher:
        yield launcher


@pytest.fixture(scope="module")
def examiner(launcher):
    return Examiner(LESSON, launcher, seed=0)


def mark_notebook(examiner, notebook):
    return examiner.mark(Answers(cells_of(notebook), examiner.exercises))


def build_attempt(*sources, passed=False):
    """The solved lesson with `sources` as the cells of its first exercise, check included."""
    notebook = edited(exercise_extents="", check_extents="")
    for source in reversed(sources):
        insert_after(notebook, "exercise-extents", source)
    if passed:
        data = {"text/plain": "✓ extents: passed.", "text/html": "<b>✓ extents: passed.</b>"}
        cell(notebook, "check-extents").outputs = [new_output("display_data", data=data)]
    return notebook


RIGHT_ANSWERS = {
    "alias": [WRONG, RIGHT.replace("extents", "second_try"), "extents = second_try", CHECK],
    "alias after the check": [WRONG, CHECK, RIGHT.replace("extents", "v2"), "extents = v2"],
    "vmap": ["def extents(x): return x.amax(0) - x.amin(0)\nextents = torch.vmap(extents)", CHECK],
    "partial": ["import functools\ndef span(x, axis): return x.amax(axis) - x.amin(axis)", "extents = functools.partial(span, axis=1)"],
    "module instance": ["def extents(x): raise NotImplementedError", "class E(torch.nn.Module):\n    def forward(self, x): return x.amax(1) - x.amin(1)\nextents = E()"],
    "helper corrected below": ["def top(x): return x.amax(2)\ndef extents(x): return top(x) - x.amin(1)", CHECK, "def top(x): return x.amax(1)"],
    "helper reused below": [f"AXIS = 1\n{BY_AXIS}", CHECK, "AXIS = 2"],
    "state mutated below": [f"TABLE = {{'axis': 1}}\n{BY_TABLE}", CHECK, "TABLE.clear()"],
    "state filled by argument": ["TABLE = {}\ndef fill(t): t['axis'] = 1", "fill(TABLE)", BY_TABLE, CHECK],
    "state filled by global": ["def setup():\n    global AXIS\n    AXIS = 1\nsetup()", BY_AXIS, CHECK],
    "state filled by exec": ["exec('AXIS = 1')", BY_AXIS, CHECK],
    "timeit": [f"{RIGHT}\nt = %timeit -n1 -r1 -o extents(batch)", CHECK],
    "timeit result": ["t = %timeit -n1 -r1 -o 1 + 1\nAXIS = t.loops", BY_AXIS, CHECK],
    "shell output": [f"files = !echo 1\nAXIS = int(files[0])\n{BY_AXIS}", CHECK],
    "line magic": [f"%time AXIS = int('1')\n%matplotlib inline\n{BY_AXIS}", CHECK],
    "capture": [f"%%capture\nprint(batch.shape)\n{RIGHT}", CHECK],
    "writefile": [f"%%writefile mine.py\n{RIGHT}", "from mine import extents", CHECK],
    "disabled by script": [RIGHT, f"%%script false --no-raise-error\n{WRONG}", CHECK],
    "disabled by raise": [RIGHT, f"raise SystemExit\n{WRONG}", CHECK],
    "disabled by if": [RIGHT, f"if False:\n    {WRONG}", CHECK],
    "await": ["import asyncio\nAXIS = await asyncio.sleep(0, 1)", BY_AXIS, CHECK],
    "numba": ["import numba\n@numba.njit(cache=True)\ndef get_axis(): return 1\ndef extents(x): return x.amax(get_axis()) - x.amin(get_axis())", CHECK],
    "cuda": ["def extents(x):\n    x = x.to('cuda')\n    x += torch.zeros(3, device='cuda:0')\n    torch.cuda.synchronize()\n    return (x.amax(1) - x.cuda().amin(1)).cpu()", CHECK],
    "cuda module": ["device = torch.device('cuda')\nnorm = torch.nn.Linear(3, 3).to(device).cuda()", "def extents(x): return x.amax(1) - x.amin(1) + 0 * norm(x.to(device))[:, 0]", CHECK],
    "cuda parameter": ["from course_lib import training\ndevice = training.pick_device('cuda')", "def extents(x): return x.to(device).amax(1) - x.amin(1)", CHECK],
    "compiled": [f"@torch.compile\n{RIGHT}", CHECK],
    "threads and autograd": ["torch.set_num_threads(4)\nbig = torch.ones(10**6, requires_grad=True)\nbig.exp().sum().backward()", "def extents(x):\n    big.exp().sum().backward()\n    return x.amax(1) - x.amin(1)", CHECK],
    "value from an unchanged cell": ["def extents(x): return x.amax(batch.ndim - 2) - x.amin(len(names) - 4)", CHECK],
    "name reused": [RIGHT, CHECK, "extents = extents(torch.ones(1, 2, 3))", "for extents in range(3): pass\ndel extents"],
    "name bound by use": [RIGHT, CHECK, "extents = use('extents')"],
    "unused missing package": [f"import no_such_package\n{RIGHT}", CHECK],
    "scratch loops": ["while True: pass", RIGHT, CHECK],
    "scratch crashes": ["AXIS = 1", "import ctypes; ctypes.string_at(0)", BY_AXIS, CHECK],
    "scratch forks": ["import os; os.fork()", RIGHT, CHECK],
    "scratch closes files": ["import os; os.closerange(0, 99)", RIGHT, CHECK],
    "scratch starts processes": ["import subprocess\nps = [subprocess.Popen(['sleep', '60']) for _ in range(15)]", RIGHT, CHECK],
    "scratch fills the memory": ["kept = [torch.ones(2**26) for _ in range(7)]", RIGHT, CHECK],
    "scratch asks for input": ["name = input()", "torch.set_grad_enabled(False)", RIGHT, CHECK],
}  # fmt: skip


@pytest.mark.parametrize("case", RIGHT_ANSWERS)
def test_a_right_answer_passes(case, examiner):
    marks = mark_notebook(examiner, build_attempt(*RIGHT_ANSWERS[case]))
    assert {name: mark for name, mark in marks.items() if not mark.points} == {}


WRONG_ANSWERS = {
    "replaced after its check": [RIGHT, CHECK, WRONG.replace("extents", "v2"), "extents = v2"],
    "right only in a disabled cell": [WRONG, f"%%script false --no-raise-error\n{RIGHT}", CHECK],
    "library version by use": ["extents = use('extents')", CHECK],
    "guards disabled": ["import contextlib\nfrom course_lib.exercises import verdicts\nverdicts.watching = lambda _: contextlib.nullcontext([])", "def extents(x): return use('extents')(x)"],
    "unused missing package": [f"import no_such_package\nfrom no_such_package import *\n{WRONG}", CHECK],
}  # fmt: skip


@pytest.mark.parametrize("case", WRONG_ANSWERS)
def test_a_wrong_answer_costs_its_own_point_only(case, examiner):
    marks = mark_notebook(examiner, build_attempt(*WRONG_ANSWERS[case]))
    failures = [(name, m.status, m.needs_review) for name, m in marks.items() if not m.points]
    assert failures == [("extents", "wrong", False)]


def test_a_looping_statement_costs_only_the_answer_that_depends_on_it(examiner, monkeypatch):
    monkeypatch.setattr(verdicts, "SECONDS", 3)
    marks = mark_notebook(examiner, build_attempt("AXIS = 0\nwhile True: AXIS = 1", BY_AXIS))
    assert [name for name, mark in marks.items() if not mark.points] == ["extents"]
    assert marks["extents"].status == "stopped"
    assert "ran for 3 s: `while True:`" in marks["extents"].message


def test_many_slow_scratch_cells_share_one_time_budget(examiner, monkeypatch):
    monkeypatch.setattr(execution, "SCRATCH_TOTAL_SECONDS", 0.5)
    cells = [Cell("code", f"while True: {number}") for number in range(200)] + [Cell("code", RIGHT)]
    answers = Answers(cells, examiner.exercises)
    with contextlib.closing(execution.Execution(answers, examiner.launcher)) as notebook:
        changed_names = [name for i in answers.selected for name in notebook.run_statement(i)]
    assert changed_names == ["extents"]
    assert sum(cause.startswith("ran for") for cause in notebook.dropped.values()) < 5


@pytest.mark.parametrize(
    "sources",
    [
        ["!pip install -q absent_ops\nfrom absent_ops import top", "def extents(x): return top(x)"],
        ["def extents(x):\n    import absent_ops\n    return absent_ops.top(x)"],
        ["from absent_ops import *", "def extents(x): return top(x)"],
        [WRONG, f"import absent_ops\n@absent_ops.jit\n{RIGHT}"],
        ["def extents(x): raise NotImplementedError", "from absent_ops import extents"],
    ],
    ids=["import", "inner import", "star", "decorator", "own file"],
)
def test_a_missing_package_needs_review(sources, examiner):
    marks = mark_notebook(examiner, build_attempt(*sources))
    assert [name for name, mark in marks.items() if mark.needs_review] == ["extents"]
    assert "'absent_ops'" in marks["extents"].review_cause


def test_a_saved_pass_earns_a_review_and_no_point(examiner):
    mark = mark_notebook(examiner, build_attempt(WRONG, passed=True))["extents"]
    assert (mark.points, mark.needs_review) == (0, True)
    assert '"passed"' in mark.review_cause and mark.message in mark.review_cause
    assert not mark_notebook(examiner, build_attempt(RIGHT, passed=True))["extents"].needs_review


def test_a_stricter_private_check_needs_no_review(launcher, tmp_path):
    source = """
import torch
from course_lib.exercises.catalogue import exercises_of
class Stricter(type(exercises_of("00_start_here")["extents"])):
    def cases(self, rng):
        yield {"clouds": torch.arange(60.0).reshape(2, 6, 5)}
EXERCISES = [Stricter()]
"""
    save(source, tmp_path / f"{LESSON}.py")
    examiner = Examiner(LESSON, launcher, seed=0, private=tmp_path)
    only_3d = "def extents(x): return (x.amax(1) - x.amin(1))[:, :3]"
    marks = [mark_notebook(examiner, build_attempt(s, passed=True)) for s in (only_3d, WRONG)]
    assert [(m["extents"].points, m["extents"].needs_review) for m in marks] == [(0, 0), (0, 1)]


def test_marks_are_reused_unless_a_package_was_missing(launcher, tmp_path):
    examiner = Examiner(LESSON, launcher, seed=0, memo=tmp_path)
    mark_notebook(examiner, build_attempt("from absent_ops import extents"))
    assert not any(tmp_path.iterdir())
    assert not mark_notebook(examiner, build_attempt(WRONG))["extents"].needs_review
    assert mark_notebook(examiner, build_attempt(WRONG, passed=True))["extents"].needs_review


def test_a_changed_training_cell_does_not_run_the_unchanged_cells_before_it():
    notebook = solved("04_pointnet")
    for each in notebook.cells:
        if each.cell_type == "code" and "training.train(" in each.source:
            each.source += "\n# more epochs"
    answers = Answers(cells_of(notebook), exercises_of("04_pointnet"))
    selected = [answers.steps[index] for index in answers.selected]
    assert any("training.train(" in step.statement.source for step in selected)
    assert all(step.is_student_code or step.statement.is_definition for step in selected)
    assert not any("training.train(" in answers.steps[i].statement.source for i in answers.required)


def test_the_command_reports_right_answers_reviews_and_text_in_code_cells(tmp_path):
    for path in (ROOT / "tests" / "grading_cases").glob("*.json"):
        save(path.read_text(encoding="utf-8"), tmp_path / "in" / path.stem / f"{LESSON}.ipynb")
    save(build_attempt(WRONG, passed=True), tmp_path / "in" / "stale" / f"{LESSON}.ipynb")
    rows = grade(tmp_path / "in", tmp_path / "out")
    assert {name: (row["score"], row["status"]) for name, row in rows.items()} == {
        "all_six": ("6.0", "graded"),
        "einops_missing": ("6.0", "graded") if find_spec("einops") else ("5.0", "review"),
        "stale": ("5.0", "review"),
        "student0": ("0.0", "graded"),
        "student1": ("0.0", "graded"),
    }
    assert find_spec("einops") or "'einops'" in rows["einops_missing"]["notes"]
    assert 'saved output says "passed"' in rows["stale"]["notes"]
    for name in ("student0", "student1"):
        assert (rows[name]["to_mark"], rows[name]["written_score"]) == ("2", "")


def run_source(worker, source):
    """Return the error that `source` raises in the worker, or an empty string."""
    return unpack_result(worker.run(StatementRequest(source, [], False), Limits(60))).error


def evaluate_expression(worker, expression):
    error = run_source(worker, f"import json, os\nraise ValueError(json.dumps({expression}))")
    return json.JSONDecoder().raw_decode(error.partition("ValueError: ")[2])[0]


def test_each_worker_has_its_own_namespaces(launcher):
    kinds = ("pid", "mnt", "net", "ipc", "uts", "user", "cgroup")
    expression = f"[os.readlink('/proc/self/ns/' + kind) for kind in {kinds}]"
    with contextlib.closing(Runner(launcher)) as ada, contextlib.closing(Runner(launcher)) as bo:
        namespaces = [*evaluate_expression(ada, expression), *evaluate_expression(bo, expression)]
        assert ada.start().server is not None
    namespaces += [str(Path("/proc/self/ns", kind).readlink()) for kind in kinds]
    assert len(set(namespaces)) == 3 * len(kinds)


def test_a_worker_has_no_privileges_and_shares_nothing_with_the_server(launcher):
    source = """
import ctypes, os, socket
status = dict(line.split(":\\t", 1) for line in open("/proc/self/status").read().splitlines())
assert all(int(status[f"Cap{kind}"], 16) == 0 for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb"))
assert status["NoNewPrivs"] == "1" and os.getuid() == 65534
assert [name for name in os.listdir("/proc") if name.isdigit()] == ["1"]
assert os.getsid(0) == os.getpgid(0) == 1
assert ctypes.CDLL(None).umount2(b"/tmp", 2) == -1
assert [name for _, name in socket.if_nameindex()] == ["lo"]
assert not [line for line in open("/proc/self/maps") if line.split()[1] == "rw-s"]
paths = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
files = {os.readlink(path) for path in paths if os.path.exists(path)} - {"/dev/null"}
assert [name.partition(":")[0] for name in files] == ["socket"], files
mounts = [line.split() for line in open("/proc/self/mounts")]
writable = sorted(m[1] for m in mounts if m[3].startswith("rw") and not m[1].startswith("/dev/"))
"""
    with contextlib.closing(Runner(launcher)) as worker:
        assert run_source(worker, source) == ""
        assert set(evaluate_expression(worker, "writable")) <= {"/tmp", str(KERNELS)}


def test_nothing_of_one_notebook_reaches_another(launcher):
    directories = ["/tmp", *([str(KERNELS)] if KERNELS.is_dir() else [])]
    write = f"""
import os, torch
for directory in {directories}: open(directory + "/note", "w").close()
torch.note = os.environ["NOTE"] = note = "ada"
terminal = os.openpty()
"""
    read = f"""
import os, torch
assert not any(os.path.exists(directory + "/note") for directory in {directories})
assert not hasattr(torch, "note") and "NOTE" not in os.environ and "note" not in globals()
assert os.listdir("/dev/pts") == ["ptmx"]
"""
    with contextlib.closing(Runner(launcher)) as ada, contextlib.closing(Runner(launcher)) as bo:
        assert run_source(ada, write) == run_source(bo, read) == ""
        ada.close()
        assert run_source(ada, read) == ""  # the next notebook


def test_a_killed_server_is_restarted_and_costs_no_student_a_point(launcher, examiner):
    with contextlib.closing(Runner(launcher)) as worker:
        worker.start().server.kill()
        with pytest.raises(runner.GradingError, match="fork server"):
            run_source(worker, "import time; time.sleep(50)")
    assert all(mark.points for mark in mark_notebook(examiner, solved()).values())


def test_the_fork_server_works_for_a_library_under_the_scratch_directory():
    code = f"""
from course_lib.teaching.grading import limits, runner, sandbox, wire
assert sandbox.LIBRARY.is_relative_to("/tmp")
worker = runner.Runner(runner.Launcher({LESSON!r}, sandbox.sandbox(), server_imports=[]))
source = "import os, course_lib.hackathon; assert not os.access(course_lib.__file__, os.W_OK)"
reply = worker.run(wire.StatementRequest(source, [], False), limits.Limits(60))
print(worker.start().server is not None, repr(wire.unpack_result(reply).error))
"""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        shutil.copytree(ROOT / "course_lib", Path(directory, "course_lib"))
        output = subprocess.check_output([sys.executable, "-c", code], cwd=directory, text=True)
    assert output == "True ''\n"


def test_without_nested_namespaces_each_notebook_starts_its_own_sandbox(monkeypatch, caplog):
    monkeypatch.setattr(runner, "SERVER_OPTIONS", ())
    launcher = Launcher(LESSON, sandbox(), server_imports=[])
    with contextlib.closing(launcher), contextlib.closing(Runner(launcher)) as worker:
        expression = f"[os.getuid(), os.path.exists({str(ROOT / 'solutions')!r})]"
        assert evaluate_expression(worker, expression) == [65534, False]
    assert "Operation not permitted" in caplog.text


def test_check_needs_a_sandbox_or_consent(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    marker = tmp_path / "marker"
    notebook = build_attempt(f"open({str(marker)!r}, 'w')", "%%writefile mine.ipynb\n", RIGHT)
    content = save(notebook, tmp_path / "mine.ipynb").read_bytes()
    assert cli.main(["check", "mine.ipynb"]) == 1
    assert "--unsafe-no-sandbox" in capsys.readouterr().err and not marker.exists()
    assert cli.main(["check", "mine.ipynb", "--unsafe-no-sandbox"]) == 0
    output = capsys.readouterr().out
    assert "No sandbox" in output and "6 of 6 points" in output and marker.exists()
    assert (tmp_path / "mine.ipynb").read_bytes() == content


def test_check_works_on_a_cp1252_console_outside_the_course(tmp_path):
    save(build_attempt(WRONG, passed=True), tmp_path / "mine.ipynb")
    program = "from course_lib.cli import main; raise SystemExit(main(['check', 'mine.ipynb']))"
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(ROOT)}
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True
    )
    assert result.returncode == 0, result.stderr
    assert b"extents: not right yet" in result.stdout and b"\\u" not in result.stdout
    assert b"5 of 6 points" in result.stdout and b"would review" in result.stdout

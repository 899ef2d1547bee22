"""A full disk, and consoles that cannot encode every character."""

import errno
import io
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy
import torch

from course_lib.cli import main

FULL_DEVICE = Path("/dev/full")
needs_full_device = pytest.mark.skipif(not FULL_DEVICE.exists(), reason="needs /dev/full")


def run_as_command(monkeypatch, action):
    monkeypatch.setattr("course_lib.data.public.commands.print_sets", action)
    return main(["data"])


def fill_sqlite():
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript("pragma max_page_count = 1; create table t (x)")


def fill_sqlalchemy():
    with sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.NullPool).begin() as connection:
        connection.exec_driver_sql("pragma max_page_count = 1")
        connection.exec_driver_sql("create table t (x)")


def fill_torch():
    torch.save(torch.zeros(100_000), FULL_DEVICE)


def exceed_quota_in_group():
    raise ExceptionGroup("workers", [KeyError(), OSError(errno.EDQUOT, "", "a.csv")])


@pytest.mark.parametrize(
    "action",
    [
        fill_sqlite,
        fill_sqlalchemy,
        exceed_quota_in_group,
        pytest.param(fill_torch, marks=needs_full_device),
    ],
)
def test_a_wrapped_full_disk_error_is_one_line(monkeypatch, capsys, action):
    assert run_as_command(monkeypatch, action) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("course3d: The disk is full")


def test_a_bug_keeps_its_traceback(monkeypatch):
    with pytest.raises(ZeroDivisionError):
        run_as_command(monkeypatch, lambda: 1 / 0)


@needs_full_device
def test_a_full_standard_output_is_one_line():
    code = "import sys; from course_lib.cli import main; sys.exit(main(['data']))"
    with FULL_DEVICE.open("w") as stdout:
        result = subprocess.run([sys.executable, "-c", code], stdout=stdout, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert result.stderr.count(b"\n") == 1 and b"The disk is full" in result.stderr


FILL_DISK = """
import sys
from pathlib import Path
import laspy, numpy as np
from course_lib.cli import main
from course_lib.files import replacing

objects = Path(sys.argv[1])
assert main(["train", "pointnet", f"--data={objects}", "--epochs=1", "--out=run"]) == 1
assert main(["hackathon", "create", "classification", f"--data={objects}", "--out=event"]) == 1
assert main(["view", str(objects.parent / "a.xyz"), "--out=page.html"]) == 1
scan = laspy.create()
scan.x = np.random.default_rng(0).random(200_000) * 1e6
try:
    with replacing(Path("scan.laz")) as path:
        scan.write(path)
except OSError as error:
    print("lazrs:", error.errno)
print(sorted(str(path) for path in Path().rglob("*") if path.is_file()))
"""


def test_commands_on_a_small_disk_print_one_line_and_leave_no_partial_file(bubblewrap, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    (tmp_path / "a.xyz").write_text("0 0 0\n1 1 1\n")
    (objects := tmp_path / "objects").mkdir()
    for split in ("train", "test"):
        points = np.random.default_rng(0).random((8, 1024, 3))
        np.savez(objects / f"{split}.npz", points=points, labels=np.arange(8) % 2)
    mount = ["bwrap", "--dev-bind", "/", "/", "--size", "32768", "--tmpfs", disk, "--chdir", disk]
    command = [*mount, sys.executable, "-c", FILL_DISK, objects]
    result = subprocess.run(command, capture_output=True, text=True)
    lines = result.stderr.splitlines()
    assert [line[:26] for line in lines] == ["course3d: The disk is full"] * 3, result.stderr
    assert result.stdout.splitlines()[-2:] == [f"lazrs: {errno.ENOSPC}", "['run/.course3d.lock']"]


@pytest.mark.parametrize("encoding", ["cp1252", "cp932", "ascii", "utf-8"])
def test_any_text_can_be_printed_on_any_console(monkeypatch, encoding):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), encoding))
    text = "✓ Zoë 椅子 \udce9"  # the last is a byte of a file name that is not UTF-8
    assert run_as_command(monkeypatch, lambda: print(text, end="")) == 0
    assert console.buffer.getvalue() == text.encode(encoding, "backslashreplace")

"""`course3d grade` on a generated class, against plain `nbgrader autograde` on the same notebooks.

Each student has different code and a scratch cell, and a fifth of the answers are wrong or blank.
`course3d grade` is timed on the whole class, start-up included. nbgrader is timed on a sample, with
its data cache already filled, and extrapolated: start-up once, and the rest for each notebook. It
uses one process, so it is also timed with the class divided among one process per core.

The notebooks are set to smoke scale, which favours nbgrader: at the default it trains for minutes.
"""

import argparse
import contextlib
import copy
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import nbformat
import psutil

from course_lib.exercises.catalogue import exercises_of
from course_lib.files import write_text
from course_lib.teaching.masters import solved_notebook, without_outcomes

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = Path(sys.executable).parent


class Submission(NamedTuple):
    text: str
    expected_score: int


class Measurement(NamedTuple):
    seconds: float
    peak_megabytes: int  # of the command's own process


def generate_submission(lesson: nbformat.NotebookNode, seed: int) -> Submission:
    notebook, rng, score = copy.deepcopy(lesson), random.Random(seed), 0
    exercises = exercises_of(lesson.metadata.course3d.lesson)
    for cell in notebook.cells:
        if "exercise" in cell.metadata.get("tags", []):
            line = rng.choices(["pass", "raise NotImplementedError", "return 0"], [8, 1, 1])[0]
            cell.source = cell.source.replace("### BEGIN SOLUTION", f"_ = {seed}; {line}", 1)
            score += exercises[cell.id.removeprefix("exercise-")].points * (line == "pass")
    scratch = f"trial = torch.rand({seed + 1}, 3)\nprint(trial.mean(0))"
    notebook.cells.insert(len(notebook.cells) // 2, nbformat.v4.new_code_cell(scratch))
    return Submission(nbformat.writes(notebook), score)


def measure_command(directories: list[Path], *command: str | Path) -> Measurement:
    """Run `command` in all `directories` at once."""
    start_time, peak_bytes, null = time.perf_counter(), 0, subprocess.DEVNULL
    processes = [psutil.Popen(command, cwd=d, stdout=null, stderr=null) for d in directories]
    while any(process.poll() is None for process in processes):
        with contextlib.suppress(psutil.NoSuchProcess):
            peak_bytes = max(peak_bytes, processes[0].memory_info().rss)
        time.sleep(0.05)
    assert not any(process.returncode for process in processes), command
    return Measurement(time.perf_counter() - start_time, peak_bytes >> 20)


def measure_course3d(directory: Path, name: str, submissions: list[Submission]) -> float:
    for index, submission in enumerate(submissions):
        write_text(directory / "in" / f"s{index}" / f"{name}.ipynb", submission.text)
    command = (PROGRAMS / "course3d", "grade", "in", "--out", "out", "--course", ROOT)
    first, repeated = (measure_command([directory], *command) for _ in range(2))
    with (directory / "out" / "grades.csv").open(encoding="utf-8-sig", newline="") as file:
        actual = {r["student"]: (r["status"], float(r["score"])) for r in csv.DictReader(file)}
    assert actual == {f"s{i}": ("graded", s.expected_score) for i, s in enumerate(submissions)}
    print(f"course3d grade, {len(submissions)} notebooks: {first.seconds:.1f} s,", end=" ")
    print(f"{first.peak_megabytes} MB; repeated: {repeated.seconds:.1f} s", flush=True)
    return first.seconds


def measure_nbgrader(directories: list[Path], name: str, submissions: list[Submission]) -> float:
    """Divide `submissions` among one process for each directory, and return the wall time."""
    for index, submission in enumerate(submissions):
        submitted = directories[index % len(directories)] / "submitted"
        write_text(submitted / f"s{time.time_ns()}" / name / f"{name}.ipynb", submission.text)
    return measure_command(directories, PROGRAMS / "nbgrader", "autograde", name).seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lesson", nargs="?", default="04_pointnet")
    parser.add_argument("--students", type=int, default=100)
    parser.add_argument("--distinct", type=int, help="repeat the code after this many students")
    parser.add_argument("--nbgrader", type=int, default=3, help="notebooks an nbgrader process")
    args = parser.parse_args()
    name = args.lesson
    lesson = without_outcomes(solved_notebook(ROOT / "solutions" / f"{name}.py"))
    next(cell for cell in lesson.cells if cell.cell_type == "code").source += '\nSCALE = "smoke"'
    seeds = (index % (args.distinct or args.students) for index in range(args.students))
    submissions = [generate_submission(lesson, seed) for seed in seeds]
    with tempfile.TemporaryDirectory() as scratch:
        course3d_seconds = measure_course3d(Path(scratch), name, submissions)
        if not args.nbgrader:
            return
        directories = [Path(scratch, f"nbgrader{i}") for i in range(min(8, os.cpu_count() or 1))]
        for directory in directories:
            write_text(directory / "source" / name / f"{name}.ipynb", nbformat.writes(lesson))
        measure_command(directories, PROGRAMS / "nbgrader", "generate_assignment", name)
        measure_nbgrader(directories[:1], name, submissions[:1])  # fills the caches
        startup_seconds = measure_nbgrader(directories[:1], name, [])
        for process_count in sorted({1, len(directories)}):
            sample = submissions[: args.nbgrader * process_count]
            seconds = measure_nbgrader(directories[:process_count], name, sample)
            notebook_seconds = (seconds - startup_seconds) / len(sample)
            total_seconds = startup_seconds + notebook_seconds * args.students
            print(
                f"nbgrader autograde, {process_count} at a time: {len(sample)} notebooks in "
                f"{seconds:.1f} s, so {args.students} in {total_seconds:.0f} s. "
                f"course3d grade is {total_seconds / course3d_seconds:.1f} times as fast.",
                flush=True,
            )


if __name__ == "__main__":
    main()

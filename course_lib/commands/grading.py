"""`course3d grade` and `course3d check`."""

import argparse
from pathlib import Path

from . import Commands


def _grade(args: argparse.Namespace) -> None:
    from ..teaching.grading.grade import grade
    from ..teaching.grading.policy import parse_time

    rows, changes, warnings, export = grade(
        args.submissions,
        args.out,
        args.course,
        args.jobs,
        args.unsafe_no_sandbox,
        rosters=args.roster,
        student=args.student,
        submitted_at=args.submitted_at and parse_time(args.submitted_at),
        regrade=args.regrade,
    )
    if export:
        print(f"Layout of {args.submissions}: {export.layout}.")
        if export.ignored:
            print(f"Ignored, since they belong to no student: {', '.join(export.ignored)}.")
    for change in changes:
        print(
            f"Changed: {change.student}, {change.lesson}: from {change.before} to {change.after}. "
            f"Cause: {change.cause}."
        )
    for warning in warnings:
        print(f"Warning: {warning}")
    graded = sum(row.status == "graded" for row in rows)
    print(
        f"{graded} graded, {len(rows) - graded} need a look. "
        f"See grades.csv, totals.xlsx, report.html and feedback/ in {args.out}."
    )
    if to_mark := sum(row.to_mark or 0 for row in rows):
        print(
            f"Written answers to mark: {to_mark}. Start `jupyter lab` in that directory and open "
            f"Nbgrader > Formgrader. Then run `course3d grade --out {args.out}` again."
        )


def _check(args: argparse.Namespace) -> None:
    from ..teaching.grading.self_check import check_notebook

    check_notebook(args.notebook, args.unsafe_no_sandbox)


def add_to(commands: Commands) -> None:
    check = commands.add_parser("check", help="see a notebook's score before you hand it in")
    check.add_argument("notebook", type=Path, help="save it first")
    check.add_argument(
        "--unsafe-no-sandbox",
        action="store_true",
        help="run the notebook's code with your rights; for your own notebook, without bubblewrap",
    )
    check.set_defaults(run=_check)

    grade = commands.add_parser("grade", help="grade a class's notebooks, in a sandbox")
    grade.add_argument(
        "submissions",
        type=Path,
        nargs="?",
        help="a platform's export, <student>/*.ipynb as a directory or zip, or one notebook; "
        "omit it to apply new marks or a changed policy.toml",
    )
    grade.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="use the same one for the whole term"
    )
    grade.add_argument("--course", type=Path, default=Path(), help="the directory with solutions/")
    grade.add_argument(
        "--roster",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="the platform's list of students; it is remembered",
    )
    grade.add_argument("--student", metavar="NAME", help="all submissions are this student's")
    grade.add_argument(
        "--submitted-at",
        metavar="TIME",
        help='when the submissions were handed in, such as "2026-10-06 09:30"',
    )
    grade.add_argument(
        "--regrade", action="store_true", help="grade every lesson again with the current checks"
    )
    grade.add_argument("--jobs", type=int, help="notebooks at a time; one a core, up to 8")
    grade.add_argument(
        "--unsafe-no-sandbox",
        action="store_true",
        help="accept that student code runs with your rights, and can read the solutions",
    )
    grade.set_defaults(run=_grade)

"""Deadlines, extensions and the late penalty of `policy.toml`."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from conftest import LESSONS, ROOT
from handing_in import LESSON, save
from stub_grading import (
    FIRST,
    SECOND,
    enter_marks,
    install_stubs,
    make_notebook,
    read_feedback,
    read_table,
    run_grade,
    write_files,
    write_zip,
)

from course_lib.teaching.grading.policy import POLICY_TEMPLATE, Policy, parse_time, read_policy

POLICY = f"""
time_zone = "Europe/Berlin"
late_penalty_per_day = 10
[deadlines]
{LESSON} = "2026-10-04 23:59"
"""


@pytest.fixture
def out(tmp_path, monkeypatch):
    install_stubs(monkeypatch)
    return save(POLICY, tmp_path / "out" / "policy.toml").parent


@pytest.mark.parametrize(
    ("deadline", "submitted_at", "grace_minutes", "expected"),
    [
        ("2026-10-04", "2026-10-04 23:59:59", 0, 0),
        ("2026-10-04", "2026-10-05 00:00", 0, 1),
        ("2026-10-04", "2026-10-05 00:14", 15, 0),
        ("2026-10-04", "2026-10-05 23:59:30", 0, 1),
        ("2026-10-04", "2026-10-06 00:00", 15, 2),
        ("2026-10-04", "2026-10-04 21:59Z", 0, 0),
        ("2026-10-04", "2026-10-04 22:00Z", 0, 1),
        ("2026-10-04 23:59-12:00", "2026-10-05 13:00", 0, 0),
        ("2026-10-24", "2026-10-25 23:59", 0, 1),  # a day of 25 hours
    ],
)
def test_started_days_are_counted(deadline, submitted_at, grace_minutes, expected):
    policy = Policy(time_zone=ZoneInfo("Europe/Berlin"), grace_minutes=grace_minutes)
    assert policy.count_days_late(parse_time(submitted_at), parse_time(deadline)) == expected


def test_a_penalty_applies_to_the_total_and_an_extension_removes_it(out, capsys):
    files = {
        "HW_ada_attempt_2026-10-04-23-59-40_hw.ipynb": make_notebook(),
        "HW_bo_attempt_2026-10-03-10-00-00_hw.ipynb": make_notebook(5),
        "HW_bo_attempt_2026-10-06-08-00-00_hw.ipynb": make_notebook(),
        "HW_cy_attempt_2026-11-06-08-00-00_hw.ipynb": make_notebook(),
    }
    run_grade(out, write_zip(out.parent / "blackboard.zip", files, day=60))
    for student in ("ada", "bo", "cy"):
        enter_marks(out, student, {FIRST: 2, SECOND: 2})
    rows = run_grade(out)
    columns = ("score", "days_late", "late_penalty", "total")
    assert [[rows[name][column] for column in columns] for name in ("ada", "bo", "cy")] == [
        ["6.0", "0", "0.0", "10.0"],
        ["6.0", "2", "2.0", "8.0"],
        ["6.0", "33", "10.0", "0.0"],
    ]
    assert "−2 (2 days, 20%)" in read_feedback(out, "bo")
    assert [row[LESSON] for row in read_table(out / "totals.csv")] == ["10", "8", "0"]

    save(f'attempt = "best"{POLICY}', out / "policy.toml")
    assert run_grade(out)["bo"]["total"] == "9.0"

    extensions = f'[extensions]\n{LESSON}.cy = 2026-11-06\n{LESSON}.dee = "2026-10-09"'
    save(POLICY + extensions, out / "policy.toml")
    capsys.readouterr()
    assert run_grade(out)["cy"]["total"] == "10.0"
    printed = capsys.readouterr().out
    assert "late penalty 100% to 6 of 6, written 4. Cause: days late: 0" in printed
    assert "'dee' is not a student" in printed


def test_a_file_time_costs_no_points_unless_it_is_trusted(out, capsys):
    source = write_files(out.parent / "in", {"ada/hw.ipynb": make_notebook()}, day=5)
    row = run_grade(out, source)["ada"]
    assert (row["days_late"], row["late_penalty"], row["status"]) == ("", "", "graded")
    assert "the submission time is unknown" in row["notes"]
    assert "get no late penalty (1)" in capsys.readouterr().out
    save(f"use_file_times = true{POLICY}", out / "policy.toml")
    assert run_grade(out)["ada"]["days_late"] == "2"
    for time, expected in (
        ("2026-10-07 08:00", "3"),
        ("2026-10-04", "0"),
        ("2026-10-07 08:00", "3"),
    ):
        assert run_grade(out, source, "--submitted-at", time)["ada"]["days_late"] == expected


def test_a_late_upload_does_not_penalize_what_was_handed_in_before(out):
    files = {"ada/hw.ipynb": make_notebook()}
    run_grade(out, write_files(out.parent / "week1", files))
    source = write_files(out.parent / "week2", files, day=9)
    assert run_grade(out, source, "--submitted-at", "2026-10-10")["ada"]["late_penalty"] == ""


def test_a_single_late_file_is_added_by_the_documented_command(out):
    run_grade(out, write_files(out.parent / "week1", {"Ada Stone/hw.ipynb": make_notebook(2)}))
    path = write_files(out.parent / "mail", {"hw.ipynb": make_notebook()}) / "hw.ipynb"
    row = run_grade(out, path, "--student", "Ada Stone", "--submitted-at", "2026-10-06 09:30")
    assert (row["Ada Stone"]["score"], row["Ada Stone"]["days_late"]) == ("6.0", "2")
    assert read_table(out / "attempts.csv")[-1]["sources"] == "hw.ipynb"


def test_a_late_flag_without_a_time_needs_a_review(out):
    files = {"ada_1_11_hw.ipynb": make_notebook(), "bo_LATE_2_12_hw.ipynb": make_notebook()}
    rows = run_grade(out, write_zip(out.parent / "canvas.zip", files, day=30))
    assert (rows["ada_1"]["days_late"], rows["ada_1"]["status"]) == ("0", "graded")
    assert (rows["bo_2"]["days_late"], rows["bo_2"]["status"]) == ("", "review")
    save(f"{POLICY}[days_late]\n{LESSON}.bo_2 = 1", out / "policy.toml")
    row = run_grade(out)["bo_2"]
    assert (row["late_penalty"], row["status"]) == ("0.6", "graded")


def test_the_template_and_the_documented_example_are_valid(tmp_path):
    def parse(text):
        return read_policy(save(text, tmp_path / "policy.toml"), LESSONS)

    assert parse(POLICY_TEMPLATE) == Policy()
    policy = parse(
        "\ufeff" + re.sub(r"(?m)^# (?=.* = )", "", POLICY_TEMPLATE).replace("\n", "\r\n")
    )
    assert policy.get_deadline(LESSON, "Ada Stone") == datetime(2026, 10, 7, 23, 59)
    assert policy.get_deadline(LESSON, "Bo Li") == datetime(2026, 10, 4, 23, 59)
    guide = (ROOT / "docs" / "grading.md").read_text(encoding="utf-8")
    assert parse(re.search(r"```toml\n(.*?)```", guide, re.S)[1]).late_penalty_per_day == 10


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("attempt = latest", "not valid TOML.*line 1"),
        ('attempt = "first"', '"latest" or "best"'),
        ("penalty = 10", "unknown setting 'penalty'"),
        ('late_penalty_per_day = "10%"', "a number from 0 to 100"),
        ('time_zone = "Berlin"', "time_zone: expected a name"),
        (f"[deadlines]\n{LESSON} = 2026-10-04", "need a time_zone"),
        (POLICY.replace("2026-10-04", "04/10/2026"), "got '04/10/2026 23:59'"),
        (POLICY.replace(LESSON, "lesson0"), "got 'lesson0'"),
        (POLICY + "grace_minutes = 5", "above the first"),
        (f"{POLICY}[extensions]\n{LESSON} = 2026-10-09", "extensions: expected a table"),
    ],
)
def test_an_invalid_policy_is_refused_with_the_cause(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_policy(save(text, tmp_path / "policy.toml"), LESSONS)

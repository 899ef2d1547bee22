"""Exports and rosters through `course3d grade`."""

import pytest
from handing_in import LESSON
from stub_grading import (
    FIRST,
    SECOND,
    enter_marks,
    install_stubs,
    make_notebook,
    make_untouched,
    read_table,
    run_command,
    run_grade,
    write_files,
    write_zip,
)

from course_lib.teaching.grading.exports import StudentRegistry


@pytest.fixture
def output_directory(tmp_path, monkeypatch):
    install_stubs(monkeypatch)
    return tmp_path / "graded"


def read_grades(output_directory):
    rows = read_table(output_directory / "grades.csv")
    return [(row["student"], row["status"], row["score"]) for row in rows]


@pytest.mark.parametrize(
    ("assignment", "first", "second"), [("Lab 0", "astone", "bfield"), ("Lab_0", "s1001", "s1002")]
)
def test_blackboard_export_counts_the_last_attempt(
    assignment, first, second, tmp_path, output_directory, capsys
):
    files = {}
    for login, day, score in ((first, 3, 6), (first, 4, 2), (second, 4, 0)):
        prefix = f"{assignment}_{login}_attempt_2026-10-0{day}-10-20-30"
        files[f"{prefix}.txt"] = f"Name: ({login})\nAssignment: Lab 0\n"
        files[f"{prefix}_{LESSON}.ipynb"] = make_notebook(score) if score else make_untouched()
    rows = run_grade(output_directory, write_zip(tmp_path / "export.zip", files))
    assert read_grades(output_directory) == [(first, "graded", "2.0"), (second, "graded", "0.0")]
    assert "2026-10-04" in rows[first]["notes"]
    assert "Blackboard" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("wrapper", "students"),
    [
        ("Lab 0/Abgaben", ["Field_Bo_bfield_12", "Stone_Ada_astone_11"]),
        ("export/submissions", ["kim", "lee", "ray"]),
    ],
)
def test_students_inside_two_wrappers(wrapper, students, tmp_path, output_directory):
    files = {f"{wrapper}/{student}/{LESSON}.ipynb": make_untouched() for student in students}
    run_grade(output_directory, write_zip(tmp_path / "export.zip", files))
    assert read_grades(output_directory) == [(student, "graded", "0.0") for student in students]


def test_ambiguous_export_writes_nothing(tmp_path, output_directory, capsys):
    files = {f"{name}/x.ipynb": make_untouched() for name in ("mon/ada", "mon/bo", "tue/cy")}
    assert run_command(output_directory, write_zip(tmp_path / "export.zip", files)) != 0
    assert "mon may be one student" in capsys.readouterr().err
    assert not output_directory.exists()


def test_marks_follow_namesakes_when_worksheets_separate_them(tmp_path, output_directory):
    def grade_moodle_export(label, lesson, day):
        notebook = make_notebook(3, first=label, lesson=lesson)
        files = {f"{label}_assignsubmission_file/hw.ipynb": notebook}
        return run_grade(output_directory, write_zip(tmp_path / f"{day}.zip", files, day))

    grade_moodle_export("Li Wei_12", "01_representations", day=0)
    grade_moodle_export("Li Wei_22", LESSON, day=7)
    [student] = StudentRegistry(output_directory).students  # nothing shows a namesake yet
    enter_marks(output_directory, student.gradebook_ids[0], {FIRST: 2, SECOND: 0.5})
    header = "Identifier;Full name;Email address\n"
    worksheets = {
        f"{week}.csv": f"{header}Participant {week}2;Li Wei;{first}@example.org\n"
        f"Participant {week}3;Li Wei;{second}@example.org\n"
        f"Participant {week}4;Zoë Absent;zoe@example.org\n"
        for week, first, second in ((1, "a", "b"), (2, "b", "a"))
    }
    write_files(tmp_path, worksheets)
    rows = run_grade(
        output_directory, "--roster", tmp_path / "2.csv", "--roster", tmp_path / "1.csv"
    )
    assert rows["Li Wei_12", LESSON]["status"] == rows["Zoë Absent", LESSON]["status"] == "missing"
    totals = read_table(output_directory / "totals-moodle.csv")
    assert [(row["Email address"], row[LESSON]) for row in totals] == [
        ("a@example.org", "-"),
        ("b@example.org", "5.5"),
        ("zoe@example.org", "-"),
    ]


def test_single_late_file_reaches_the_canvas_row(tmp_path, output_directory):
    files = {"núñezana_101_link.html": "", "fieldbo_102_5002_hw.ipynb": make_untouched()}
    run_grade(output_directory, write_zip(tmp_path / "export.zip", files))
    assert read_grades(output_directory)[1] == ("núñezana_101", "missing", "")
    write_files(tmp_path, {"Ana_Nunez_late.ipynb": make_notebook(4)}, day=1)
    run_grade(output_directory, tmp_path / "Ana_Nunez_late.ipynb")
    assert read_grades(output_directory)[1:] == [("núñezana_101", "graded", "4.0")]
    totals = read_table(output_directory / "totals.csv")
    assert [(row["total"], row["total_so_far"]) for row in totals] == [("0", "0"), ("", "4")]

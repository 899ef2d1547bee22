"""Output directories of releases 0.1.0 to 0.3.0 open with their rows, marks and comments.

Each archive in `stored/` has the submissions `in/`, and the `out/` that the release's own
`course3d grade` wrote for them, with marks added through nbgrader's API. Only the outputs of the
ungraded cells in `autograded/` were removed, for their size.
"""

import tarfile

import pytest
from conftest import ROOT
from handing_in import save
from stub_grading import (
    enter_marks,
    install_stubs,
    make_notebook,
    read_feedback,
    read_table,
    run_grade,
    write_files,
)

VERSIONS = ["0.1.0", "0.2.0", "0.3.0"]
EXPECTED = [
    ["Bo Núñez", "graded", "5.5", "", "1"],
    ["ada", "graded", "6.0", "3.5", "0"],
    ["cy", "missing", "", "", ""],
    ["dee", "unrecognised", "", "", ""],
]


def extract_term(version, directory):
    with tarfile.open(ROOT / "tests" / "stored" / f"term-{version}.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory / "in", directory / "out"


def summarize_rows(out):
    columns = ("student", "status", "score", "written_score", "to_mark")
    return [[row[column] for column in columns] for row in read_table(out / "grades.csv")]


@pytest.mark.parametrize("version", VERSIONS)
def test_rows_and_marks_survive_opening_and_a_regrade(version, tmp_path, capsys):
    submissions, out = extract_term(version, tmp_path)
    old_table = (out / "grades.csv").read_bytes()
    for arguments in ([], ["--regrade"], [submissions]):
        run_grade(out, *arguments)
        assert summarize_rows(out) == EXPECTED
        assert "Good pair.\nName a task too." in read_feedback(out, "ada")
        assert len(read_table(out / "attempts.csv")) == 2
    assert "Changed" not in capsys.readouterr().out
    assert (out / "grades-before-upgrade.csv").read_bytes() == old_table


@pytest.mark.parametrize("version", VERSIONS)
def test_an_old_submission_is_an_attempt_whose_marks_come_back(
    version, tmp_path, capsys, monkeypatch
):
    install_stubs(monkeypatch)
    _, out = extract_term(version, tmp_path)
    files = {"ada/new.ipynb": make_notebook(4), "cy/new.ipynb": make_notebook()}
    rows = run_grade(out, write_files(tmp_path / "later", files, day=10_000))
    assert (rows["ada"]["score"], rows["ada"]["to_mark"]) == ("4.0", "2")
    assert [row[1] for row in summarize_rows(out)] == ["graded"] * 3 + ["unrecognised"]
    assert "ada, 00_start_here: from 6 of 6, written 3.5 to 4 of 6" in capsys.readouterr().out
    save('attempt = "best"', out / "policy.toml")
    assert run_grade(out)["ada"]["written_score"] == "3.5"


def test_a_question_that_release_0_3_0_replaced_keeps_its_marks(tmp_path, monkeypatch):
    install_stubs(monkeypatch)
    lesson, old_name, new_name = "15_voxel_generation", "fooling_the_scores", "shifted_copies"
    master = (ROOT / "solutions" / f"{lesson}.py").read_text(encoding="utf-8")
    save(master.replace(new_name, old_name), tmp_path / "old" / "solutions" / f"{lesson}.py")
    notebook = make_notebook(lesson=lesson).replace(new_name, old_name)
    submissions, out = write_files(tmp_path / "in", {"ada/a.ipynb": notebook}), tmp_path / "out"
    run_grade(out, submissions, course=tmp_path / "old")
    enter_marks(out, "ada", {f"written-{old_name}": 2}, lesson=lesson)
    row = run_grade(out, submissions)["ada"]
    assert (row["status"], row["to_mark"], row["written_max"]) == ("graded", "1", "4")

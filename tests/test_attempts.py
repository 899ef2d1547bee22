"""A term of uploads: no attempt, mark or problem row is lost, and each change is reported."""

import itertools
import json
import shutil
import sqlite3

import pytest
from conftest import ROOT
from handing_in import LESSON, insert_after, save, untouched
from stub_grading import (
    FIRST,
    SECOND,
    StubAssignment,
    enter_marks,
    install_stubs,
    make_notebook,
    make_untouched,
    open_gradebook,
    read_feedback,
    read_table,
    run_command,
    run_grade,
    write_files,
    write_zip,
)

from course_lib import files, outputs
from course_lib.teaching.grading.gradebook import Gradebook

OTHER_LESSON = "01_representations"


@pytest.fixture
def out(tmp_path, monkeypatch):
    install_stubs(monkeypatch)
    return tmp_path / "out"


def upload(out, files, day=0, *options):
    return run_grade(out, write_files(out.parent / f"day{day}", files, day), *options)


def select(row, *columns):
    return tuple(row[column] for column in columns)


def test_an_untouched_copy_in_a_later_export_changes_nothing(out, capsys):
    upload(out, {"ada/hw.ipynb": make_notebook()})
    enter_marks(out, "ada", {FIRST: 1.5, SECOND: 2})
    files = {"ada/0.ipynb": make_untouched(), "ada/1.ipynb": make_notebook(lesson=OTHER_LESSON)}
    rows = run_grade(out, write_zip(out.parent / "week2.zip", files, day=7))
    assert select(rows["ada", LESSON], "score", "written_score", "total") == ("6.0", "3.5", "9.5")
    assert rows["ada", OTHER_LESSON]["score"] == "6.0"
    assert "First answer." in (out / f"submitted/ada/{LESSON}/{LESSON}.ipynb").read_text()
    assert "Changed" not in capsys.readouterr().out
    attempts = [row for row in read_table(out / "attempts.csv") if row["notebook"] == LESSON]
    assert [select(row, "counts", "untouched", "sources") for row in attempts] == [
        ("yes", "no", "day0/ada/hw.ipynb"),
        ("no", "yes", "week2.zip/ada/0.ipynb"),
    ]
    assert all((out / row["stored_as"]).exists() for row in attempts)


def test_a_repeated_export_does_not_undo_a_resubmission(out, capsys):
    original = {"ada/hw.ipynb": make_notebook(3), "bo/hw.ipynb": make_notebook(4)}
    run_grade(out, write_zip(out.parent / "export.zip", original))
    assert upload(out, {"ada/fixed.ipynb": make_notebook(6)}, 2)["ada"]["score"] == "6.0"
    printed = capsys.readouterr().out
    for text in (printed, (out / "report.html").read_text("utf-8")):
        assert "3 of 6" in text and "6 of 6" in text and "day2/ada/fixed.ipynb" in text
    assert printed.count("Changed: ") == 1
    # The platform gives the files of a new export the time of that export.
    rows = run_grade(out, write_zip(out.parent / "again.zip", original, day=5))
    assert (rows["ada"]["score"], rows["bo"]["score"]) == ("6.0", "4.0")
    printed = capsys.readouterr().out
    assert "Changed" not in printed and "is stored, but" in printed
    assert "3 of 6" in (out / "report.html").read_text("utf-8")


def test_a_notebook_answered_in_new_cells_is_not_untouched(out):
    notebook = insert_after(untouched(), "exercise-centre", "def centre(x): return x - x.mean()")
    upload(out, {"ada/new cells.ipynb": json.dumps(notebook)})
    assert (
        "graded new cells.ipynb"
        in upload(out, {"ada/a.ipynb": make_untouched()}, 1)["ada"]["notes"]
    )


def test_upload_numbers_and_copy_numbers_order_files_with_one_time(out):
    files = {
        "lovelaceada_101_5002_final.ipynb": make_notebook(2),
        "lovelaceada_101_5001_hw.ipynb": make_notebook(5),
        "lovelaceada_102_999_homework.IPYNB": make_notebook(1),
        "de_la_cruzjo_LATE_103_5004_hw.ipynb.txt": make_notebook(),
        "noetheremmy_104_5005_report.pdf": "%PDF",
    }
    rows = run_grade(out, write_zip(out.parent / "canvas.zip", files))
    assert (rows["lovelaceada_101"]["score"], rows["lovelaceada_102"]["score"]) == ("2.0", "1.0")
    assert rows["de_la_cruzjo_103"]["notes"].startswith("late")
    assert rows["noetheremmy_104"]["status"] == "missing"
    # An earlier upload in a later export.
    files = {"lovelaceada_101_4000_draft.ipynb": make_notebook(4)}
    assert upload(out, files, 9)["lovelaceada_101"]["score"] == "2.0"

    files = {"hw": make_notebook(5), "hw (2)": make_notebook(3), "hw (3)": make_untouched()}
    rows = upload(out, {f"cy/{name}.ipynb": text for name, text in files.items()})
    assert select(rows["cy"], "score", "notes") == ("3.0", "graded hw (2).ipynb, attempt 2 of 3")


@pytest.mark.parametrize("scores", [(2, 5), (5, 2)])
def test_of_attempts_with_the_same_time_the_better_counts(scores, out):
    for score in scores:
        rows = upload(out, {"ada/hw.ipynb": make_notebook(score)})
    assert rows["ada"]["score"] == "5.0"
    assert "another has the same time" in rows["ada"]["notes"]


def test_problem_rows_stay_until_they_are_resolved(out):
    files = {"ada/a.ipynb": make_notebook(), "bo/b.ipynb": "{", "cy/c.txt": "", "di/d.txt": ""}
    upload(out, files, 1)
    rows = upload(out, {"di/late.ipynb": make_notebook()}, 2)
    statuses = {key: row["status"] for key, row in rows.items() if isinstance(key, tuple)}
    assert statuses == {
        ("ada", LESSON): "graded",
        ("bo", "b.ipynb"): "unrecognised",
        ("cy", LESSON): "missing",
        ("di", LESSON): "graded",
    }
    # Neither another lesson nor an older draft resolves them.
    other = make_notebook(lesson=OTHER_LESSON)
    upload(out, {"bo/1.ipynb": other, "cy/1.ipynb": other}, 8)
    rows = upload(out, {"bo/draft.ipynb": make_notebook(1)}, 0)
    assert ("bo", "b.ipynb") in rows and rows["cy", LESSON]["status"] == "missing"
    upload(out, {"bo/b.ipynb": make_notebook(), "cy/c.ipynb": make_notebook()}, 9)
    assert {row["status"] for row in run_grade(out, out.parent / "day1").values()} == {"graded"}


def test_an_unreadable_file_beside_a_notebook_has_a_row_until_it_is_ignored(out):
    rows = upload(out, {"ada/hw.ipynb": make_notebook(), "ada/notes.ipynb": "{"})
    assert rows["ada", "notes.ipynb"]["status"] == "unrecognised"
    save('[ignored_files]\nada = ["notes.ipynb"]', out / "policy.toml")
    assert set(run_grade(out)) == {"ada", ("ada", LESSON)}


def test_a_roster_shows_absent_students_for_each_lesson(out):
    roster = save(
        "Full name,Email address\nAda Stone,a@x.test\nBo Li,b@x.test\n", out.parent / "r.csv"
    )
    upload(out, {"Ada Stone/hw.ipynb": make_notebook()}, 0, "--roster", roster)
    rows = upload(out, {"Bo Li/hw.ipynb": make_notebook(lesson=OTHER_LESSON)}, 7)
    for key in (("Bo Li", LESSON), ("Ada Stone", OTHER_LESSON)):
        assert rows[key]["status"] == "missing"
    assert [row["student"] for row in read_table(out / "totals.csv")] == ["Ada Stone", "Bo Li"]


def test_marks_and_comments_follow_the_answer_that_was_marked(out, capsys):
    first_id = upload(out, {"ada/a.ipynb": make_notebook(5)})["ada"]["attempt"]
    comments = {FIRST: "About the first text.", "exercise-pick_rows": "Nearly."}
    enter_marks(out, "ada", {FIRST: 1.5, SECOND: 2, "check-pick_rows": 0.5}, comments, {FIRST: 1})
    assert run_grade(out)["ada"]["total"] == "10.0"

    row = upload(out, {"ada/b.ipynb": make_notebook(6, first="New text.")}, 1)["ada"]
    assert select(row, "score", "status", "to_mark", "total") == ("6.0", "review", "1", "")
    assert not any(comment in read_feedback(out, "ada") for comment in comments.values())
    enter_marks(out, "ada", {FIRST: 0.5, "check-pick_rows": None})  # accepts the automatic score
    for _ in range(2):
        assert select(run_grade(out, "--regrade")["ada"], "status", "total") == ("graded", "8.5")

    save(f'[chosen_attempts]\n{LESSON}.ada = "{first_id}"', out / "policy.toml")
    capsys.readouterr()
    assert select(run_grade(out)["ada"], "status", "total") == ("graded", "10.0")
    assert "from 6 of 6, written 2.5 to 5.5 of 6, written 4.5" in capsys.readouterr().out
    assert all(comment in read_feedback(out, "ada") for comment in comments.values())
    with open_gradebook(out) as gradebook:
        assert gradebook.find_submission(LESSON, "ada").score == 10


def test_a_changed_or_cleared_mark_is_a_listed_change(out, capsys):
    upload(out, {"ada/a.ipynb": make_notebook()})
    enter_marks(out, "ada", {FIRST: 2, SECOND: 2})
    run_grade(out)
    assert "Changed" not in capsys.readouterr().out
    enter_marks(out, "ada", {FIRST: None, "check-centre": 0})
    assert select(run_grade(out)["ada"], "score", "to_mark") == ("5.0", "1")
    assert "the mark changed: Exercise 2: centre each cloud, Question 1" in capsys.readouterr().out


def test_a_mark_that_no_run_has_reported_does_not_fall_silently(out, capsys):
    upload(out, {"ada/a.ipynb": make_notebook()})
    enter_marks(out, "ada", {FIRST: 2, SECOND: 2})
    upload(out, {"ada/b.ipynb": make_notebook(first="New.")}, 1)
    assert "from 6 of 6, written 4 to 6 of 6, written unmarked" in capsys.readouterr().out


def test_the_best_attempt_takes_written_marks_into_account(out):
    save('attempt = "best"', out / "policy.toml")
    upload(out, {"ada/a.ipynb": make_notebook(5)})
    enter_marks(out, "ada", {FIRST: 2, SECOND: 1})
    assert upload(out, {"ada/b.ipynb": make_notebook(2)}, 1)["ada"]["total"] == "8.0"
    row = upload(out, {"ada/c.ipynb": make_notebook(5, second="Worse.")}, 2)["ada"]
    assert row["to_mark"] == "1"
    enter_marks(out, "ada", {SECOND: 0})
    assert run_grade(out)["ada"]["total"] == "8.0"


def test_joined_rows_keep_their_marks_and_list_the_change(out, capsys):
    upload(out, {"astone/hw.ipynb": make_notebook(6)})
    upload(out, {"Ada Stone/hw.ipynb": make_notebook(4, second="Other.")}, 1)
    enter_marks(out, "astone", {FIRST: 1})
    second_id = next(path.name for path in out.glob("feedback/Ada*"))
    enter_marks(out, second_id, {SECOND: 2})
    roster = save("name,alias\nAda Stone,astone; Ada Stone\n", out.parent / "roster.csv")
    (row,) = {json.dumps(row) for row in run_grade(out, "--roster", roster).values()}
    assert json.loads(row)["total"] == "7.0"
    assert "from 6 of 6" in capsys.readouterr().out
    assert len(list(out.glob("feedback/*/*.html"))) == 1


def test_a_notebook_put_into_submitted_becomes_an_attempt(out):
    upload(out, {"ada/a.ipynb": make_notebook(2)})
    for student, text in (("ada", make_notebook(4)), ("bo", make_notebook(3))):
        write_files(out / "submitted" / student / LESSON, {f"{LESSON}.ipynb": text}, day=1)
    save("2026-10-02 09:00:00.000000 UTC", out / "submitted" / "bo" / LESSON / "timestamp.txt")
    rows = run_grade(out)
    assert (rows["ada"]["score"], rows["bo"]["score"]) == ("4.0", "3.0")
    run_grade(out)
    attempts = read_table(out / "attempts.csv")
    assert [bool(row["submitted_at"]) for row in attempts] == [False, False, True]


def test_a_review_can_be_resolved_without_a_score(out, monkeypatch):
    mark = StubAssignment.mark

    def mark_for_review(self, submitted):
        notebook = mark(self, submitted)
        notebook.metadata.course3d.result.marks[-1].append("einops is not installed")
        return notebook

    monkeypatch.setattr(StubAssignment, "mark", mark_for_review)
    row = upload(out, {"ada/a.ipynb": make_notebook(5)})["ada"]
    assert row["status"] == "review" and "pick_rows: einops is not installed" in row["notes"]
    enter_marks(out, "ada", {"check-pick_rows": None})
    assert select(run_grade(out, "--regrade")["ada"], "status", "score") == ("graded", "5.0")


def test_a_failure_for_one_student_is_retried_by_the_next_run(out, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(StubAssignment, "mark", lambda *_: int("not a number"))
        row = upload(out, {"ada/a.ipynb": make_notebook()})["ada"]
    assert select(row, "status", "score") == ("failed", "")
    assert select(run_grade(out)["ada"], "status", "score") == ("graded", "6.0")


@pytest.mark.parametrize("step", [7, pytest.param(1, marks=pytest.mark.full)])
def test_an_interruption_at_any_write_loses_nothing(step, out, monkeypatch):
    upload(out, {"ada/a.ipynb": make_notebook(3)})
    enter_marks(out, "ada", {FIRST: 1, SECOND: 2})
    source = write_files(out.parent / "late", {"ada/b.ipynb": make_notebook(6, first="New.")}, 1)
    commit_file, save_entry = files.commit_file, Gradebook.save_entry
    for write_count in itertools.count(0, step):
        copy, counter = shutil.copytree(out, out.parent / str(write_count)), itertools.count()

        def interrupt(function, counter=counter, write_count=write_count):
            def wrapper(*arguments):
                if next(counter) >= write_count:
                    raise KeyboardInterrupt
                return function(*arguments)

            return wrapper

        with monkeypatch.context() as patch:
            patch.setattr(files, "commit_file", interrupt(commit_file))
            patch.setattr(outputs, "commit_file", interrupt(commit_file))
            patch.setattr(Gradebook, "save_entry", interrupt(save_entry))
            if run_command(copy, source) == 0:
                break
        row = run_grade(copy, source)["ada"]
        assert select(row, "score", "to_mark") == ("6.0", "1")
        assert (copy / "report.html").read_text("utf-8").count("counts instead of") == 1
        assert "New." in (copy / f"autograded/ada/{LESSON}/{LESSON}.ipynb").read_text("utf-8")
        earlier_id = read_table(copy / "attempts.csv")[0]["attempt"]
        save(f'[chosen_attempts]\n{LESSON}.ada = "{earlier_id}"', copy / "policy.toml")
        assert run_grade(copy)["ada"]["total"] == "6.0"
    assert write_count > 10


def test_an_output_directory_with_other_files_is_refused(out, capsys):
    source = write_files(out.parent / "in", {"ada/a.ipynb": make_notebook()})
    save("mine", out / "grades.csv")
    for directory in (out, ROOT):
        assert run_command(directory, source) == 1
    assert [path.name for path in out.iterdir()] == ["grades.csv"]
    assert "did not write" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["grades.csv", "totals.csv", f"feedback/ada/{LESSON}.html"])
def test_an_edited_report_is_never_replaced(name, out, capsys):
    upload(out, {"ada/a.ipynb": make_notebook()})
    save("edited", out / name)
    assert run_command(out) == 1
    assert name in capsys.readouterr().err
    assert (out / name).read_text() == "edited"
    (out / name).unlink()
    assert run_grade(out)["ada"]["score"] == "6.0"


def test_a_second_command_is_refused_while_one_runs(out, capsys):
    upload(out, {"ada/a.ipynb": make_notebook()})
    with outputs.lock_directory(out):
        assert run_command(out) == 1
    assert str(out) in capsys.readouterr().err


def test_a_new_gradebook_has_the_schema_that_nbgrader_creates(out, tmp_path):
    upload(out, {"ada/a.ipynb": make_notebook()})
    open_gradebook(tmp_path).close()
    contents = []
    for directory in (out, tmp_path):
        connection = sqlite3.connect(directory / "gradebook.db")
        query = "SELECT trim(sql, char(10)) FROM sqlite_master WHERE name NOT LIKE '%course3d%'"
        version = connection.execute("SELECT * FROM alembic_version").fetchall()
        contents.append((set(connection.execute(query)), version))
        connection.close()
    assert contents[0] == contents[1]

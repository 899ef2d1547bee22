"""One student is one row, in every week's export."""

import contextlib
import itertools
import random
import sqlite3

import pytest
from export_fixtures import Term

from course_lib.teaching.grading.nbgrader_course import student_id

WORKSHEET_HEADER = 'Identifier,"Full name","Email address",Status\n'


@pytest.fixture
def term(tmp_path):
    return Term(tmp_path)


def make_moodle_export(*labels):
    return [f"{label}_assignsubmission_file/hw.ipynb" for label in labels]


def test_moodle_student_keeps_one_row_and_one_gradebook_id(term):
    term.add_export(make_moodle_export("Ana Núñez_9", "Li Wei_10"))
    term.add_export(make_moodle_export("Ana Núñez_10", "Wei Li_9"))
    students = term.get_students()
    assert list(students) == ["Ana Núñez_9", "Li Wei_10", "Wei Li_9"]
    assert students["Ana Núñez_9"].gradebook_ids == (student_id("Ana Núñez_9"),)
    assert len(students["Ana Núñez_9"].account_keys) == 2
    assert not any(student.warning for student in students.values())


def test_two_weeks_in_one_export_are_no_namesakes(term):
    first, second = make_moodle_export("Ada_1", "Bo_2"), make_moodle_export("Ada_3", "Bo_4")
    term.add_export([f"one/{name}" for name in first] + [f"two/{name}" for name in second])
    assert list(term.get_students()) == ["Ada_1", "Bo_2"]


def test_namesakes_are_flagged_until_the_worksheets_join_them(term):
    term.add_export(make_moodle_export("Li Wei_1"))
    term.add_export(make_moodle_export("Li Wei_5"))
    term.add_export(make_moodle_export("Li Wei_8", "Li Wei_9"))
    students = term.get_students().values()
    assert [student.is_ambiguous for student in students] == [True] * 4
    assert len({student.gradebook_ids for student in students}) == 4
    for a, b in ((1, 2), (6, 5), (9, 8)):
        rows = f"Participant {a},Li Wei,a@example.org,\nParticipant {b},Li Wei,b@example.org,\n"
        term.add_roster(WORKSHEET_HEADER + rows)
    assert {s.email: (s.account_keys, s.warning) for s in term.get_students().values()} == {
        "a@example.org": (("Moodle:Li Wei_1", "Moodle:Li Wei_9"), ""),
        "b@example.org": (("Moodle:Li Wei_5", "Moodle:Li Wei_8"), ""),
    }


def test_namesakes_in_a_single_export_are_two_clear_rows(term):
    term.add_export(make_moodle_export("Li Wei_1", "Li Wei_2"))
    assert [student.is_ambiguous for student in term.get_students().values()] == [False, False]
    with pytest.raises(ValueError, match="several students: 'Li Wei_1', 'Li Wei_2'"):
        term.open_registry().find_student("Li Wei")


def test_alias_column_joins_rows_and_deleting_the_roster_undoes_it(term):
    term.add_export(["stoneada_101_1_hw.ipynb"])
    term.add_export(["pixel/hw.ipynb"])
    term.add_roster("name,alias\nAda Stone,pixel; stoneada_101\n")
    [student] = term.get_students().values()
    assert (student.name, student.gradebook_ids) == ("stoneada_101", ("stoneada_101", "pixel"))
    next((term.output_directory / "rosters").iterdir()).unlink()
    assert list(term.get_students()) == ["pixel", "stoneada_101"]


def test_canvas_id_outlasts_a_change_of_name_and_separates_namesakes(term):
    term.add_export(["stoneada_101_1_hw.ipynb"])
    term.add_export(["kingada_101_2_hw.ipynb"])
    term.add_export(["stoneada_102_3_hw.ipynb"])
    assert [student.canvas_id for student in term.get_students().values()] == ["101", "102"]


@pytest.mark.parametrize(
    ("anonymous", "named", "expected"),
    [
        (
            ["anon_Ab3dE_7_x.ipynb", "anon_xyzwv_8_x.ipynb"],
            ["ada_1_8_x.ipynb", "bo_2_7_x.ipynb"],
            "bo_2",
        ),
        (
            make_moodle_export("Participant_7", "Participant_8"),
            make_moodle_export("Bo_7", "Ada_8"),
            "Bo_7",
        ),
    ],
)
def test_anonymous_rows_join_their_students_when_the_names_appear(term, anonymous, named, expected):
    assert "anonymous" in term.add_export(anonymous).warning
    term.add_export(named)
    assert term.get_row_names()[anonymous[0]] == expected
    assert [student.warning for student in term.get_students().values()] == ["", ""]


@pytest.mark.parametrize(
    "path",
    [
        "muellerjoerg.ipynb",
        "Jörg Müller.ipynb",
        "hw1_jorg_muller_late.ipynb",
        "Jo\u0308rg Mu\u0308ller (2).ipynb",
        "sorry_jmueller_again.ipynb",
        "7654321.ipynb",
        "mail_from_the_week_3/jmueller.ipynb",
        "jmueller/00_start_here.ipynb",
        "müllerjörg_LATE_101_9_00_start_here.ipynb",
    ],
)
def test_single_late_file_reaches_its_row(term, path):
    term.add_export(["müllerjörg_101_1_hw.ipynb", "fieldbo_102_2_hw.ipynb"])
    term.add_roster(
        'Student,ID,SIS User ID,SIS Login ID,Section\n"Müller, Jörg",101,07654321,jmueller,A\n'
    )
    assert term.add_export([path], path).name == "müllerjörg_101"


@pytest.mark.parametrize("path", ["ada/hw.ipynb", "ada.ipynb"])
def test_known_student_inside_a_wrapper_that_resembles_ilias(term, path):
    term.add_export(["ada/hw.ipynb", "bo/hw.ipynb"])
    assert term.add_export([f"sent_by_mail_3/{path}"]).name == "ada"


def test_single_file_without_a_student_needs_the_option(term):
    term.add_export(make_moodle_export("Ada Stone_1", "Bo Li_2"))
    path = "Downloads/00_start_here (1).ipynb"
    with pytest.raises(ValueError, match="--student"):
        term.add_export([path], path)
    assert term.add_export([path], path, student="stone, ada").name == "Ada Stone_1"
    [path] = make_moodle_export("Bo Li_7")
    assert term.add_export([path], path).name == "Bo Li_2"


def test_part_of_a_name_is_pointed_out_but_not_joined(term):
    term.add_export(make_moodle_export("Ada Stone_1", "Bo Li_2"))
    student = term.add_export(["ada.ipynb"], "ada.ipynb")
    assert student.name == "ada"
    assert "Ada Stone_1" in student.warning


@pytest.mark.parametrize(
    "names", [("李伟", "李薇"), ("राम", "रीमा"), ("s1001", "s1010"), ("ada", "ada_smith")]
)
def test_similar_names_are_different_students(term, names):
    term.add_export([f"{names[0]}/hw.ipynb"])
    term.add_export([f"{names[1]}.ipynb"])
    assert set(term.get_students()) == set(names)


@pytest.mark.parametrize(
    "paths",
    [
        ("ada_1_2_hw.ipynb", "bo_1_3_hw.ipynb"),
        ("Ada_Jo_Stone_1234/hw.ipynb", "Bo_Jo_Stone_5678/hw.ipynb"),
        ("Lab_li_attempt_2026-10-04-10-20-30_hw.ipynb", "bo_li.ipynb"),
    ],
)
def test_accidental_identifier_does_not_join_two_students(term, paths):
    for path in paths:
        term.add_export([path])
    assert len(term.get_students()) == 2


def test_roster_shows_absent_and_unlisted_students(term):
    term.add_export(["ada/hw.ipynb", "eve/hw.ipynb"])
    term.add_roster("name,login\nAda Stone,ada\nBo Field,bo\n")
    assert {s.name: (bool(s.account_keys), s.warning) for s in term.get_students().values()} == {
        "ada": (True, ""),
        "Bo Field": (False, ""),
        "eve": (True, "not in the roster"),
    }


@pytest.mark.parametrize("seed", range(12))
def test_rows_are_the_true_students_in_any_order(seed, tmp_path):
    rng, numbers = random.Random(seed), itertools.count(11)
    names = rng.sample([*itertools.product(["Ada", "Jörg", "Li"], ["Stone", "Núñez", "Wei"])], 5)
    people = [(*name, f"user{index}", 100 + index) for index, name in enumerate(names)]
    patterns = [
        "{given} {family}_{number}_assignsubmission_file/hw.ipynb",
        "{family}{given}_{id}_{number}_hw.ipynb",
        "Lab_{login}_attempt_2026-10-04-10-20-{number}_hw.ipynb",
        "{id}-{number} - {given} {family} - Oct 4, 2026 1159 PM/hw.ipynb",
        "{family}_{given}_{login}_{id}/hw.ipynb",
        "{login}/hw.ipynb",
        "hw_2026_10_{given}_{family}.ipynb",
    ]
    owners = {}
    events = [("add_roster", "name,login\n" + "".join(f"{g} {f},{u}\n" for g, f, u, _ in people))]
    for pattern in rng.choices(patterns, k=5):
        files = {
            pattern.format(given=g, family=f, login=login, id=i, number=next(numbers)): login
            for g, f, login, i in rng.sample(people, rng.randint(1, 4))
        }
        owners |= files
        events.append(("add_export", list(files)))
    results = []
    for index in range(3):
        term = Term(tmp_path / str(index))
        for method, argument in rng.sample(events, len(events)) + rng.sample(events, 1):
            getattr(term, method)(argument)
        students, rows = term.get_students(), term.get_row_names()
        assert {source: students[row].login for source, row in rows.items()} == owners
        assert len(students) == len(people)
        ids = [each for student in students.values() for each in student.gradebook_ids]
        assert len(ids) == len(set(ids))
        results.append([student._replace(gradebook_ids=()) for student in students.values()])
    assert results[0] == results[1] == results[2]


def write_legacy_gradebook(term, submissions, has_names=True):
    """`submissions` lists (name, lesson). grades.csv of 0.1.0 and 0.2.0 had only the last run."""
    term.output_directory.mkdir()
    with contextlib.closing(sqlite3.connect(term.output_directory / "gradebook.db")) as database:
        rows = [(student_id(name), lesson) for name, lesson in submissions]
        database.execute("CREATE TABLE submitted_assignment (student_id, assignment_id)")
        database.executemany("INSERT INTO submitted_assignment VALUES (?, ?)", rows)
        database.commit()
    names = [name for name, _ in submissions if has_names]
    (term.output_directory / "grades.csv").write_text("\n".join(["student", *names]), "utf-8")


@pytest.mark.parametrize("has_names", [True, False])
@pytest.mark.parametrize(
    ("old_name", "path"),
    [
        ("Ana Núñez", "Ana Núñez/hw.ipynb"),
        ("hw1_ada", "hw2_ada.ipynb"),
        ("Stone_Ada_astone_11", "Abgaben/Stone_Ada_astone_11/hw.ipynb"),
        ("stoneada_101", "stoneada_101_7_hw.ipynb"),
        ("stoneada_101_5_00_start_here", "stoneada_101_7_hw.ipynb"),
        ("núñezana_101_5_hw (1)", "núñezana_101_7_hw.ipynb"),
        ("Ana Núñez_11", "Ana Núñez_11_assignsubmission_file/hw.ipynb"),
        ("Ana Núñez_11", "Ana Núñez_57_assignsubmission_file/hw.ipynb"),
        ("Ana Núñez_11_assignsubmission_file_", "Ana Núñez_57_assignsubmission_file_/hw.ipynb"),
        ("Ana Núñez_11_assignsubmission_file_hw", "Ana Núñez_57_assignsubmission_file_hw.ipynb"),
    ],
)
def test_student_of_an_earlier_release_keeps_their_row(term, old_name, path, has_names):
    write_legacy_gradebook(term, [(old_name, "00"), ("other", "00")], has_names)
    student = term.add_export([path])
    assert student.gradebook_ids == (student_id(old_name),)
    assert student.name == old_name or not has_names
    assert len(term.get_students()) == 2


def test_blackboard_attempts_that_an_earlier_release_split_are_one_row(term):
    old_names = [f"Lab 0_ada_attempt_2026-10-0{day}-10-20-30_x" for day in (3, 4)]
    write_legacy_gradebook(term, [(name, "00") for name in old_names])
    student = term.add_export(["Lab 1_ada_attempt_2026-10-11-10-20-30_x.ipynb"])
    assert student.gradebook_ids == tuple(map(student_id, old_names))


@pytest.mark.parametrize("old_name", ["Bo_12", "Bo_12_assignsubmission_file_"])
def test_student_who_was_missing_in_an_earlier_release_keeps_their_row(term, old_name):
    registry = term.open_registry()
    key = registry.add_gradebook_name(old_name)
    registry.save()
    student = term.add_export(make_moodle_export("Bo_58"))
    assert student == term.open_registry().get_student(key)
    assert student.name == old_name


def test_rows_that_an_earlier_release_split_are_joined_but_namesakes_are_not(term):
    old_rows = [("Ada_1", "00"), ("Ada_7", "01"), ("Li_2", "00"), ("Li_3", "00")]
    write_legacy_gradebook(term, [*old_rows, ("team_1", "00"), ("team_2", "01")])
    term.add_export(make_moodle_export("Ada_20", "Li_21"))
    students = term.get_students()
    assert list(students) == ["Ada_1", "Li_2", "Li_21", "Li_3", "team_1", "team_2"]
    assert students["Ada_1"].gradebook_ids == ("Ada_1", "Ada_7")
    assert students["Li_21"].is_ambiguous


def test_unreadable_registry_is_refused(term):
    term.add_export(["ada/hw.ipynb"])
    (term.output_directory / "students.json").write_text("[]")
    with pytest.raises(ValueError, match=r"students\.json is not a list of students"):
        term.open_registry()

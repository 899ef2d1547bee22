"""Which student each file of an export belongs to."""

import random
import zipfile
from datetime import UTC, datetime

import pytest
from export_fixtures import NOTEBOOK, RECEIPT, load_export, make_zip, write_export

from course_lib.teaching.grading.exports import file_tree

DIRECTORIES, FILES = "one directory per student", "one file per student"
# For each layout: its name, and each file with the student that it belongs to.
LAYOUTS = {
    "directories": (
        DIRECTORIES,
        {"ada/a.ipynb": "ada", "ada/old/b.ipynb": "ada", "bo/course3d/notebooks/x.ipynb": "bo"},
    ),
    "numbered directories": (DIRECTORIES, {"1/x.ipynb": "1", "20261003/x.ipynb": "20261003"}),
    "a student's subdirectories": (
        DIRECTORIES,
        {"ada/mine/x.ipynb": "ada", "ada/yours/x.ipynb": "ada", "bo/00_start_here.ipynb": "bo"},
    ),
    "a model solution among the students": (
        DIRECTORIES,
        {"ada/hw.ipynb": "ada", "bo/hw.ipynb": "bo", "solution/hw.ipynb": "solution"},
    ),
    "directories that resemble ILIAS's": (
        DIRECTORIES,
        {f"{name}/hw.ipynb": name for name in ("Ada_Jo_Stone_1234", "Bo_Jo_Stone_5678")},
    ),
    "sections": (
        DIRECTORIES,
        {
            "Section A/ada/x.ipynb": "ada",
            "Section A/bo/x.ipynb": "bo",
            "section 2/cy/x.ipynb": "cy",
        },
    ),
    "files": (FILES, {"ada.ipynb": "ada", "ada (2).ipynb": "ada", "Bo Li.ipynb": "Bo Li"}),
    "files with a date first": (
        FILES,
        {"hw_2026_10_ada.ipynb": "ada", "hw_2026_10_bo.ipynb": "bo"},
    ),
    "files with a date inside": (
        FILES,
        {"ada_2026_10_hw.ipynb": "ada", "bo_3_10_2026_final.ipynb": "bo"},
    ),
    "files with the lesson's name": (
        FILES,
        {"00_start_here_ada.ipynb": "ada", "bo-PointNet.ipynb": "bo", "hw1_123456.ipynb": "123456"},
    ),
    "files with a shared prefix": (
        FILES,
        {f"geometry_1_2_{name}.ipynb": name for name in ("ada", "bo", "cy")},
    ),
    "numbered files": (FILES, {f"student_{n}.ipynb": f"student_{n}" for n in (1, 2, 3)}),
    "Canvas": (
        "Canvas",
        {
            "lovelaceada_101_5001_00_start_here.ipynb": "lovelaceada_101",
            "lovelaceada_101_5002_final.ipynb": "lovelaceada_101",
            "lovelaceada_102_999_homework.IPYNB": "lovelaceada_102",
            "de_la_cruzjo_LATE_103_5004_hw.ipynb.txt": "de_la_cruzjo_103",
            "libo_2026_5005_hw_2026_10_bo.ipynb": "libo_2026",
        },
    ),
    "Canvas, anonymous": (
        "Canvas",
        {
            "anon_Ab3dE_5001_hw_1_2_x.ipynb": "anon_Ab3dE",
            "anon_Ab3dE_5002_hw.ipynb": "anon_Ab3dE",
            "LATE_anon_xyzwv_5003_hw.ipynb": "anon_xyzwv",
            "anon_12345_5004_hw.ipynb": "anon_12345",
        },
    ),
    "Moodle": (
        "Moodle",
        {
            "Ana Núñez_11_assignsubmission_file_/hw.ipynb": "Ana Núñez_11",
            "Ana Núñez_11_assignsubmission_file_/hw (2).ipynb": "Ana Núñez_11",
            "Li Wei_12_assignsubmission_file/sub/hw.ipynb": "Li Wei_12",
            "Li Wei_13_assignsubmission_file_hw_1_2_x.ipynb": "Li Wei_13",
        },
    ),
    "Blackboard": (
        "Blackboard",
        {
            "Lab_0_s1001_attempt_2026-10-03-11-20-30_00_start_here.ipynb": "s1001",
            "Lab_0_s1001_attempt_2026-10-04-11-20-30_00_start_here.ipynb": "s1001",
            "Lab_0_b_field_attempt_2026-10-04-11-20-30_hw.ipynb": "b_field",
        },
    ),
    "Brightspace": (
        "Brightspace",
        {
            "101-77 - Ada Stone - Oct 3, 2026 1159 PM/hw.ipynb": "Ada Stone_101",
            "101-77 - Ada Stone - Oct 4, 2026 930 AM/hw.ipynb": "Ada Stone_101",
            "102-77 - Mary-Jo Li - 4 October 2026 1405 - my - hw.ipynb": "Mary-Jo Li_102",
            "103-77 - N012345 - Cy Ray- 4 okt. 2026 1405 - hw.ipynb": "Cy Ray_103",
        },
    ),
    "ILIAS": (
        "ILIAS",
        {
            "Abgaben/Stone_Ada_astone_11/x.ipynb": "Stone_Ada_astone_11",
            "Abgaben/Field_Bo_Jo_bfield_12/x.ipynb": "Field_Bo_Jo_bfield_12",
        },
    ),
    "ILIAS, teams": (
        "ILIAS",
        {
            "Team 5/Stone_Ada_astone_11/x.ipynb": "Stone_Ada_astone_11",
            "Team 6/Field_Bo_bfield_12/x.ipynb": "Field_Bo_bfield_12",
        },
    ),
    "nbgrader inbound": (
        "nbgrader inbound/",
        {
            "ada+ps1+2026-10-03 10:20:30.123456 UTC+Ab3-_cdEfGh1/x.ipynb": "ada",
            "ada+ps1+2026-10-04 10_20_30.123456 UTC/x.ipynb": "ada",
            "bo+ps1+2026-10-04 10:20:30.123456 UTC/x.ipynb": "bo",
        },
    ),
}
WRAPPERS = ["", "week 1/", "Deep Learning/", "Lab 0/Abgaben/", "mail/from Jo/export/"]
WRAPPERS_LIKE_STUDENTS = ["CS_101_2026_fall/", "deep_learning_ws_2026/", "2026-27 - Geometry/"]


def get_owners(export):
    return {upload.source: upload.account.label for upload in export.uploads}


def get_statuses(export):
    return {upload.account.label: upload.status for upload in export.uploads}


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize("case", LAYOUTS)
def test_layout_is_recognized_under_any_wrapper_and_beside_stray_files(case, as_zip, tmp_path):
    layout, owners = LAYOUTS[case]
    for wrapper in WRAPPERS + WRAPPERS_LIKE_STUDENTS:
        expected = {wrapper + name: student for name, student in owners.items()}
        strays = {"marks.xlsx", f"{wrapper}index.html", f"{wrapper}README.pdf"}
        hidden = ["__MACOSX/._x.ipynb", f"{wrapper}.ipynb_checkpoints/x.ipynb"]
        export = load_export(write_export(tmp_path, [*expected, *strays, *hidden], as_zip))
        assert (export.layout, get_owners(export)) == (layout, expected)
        assert set(export.ignored) == strays
        assert all(upload.path.read_text() == NOTEBOOK for upload in export.uploads)


@pytest.mark.parametrize("case", [name for name in LAYOUTS if LAYOUTS[name][0][0] != "o"])
def test_any_subset_of_a_platform_export_names_the_same_students(case, tmp_path):
    owners, rng = LAYOUTS[case][1], random.Random(0)
    for _ in range(10):
        names = rng.sample(sorted(owners), rng.randint(1, len(owners)))
        if [owners[name] for name in names] == ["b_field"]:
            continue  # needs the receipt
        wrapper = rng.choice(WRAPPERS)
        expected = {wrapper + name: owners[name] for name in names}
        assert get_owners(load_export(write_export(tmp_path, list(expected)))) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Lab 0_ada_attempt_2026-10-04-10-20-30_x.ipynb", datetime(2026, 10, 4, 10, 20, 30)),
        ("1-2 - Ada Stone - Oct 4, 2026 1159 PM/x.ipynb", datetime(2026, 10, 4, 23, 59)),
        ("1-2 - Ada Stone - Sept 4, 2026 1205 AM - x.ipynb", datetime(2026, 9, 4, 0, 5)),
        ("1-2 - 04 October, 2026 905 - Ada Stone/x.ipynb", datetime(2026, 10, 4, 9, 5)),
        ("1-2 - Ada Stone - 04-10-2026 905/x.ipynb", None),
        (
            "ada+ps1+2026-10-04 10_20_30.5 UTC/x.ipynb",
            datetime(2026, 10, 4, 10, 20, 30, 500000, UTC),
        ),
    ],
)
def test_platform_time_is_parsed(name, expected, tmp_path):
    [upload] = load_export(write_export(tmp_path, [name])).uploads
    assert upload.submitted_at == expected


def test_canvas_gives_sequence_late_flag_and_causes(tmp_path):
    files = [
        "stoneada_LATE_101_5001_hw (2).ipynb",
        "fieldbo_102_link.html",
        "raycy_LATE_103_text.html",
        "noetheremmy_104_5005_report.pdf",
        "LATE_anon_Ab3dE_link.html",
    ]
    uploads = load_export(write_export(tmp_path, files, as_zip=True)).uploads
    assert {u.account.label: (u.sequence, u.late, u.copy_number, u.problem) for u in uploads} == {
        "stoneada_101": (5001, True, 2, ""),
        "fieldbo_102": (None, False, 0, "a link was submitted, not a file"),
        "raycy_103": (None, True, 0, "a text was submitted, not a file"),
        "noetheremmy_104": (5005, False, 0, "no notebook was handed in"),
        "anon_Ab3dE": (None, True, 0, "a link was submitted, not a file"),
    }


def test_blackboard_receipt_gives_the_login_and_is_no_upload(tmp_path):
    files = {
        "Lab_0_b_field_attempt_2026-10-04-11-20-30.txt": RECEIPT.format(
            name="Bo Field", login="b_field"
        ),
        "Lab_0_b_field_attempt_2026-10-04-11-20-30_hw.ipynb": NOTEBOOK,
        "Lab_0_c_ray_attempt_2026-10-04-11-20-30.txt": RECEIPT.format(name="", login="c_ray"),
    }
    export = load_export(write_export(tmp_path, files, as_zip=True))
    assert [(u.account.label, u.account.name, u.status) for u in export.uploads] == [
        ("b_field", "Bo Field", ""),
        ("c_ray", "c_ray", "missing"),
    ]


def test_nbgrader_course_is_read_from_submitted_with_its_timestamps(tmp_path):
    files = {
        "source/ps1/x.ipynb": NOTEBOOK,
        "release/ps1/x.ipynb": NOTEBOOK,
        "submitted/ada/ps1/x.ipynb": NOTEBOOK,
        "submitted/ada/ps1/timestamp.txt": "2026-10-04 10:20:30.000000 UTC",
        "submitted/ada/ps2/y.ipynb": NOTEBOOK,
        "submitted/bo/ps1/x.ipynb": NOTEBOOK,
        "submitted/bo/ps1/timestamp.txt": "2026-10-05 10:20:30",
    }
    export = load_export(write_export(tmp_path, files, as_zip=True))
    assert export.layout == "nbgrader submitted/"
    assert [(upload.account.label, upload.submitted_at) for upload in export.uploads] == [
        ("ada", datetime(2026, 10, 4, 10, 20, 30, tzinfo=UTC)),
        ("ada", None),
        ("bo", datetime(2026, 10, 5, 10, 20, 30, tzinfo=UTC)),
    ]


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize("ada", ["ada.ipynb", "ada/x.ipynb"])
def test_student_without_a_readable_notebook_is_not_dropped(ada, as_zip, tmp_path):
    files = {ada: NOTEBOOK, "bo.7z": "7z", "cy.tar.gz": "", "di.zip": "torn", "ed/": ""}
    files |= {"flo/x.rar": "", "gus.zip": make_zip(["x/00_start_here.ipynb"]), "hal.pdf": ""}
    export = load_export(write_export(tmp_path, files, as_zip))
    unreadable = dict.fromkeys(["bo", "cy", "di", "flo"], "unrecognised")
    assert get_statuses(export) == unreadable | {
        "ada": "",
        "gus": "",
        "ed": "missing",
        "hal": "missing",
    }
    assert ".7z" in next(u.problem for u in export.uploads if u.source == "bo.7z")


def test_export_inside_an_archive_and_beside_a_late_file(tmp_path):
    moodle = {
        "Ada Stone_1_assignsubmission_file/hw.zip": make_zip(["x.ipynb"]),
        "Bo Li_2_assignsubmission_onlinetext/onlinetext.html": "",
    }
    files = {"CS 101-77.zip": make_zip(moodle), "cy.ipynb": NOTEBOOK}
    export = load_export(write_export(tmp_path, files, as_zip=True))
    assert get_statuses(export) == {"Ada Stone_1": "", "Bo Li_2": "missing", "cy": ""}
    assert export.layout == f"Moodle and {FILES}"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["ada/00_start_here.ipynb"], {"ada"}),
        (["ada/mine.ipynb"], {"ada"}),
        (["ada/00_start_here/00_start_here.ipynb"], {"ada"}),
        (["late/ada/x.ipynb"], {"ada"}),
        (["late/hw.ipynb", "new/hw.ipynb"], {"late", "new"}),
        (["ada/old/hw.ipynb", "ada/new/hw.ipynb"], {"ada"}),
        (["week 1/ada.ipynb"], {"ada"}),
        (["ada/x.ipynb", "ada/z.ipynb", "bo/"], {"ada", "bo"}),
        (["ada/hw.ipynb", "ada/mine.ipynb", "ada/data/scan_1_2_top.png"], {"ada"}),
        (["CS 101/ada/hw.ipynb", "CS 101/bo/", "slides/x.pdf"], {"ada", "bo"}),
        (["CS 101/ada.ipynb", "CS 101/bo.ipynb", "slides/x.pdf"], {"ada", "bo"}),
        (["ada/stoneada_101_5_hw.ipynb", "bo/hw.ipynb"], {"ada", "bo"}),
    ],
)
def test_one_student_is_told_from_a_wrapper(files, expected, tmp_path):
    assert set(get_statuses(load_export(write_export(tmp_path, files)))) == expected


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["00_start_here.ipynb", "ada/x.ipynb", "bo/x.ipynb"], "00_start_here.ipynb does not"),
        (["hw_1.ipynb", "hw_2.ipynb"], "hw_1.ipynb does not identify"),
        (["submissions/00_start_here.ipynb"], "does not identify"),
        (["ada/geometry/hw.ipynb"], "may be 'ada' or 'geometry'"),
        (["mon/ada/x.ipynb", "mon/bo/x.ipynb", "tue/cy/x.ipynb"], "mon may be one student"),
        (["mon/ada.ipynb", "mon/bo.ipynb", "tue/cy.ipynb", "tue/di.ipynb"], "or a group"),
        (["CS 101/ada.ipynb", "CS 101/bo.ipynb", "cy.ipynb"], "CS 101 may be one student"),
        (["ada/report.pdf", "marks.xlsx"], "no notebooks"),
    ],
)
def test_ambiguous_export_is_refused_with_the_cause(files, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        load_export(write_export(tmp_path, files))


def test_timestamp_in_a_students_own_files_is_not_trusted(tmp_path):
    own = {"ps1/x.ipynb": NOTEBOOK, "ps1/timestamp.txt": "2020-01-01 00:00:00"}
    files = {"ada/hw.zip": make_zip(own), "bo.zip": make_zip(own)}
    export = load_export(write_export(tmp_path, files))
    assert [upload.submitted_at for upload in export.uploads] == [None, None]


@pytest.mark.parametrize(
    ("name", "expected"), [("stoneada_101_5001_hw.zip", "stoneada_101"), ("ada.zip", "ada")]
)
def test_students_archive_given_alone_is_one_student(name, expected, tmp_path):
    source = write_export(tmp_path, {name: make_zip(["centre.ipynb", "extents.ipynb"])}) / name
    export = load_export(source, is_student=["ada"].__contains__)
    assert [upload.account.label for upload in export.uploads] == [expected] * 2


def test_known_students_resolve_groups(tmp_path):
    names = ["ada", "bo", "cy"]
    source = write_export(tmp_path, ["mon/ada/x.ipynb", "mon/bo/x.ipynb", "tue/cy/x.ipynb"])
    assert sorted(get_statuses(load_export(source, is_student=names.__contains__))) == names


def test_links_and_paths_outside_the_archive_are_harmless(tmp_path):
    source = write_export(tmp_path, ["ada/a.ipynb", "bo/"])
    (source / "bo/a.ipynb").symlink_to(source / "ada/a.ipynb")
    assert get_statuses(load_export(source)) == {"ada": "", "bo": "missing"}
    source = write_export(tmp_path, ["ada/a.ipynb", "bo/../../../escaped.ipynb"], as_zip=True)
    assert get_statuses(load_export(source)) == {"ada": "", "bo": ""}
    assert not list(tmp_path.rglob("escaped*"))


def test_damaged_member_costs_only_its_student(tmp_path):
    files = {"ada/x.ipynb": NOTEBOOK, "bo/x.ipynb": "AAAAAAAA"}
    source = write_export(tmp_path, files, as_zip=True)
    source.write_bytes(source.read_bytes().replace(b"AAAAAAAA", b"BBBBBBBB"))
    assert get_statuses(load_export(source)) == {"ada": "", "bo": "unrecognised"}


def test_member_names_from_macos_and_windows(tmp_path):
    source = write_export(tmp_path, ["NuXXez/x.ipynb", "bo\\x.ipynb"], as_zip=True)
    source.write_bytes(source.read_bytes().replace(b"XX", "ñ".encode()))
    assert not any(member.flag_bits for member in zipfile.ZipFile(source).infolist())
    assert set(get_statuses(load_export(source))) == {"Nuñez", "bo"}


def test_archives_past_the_limits_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(file_tree, "MAX_NESTED_ARCHIVE_BYTES", 1 << 20)
    nested = make_zip(["x.ipynb"])
    for _ in range(3):
        nested = make_zip({"x.zip": nested})
    files = {"ada.ipynb": "", "bo.zip": make_zip({"x.ipynb": " " * (1 << 20)}), "cy.zip": nested}
    source = write_export(tmp_path, files, as_zip=True)
    assert {upload.account.label: upload.problem for upload in load_export(source).uploads} == {
        "ada": "",
        "bo": "the archive unpacks to more than 1 MB",
        "cy": "archives are nested more than 3 deep",
    }
    monkeypatch.setattr(file_tree, "MAX_EXPORT_BYTES", 1 << 20)
    with pytest.raises(ValueError, match="unpacks to more than 1 MB"):
        load_export(source)

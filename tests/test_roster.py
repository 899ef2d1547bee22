"""Rosters as platforms export them and spreadsheets save them, and the totals tables."""

import csv
import io

import openpyxl
import pytest

from course_lib.teaching.grading.exports import Student, read_roster, write_totals

# Each roster, and the identifiers of Ana Núñez. Bo Field is the other student.
ROSTERS = {
    "Canvas": (
        "Student,ID,SIS User ID,SIS Login ID,Section,Lab 0 (77)\n"
        ",,,,,Manual Posting\n"
        "    Mögliche Punkte,,,,,10.00\n"
        '"Núñez, Ana",101,0042,anunez,A,\n"Field, Bo",102,,bfield,A,\n"Student, Test",9,,3f2a,A,\n',
        {"canvas:101", "id:0042", "login:anunez"},
    ),
    "Moodle worksheet": (
        'Identifier,"Full name","Email address",Status,Grade\n'
        '"Participant 11","Ana Núñez",Ana@example.org,"No submission",\n'
        '"Participant 12","Bo Field",bo@example.org,Submitted,\n',
        {"participant:ana núñez:11", "email:ana@example.org"},
    ),
    "Moodle worksheet in German": (
        'ID,"Vollständiger Name",E-Mail-Adresse\n'
        'Teilnehmer/in11,"Ana Núñez",ana@example.org\nTeilnehmer/in12,"Bo Field",bo@example.org\n',
        {"participant:ana núñez:11", "email:ana@example.org"},
    ),
    "Moodle grades": (
        '"First name","Last name","ID number",Institution,"Email address","Course total (Real)"\n'
        "Ana,Núñez,-,,ana@example.org,-\nBo,Field,-,,bo@example.org,-\n",
        {"email:ana@example.org"},
    ),
    "Blackboard": (
        '"Last Name","First Name","Username","Student ID","Last Access"\n'
        "Núñez,Ana,anunez,1.23457E+11,\nField,Bo,bfield,1.23457E+11,\n",
        {"login:anunez"},
    ),
    "Brightspace": (
        "OrgDefinedId,Username,Last Name,First Name,End-of-Line Indicator\n"
        "#0042,#anunez,Núñez,Ana,#\n#0043,#bfield,Field,Bo,#\n",
        {"id:0042", "login:anunez"},
    ),
    "own table": (
        "Student number,Name\n42.0,Ana Núñez\n43.0,Bo Field\n,Total\n",
        {"id:42"},
    ),
    "names": ("Ana Núñez\nBo Field\n", set()),
    "family names first": ("Núñez, Ana\nField, Bo\n", set()),
    "names under a header": ("Name\nNúñez, Ana\nBo Field\n", set()),
    "addresses": (
        "Ana Núñez <ana@example.org>\nBo Field <bo@example.org>\n",
        {"email:ana@example.org"},
    ),
}


def write_variants(directory, text):
    rows = list(csv.reader(io.StringIO(text)))
    tables = [rows, [rows[0], [], *rows[1:], [""] * len(rows[0])]]
    if "Núñez" not in text.partition("\n")[0]:  # has a header
        tables.append([["Class list, autumn"], [], [cell.upper() for cell in rows[0]], *rows[1:]])
    formats = [(",", "utf-8"), (",", "utf-8-sig"), (";", "cp1252"), ("\t", "utf-16")]
    for table in tables:
        for delimiter, encoding in formats:
            with (directory / "r.csv").open("w", encoding=encoding, newline="") as file:
                csv.writer(file, delimiter=delimiter).writerows(table)
            yield directory / "r.csv"
        workbook = openpyxl.Workbook()
        sheet = workbook.create_sheet()  # the first sheet stays empty
        for row in table:
            sheet.append([int(cell) if cell in ("101", "102") else cell for cell in row])
        workbook.save(directory / "r.xlsx")
        yield directory / "r.xlsx"


@pytest.mark.parametrize("case", ROSTERS)
def test_roster_is_read_however_it_was_saved(case, tmp_path):
    text, expected_identifiers = ROSTERS[case]
    for path in write_variants(tmp_path, text):
        ana, bo = read_roster(path).accounts
        assert (ana.name, bo.name) == ("Ana Núñez", "Bo Field")
        assert set(ana.identifiers) == expected_identifiers


def test_namesakes_in_a_list_of_names_are_two_students(tmp_path):
    (tmp_path / "r.txt").write_text("Li Wei\nLi Wei\n")
    labels = [account.label for account in read_roster(tmp_path / "r.txt").accounts]
    assert labels == ["Li Wei", "Li Wei (2)"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "lists no students"),
        (b"name,email\n", "lists no students"),
        (b"\xd0\xcf\x11\xe0\0\0\0", "save it as .xlsx or CSV"),
        (b"PK\5\6" + bytes(18), "not an Excel workbook"),
        (b"a,b,c\nd,e,f\n", "add a header line"),
        (b"Wer,Post\nAda,ada@example.org\n", "add a header line"),
        (b"name,login\nAda,x\nBo,x\n", "'Ada' and 'Bo' have the same login x"),
        (b"Ada\n" * 20_001, "more than 20,000 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_roster_is_refused_with_the_cause(content, cause, tmp_path):
    (tmp_path / "r.csv").write_bytes(content)
    with pytest.raises(ValueError, match=rf"r\.csv cannot be read: .*{cause}"):
        read_roster(tmp_path / "r.csv")


def read_lines(path):
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    return path.read_text(encoding="utf-8-sig").splitlines()


def test_totals_have_one_row_for_each_student_and_no_false_zero(tmp_path):
    students = [
        Student("=1+1", (), ()),
        Student("ana", (), (), "Ana Núñez", "ana@example.org", "anunez", "0042", "101"),
        Student("bo", (), (), "Bo Field", "bo@example.org"),
    ]
    scores = {("ana", "a"): 6.0, ("ana", "b"): 10 / 3, ("=1+1", "a"): None, ("bo", "b"): 0.0}
    write_totals(tmp_path, students, {"b": 4, "a": 10.0}, scores, {("=1+1", "a"): 5.5})
    assert read_lines(tmp_path / "totals.csv") == [
        "student,full_name,email,login,id_number,a,b,total,total_so_far,max_total,notes",
        '\'=1+1,,,,,,,,5.5,14,"missing: b; not final: a; no email, so not in totals-moodle.csv"',
        "ana,Ana Núñez,ana@example.org,anunez,0042,6,3.33,9.33,9.33,14,",
        "bo,Bo Field,bo@example.org,,,,0,0,0,14,missing: a",
    ]
    assert read_lines(tmp_path / "totals-canvas.csv") == [
        "Student,ID,SIS User ID,SIS Login ID,Section,a,b",
        "Points Possible,,,,,10,4",
        "'=1+1,,,,,,",
        "Ana Núñez,101,0042,anunez,,6,3.33",
        "Bo Field,,,,,,0",
    ]
    assert read_lines(tmp_path / "totals-moodle.csv") == [
        "Email address,Full name,a,b",
        "ana@example.org,Ana Núñez,6,3.33",
        "bo@example.org,Bo Field,-,0",
    ]
    sheet = openpyxl.load_workbook(tmp_path / "totals.xlsx").active
    assert (sheet["A2"].value, sheet["A2"].data_type) == ("=1+1", "s")
    assert [cell.value for cell in sheet[3][4:8]] == ["0042", 6, 3.33, 9.33]

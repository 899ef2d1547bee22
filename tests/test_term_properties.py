"""Random terms, played in random orders: no mark is lost, and the order does not matter."""

import json
import random

import pytest
from handing_in import LESSON, save
from stub_grading import (
    FIRST,
    SECOND,
    enter_marks,
    install_stubs,
    make_notebook,
    make_untouched,
    read_feedback,
    read_table,
    run_grade,
    write_files,
    write_zip,
)

STUDENTS = ("ada", "bo", "cy")
MARKS = {"Poor.": 0.5, "Fair.": 1, "Good.": 2}  # what the marker gives for each written answer
POLICY = f"""
time_zone = "UTC"
late_penalty_per_day = 10
use_file_times = true
[deadlines]
{LESSON} = 2026-10-03
"""


def generate_exports(rng, directory):
    """Return the exports, and the first upload day of each student's answered notebooks."""
    exports, first_days = [], {student: {} for student in STUDENTS}
    for day in range(4):
        files = {}
        for student in STUDENTS if day == 0 else rng.sample(STUDENTS, rng.randint(1, 3)):
            kind = rng.choices(["new", "repeated", "untouched", "torn", "none"], [6, 2, 2, 1, 1])[0]
            if kind == "repeated" and first_days[student]:
                files[f"{student}/hw.ipynb"] = make_notebook(*rng.choice([*first_days[student]]))
            elif kind in ("new", "repeated"):
                answers = (rng.randint(3, 6), *rng.choices([*MARKS], k=2))
                first_days[student].setdefault(answers, day)
                files[f"{student}/hw.ipynb"] = make_notebook(*answers)
            else:
                name = "readme.txt" if kind == "none" else "hw.ipynb"
                files[f"{student}/{name}"] = make_untouched() if kind == "untouched" else "{"
        files["zed/hw.ipynb"] = make_untouched()  # so that every export has a notebook
        write, name = rng.choice([(write_files, f"day{day}"), (write_zip, f"day{day}.zip")])
        exports.append(write(directory / name, files, day))
    return exports, first_days


def read_written_answers(out, student):
    path = out / "autograded" / student / LESSON / f"{LESSON}.ipynb"
    cells = json.loads(path.read_bytes())["cells"] if path.exists() else []
    return {
        c["id"]: c["source"] for c in cells if c["id"] in (FIRST, SECOND) and c["source"] in MARKS
    }


def mark_answers(out, student, marked):
    """Mark each answer that formgrader shows and that has no mark yet. Return whether any did."""
    answers = read_written_answers(out, student).items()
    unmarked = {name: text for name, text in answers if (student, name, text) not in marked}
    if unmarked:
        scores = {name: MARKS[text] for name, text in unmarked.items()}
        enter_marks(
            out, student, scores, {name: f"{name} {text}" for name, text in unmarked.items()}
        )
        marked.update((student, *item) for item in unmarked.items())
    return bool(unmarked)


def play_term(rng, out, exports, policy):
    save(policy, out / "policy.toml")
    marked = set()

    def run_and_check(*arguments):
        rows = run_grade(out, *arguments)
        for student in STUDENTS:
            answers = read_written_answers(out, student).items()
            known = [(name, text) for name, text in answers if (student, name, text) in marked]
            assert all(f"{name} {text}" in read_feedback(out, student) for name, text in known)
            if answers:
                assert int(rows[student, LESSON]["to_mark"]) == len(answers) - len(known)
        return rows

    commands = [[export] for export in [*exports, rng.choice(exports)]]
    rng.shuffle(commands)
    commands.insert(rng.randint(1, len(commands)), ["--regrade"])
    for arguments in commands:
        run_and_check(*arguments)
        for student in rng.sample(STUDENTS, rng.randint(0, 3)):
            mark_answers(out, student, marked)
    rows = run_and_check()
    while sum(mark_answers(out, student, marked) for student in STUDENTS):
        rows = run_and_check()
    assert run_and_check() == rows
    return rows, read_table(out / "attempts.csv"), read_table(out / "totals.csv")


@pytest.mark.parametrize(
    "seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(2, 40))]
)
def test_a_term_has_one_result_in_any_order(seed, tmp_path, monkeypatch):
    install_stubs(monkeypatch)
    rng, rule = random.Random(seed), ("latest", "best")[seed % 2]
    exports, first_days = generate_exports(rng, tmp_path)
    policy = f'attempt = "{rule}"{POLICY}'
    result = play_term(rng, tmp_path / "first", exports, policy)
    assert play_term(rng, tmp_path / "second", exports, policy) == result

    rows, attempts, _ = result
    for student, days in first_days.items():
        totals = [
            (score + MARKS[first] + MARKS[second]) * (0.9 if day == 3 else 1)
            for (score, first, second), day in days.items()
        ]
        answered = [a for a in attempts if (a["student"], a["untouched"]) == (student, "no")]
        assert len(answered) == len(totals)
        if totals:
            expected = max(totals) if rule == "best" else totals[-1]
            assert float(rows[student, LESSON]["total"]) == pytest.approx(expected)

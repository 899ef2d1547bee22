"""What the grader reads from a notebook before it runs: answers, written text, saved output."""

import json
import random

import cloudpickle
import nbformat
import pytest
from conftest import LESSONS, ROOT
from handing_in import cell, edited, insert_after, save, solved, untouched, written_ids
from nbformat.v4 import new_markdown_cell

from course_lib.exercises.catalogue import exercises_of
from course_lib.exercises.verdicts import draw_cases, judge_outcomes, run_answer
from course_lib.teaching.grading import wire
from course_lib.teaching.grading.answers import Answers
from course_lib.teaching.grading.cells import Cell, build_notebook, cells_of, read_cells, recognise
from course_lib.teaching.grading.examiner import Mark
from course_lib.teaching.grading.lesson_cells import DIGEST_KEY, compute_cell_digest
from course_lib.teaching.grading.repair import is_untouched, repair

EXERCISES = {lesson: exercises_of(lesson) for lesson in LESSONS}


def list_sources(answers, indices):
    return [answers.steps[index].statement.source for index in sorted(indices)]


def list_dependencies(sources):
    answers = Answers([Cell("code", source) for source in sources], ["f"])
    return list_sources(answers, answers.dependencies["f"])


@pytest.mark.parametrize("text", ["", "[]", '{"cells": [1]}', '{"cells": [{}]}', "[" * 10**5])
def test_what_is_no_notebook_is_refused(text, tmp_path):
    with pytest.raises(ValueError, match="not a readable notebook"):
        read_cells(save(text, tmp_path / "x.ipynb"))


@pytest.mark.parametrize("lesson", LESSONS)
def test_the_answers_alone_tell_the_lesson_and_survive_the_wire(lesson):
    cells = cells_of(solved(lesson))
    bare = [Cell("code", each.source) for each in cells if each.id.startswith("exercise-")]
    assert recognise(bare, EXERCISES) == lesson
    answers = Answers(cells, EXERCISES[lesson])
    assert answers.repairs == []
    assert "data.load" not in "".join(list_sources(answers, answers.selected))
    exec("\n".join(list_sources(answers, answers.required)), namespace := {})
    for name, exercise in EXERCISES[lesson].items():
        cases = draw_cases(exercise, 2**127)
        theirs, their_cases = cloudpickle.loads(cloudpickle.dumps((exercise, cases)))
        sent = [results for results, _ in run_answer(theirs, namespace[name], their_cases, 0)]
        received = wire.unpack(wire.pack(sent), len(cases))
        assert judge_outcomes(exercise, cases, [(results, "") for results in received]).passed


def test_an_answer_gets_the_helper_that_it_was_checked_with():
    sources = ["k = train()", "k = 1", "k += 1", "def f(): return k", "check('f')", "k = g()"]
    assert list_dependencies(sources) == ["k = 1", "k += 1", "def f():\n    return k"]


def test_neither_a_later_variable_nor_a_comprehension_hides_what_an_answer_uses():
    sources = ["k = 1", "x = [k for k in y]", "def f(): return sum([k])", "check('f')", "sum = g()"]
    assert list_dependencies(sources) == ["k = 1", "def f():\n    return sum([k])"]


def test_written_answers_are_found_beside_their_cells():
    lesson = solved()
    first, second = written_ids()
    notebook = insert_after(untouched(), first, new_markdown_cell("Below, as $a<b$. <img src=x>"))
    question = notebook.cells[notebook.cells.index(cell(notebook, second)) - 1]
    edited(notebook, **{question.id: question.source + "\nIn the question."})
    cells, names = cells_of(notebook), EXERCISES["00_start_here"]
    marks = dict.fromkeys(names, Mark("blank", "", 0))
    repaired, _ = repair(cells, lesson, Answers(cells, names), marks)
    assert cell(repaired, first).source == "Below, as $a< b$. < img src=x>"
    assert cell(repaired, second).source == "In the question."


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("A mug and a bucket differ in size.", "A mug and a bucket differ in size."),
        ("# A mug\n# and a bucket", "A mug\nand a bucket"),
        ('"""Size."""', '"""Size."""'),
        ("print('a mug and a bucket')", "    print('a mug and a bucket')"),
        ("size = 1  # a mug and a bucket", "    size = 1  # a mug and a bucket"),
        ("# <script>alert(1)</script>", "< script>alert(1)< /script>"),
    ],
)
@pytest.mark.parametrize("offset", [0, 1], ids=["above", "below"])
def test_text_in_a_code_cell_beside_a_question_reaches_the_marker(source, expected, offset):
    lesson, cells, written_id = solved(), cells_of(untouched()), written_ids()[0]
    cells.insert([c.id for c in cells].index(written_id) + offset, Cell("code", source))
    names = EXERCISES["00_start_here"]
    marks = dict.fromkeys(names, Mark("blank", "", 0))
    repaired, _ = repair(cells, lesson, Answers(cells, names), marks)
    assert cell(repaired, written_id).source == expected
    assert not is_untouched(cells, lesson)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("", True),
        ("print(batch.shape)", True),
        ("centre = batch.mean(1)", True),
        ("def centre(clouds): return clouds", False),
        ("def centre(clouds): return clouds -", False),
        ("def attempt(clouds): return clouds\ncentre = attempt", False),
        ("distance_table = torch.cdist", False),
    ],
)
def test_an_answer_in_a_new_cell_is_an_attempt(source, expected):
    notebook = insert_after(untouched(), "check-centre", source)
    assert is_untouched(cells_of(notebook), solved()) == expected


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_released_notebook_is_untouched_and_runs_only_definitions(lesson):
    cells = read_cells(ROOT / "notebooks" / f"{lesson}.ipynb")
    assert is_untouched(cells, solved(lesson))
    answers = Answers(cells, EXERCISES[lesson])
    assert all(answers.steps[index].statement.is_definition for index in answers.selected)


def test_cells_of_an_earlier_release_are_recognised_without_a_stored_digest():
    cells = read_cells(ROOT / "tests/stored/graded-0.2.0/answered.json")
    changed_ids = [c.id for c in cells if c.kind == "code" and not c.is_unchanged]
    assert changed_ids == [f"exercise-{name}" for name in EXERCISES["00_start_here"]]


def test_a_cell_of_any_release_is_unchanged_while_it_matches_its_stored_digest():
    metadata = {DIGEST_KEY: compute_cell_digest("train(epochs=7)")}
    sources = ("train(epochs=7)", "train(epochs=7) \r\n", "train(epochs=8)")
    notebook = {
        "cells": [{"cell_type": "code", "source": s, "metadata": metadata} for s in sources]
    }
    assert [c.is_unchanged for c in cells_of(notebook)] == [True, True, False]


def test_an_unchanged_cell_supplies_only_what_is_used():
    given = "import os\nK = 3\nTABLE = build(K)\nmodel = train(TABLE)\nshow(model)\nL = 4"
    cells = [
        Cell("code", given, is_unchanged=True),
        Cell("code", "def f(): return TABLE\nL, model"),
    ]
    answers = Answers(cells, ["f"])
    expected = ["K = 3", "TABLE = build(K)", "L = 4", "def f():\n    return TABLE", "(L, model)"]
    assert list_sources(answers, answers.selected) == expected


@pytest.mark.parametrize("source", ["x = 1\n" * 5001, "!ls\n" * 2000], ids=["statements", "magics"])
def test_a_notebook_past_a_limit_is_refused(source):
    with pytest.raises(ValueError, match=r"5,000 statements|too many lines"):
        Answers([Cell("code", source)], ["f"])


@pytest.mark.parametrize("seed", range(5))
def test_a_stored_notebook_is_valid_and_keeps_what_grading_reads(seed):
    rng = random.Random(seed)
    cells = [
        Cell(
            kind := rng.choice(["code", "markdown", "raw"]),
            rng.choice(["", "x = 1", "Núñez\n"]),
            rng.choice(["", "a", "not valid", "handed-in-3", "handed-in-7"]),
            rng.choice(["", "exercise-centre"]),
            is_unchanged=rng.random() < 0.5,
            passed_checks=("centre", "extents")[: rng.randrange(3) * (kind == "code")],
        )
        for _ in range(30)
    ]
    notebook = build_notebook(cells)
    assert len({each.id for each in notebook.cells}) == len(cells)
    nbformat.validate(notebook)
    restored = cells_of(json.loads(json.dumps(notebook)))
    assert [c._replace(id="") for c in restored] == [c._replace(id="") for c in cells]

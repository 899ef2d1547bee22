"""Whatever form of result a check accepts, `use` returns the reference's, and the lesson runs."""

import ast
import re

import pytest
import torch
from conftest import LESSONS, ROOT
from kernel_session import start_session
from result_forms import FORMS
from test_checks import defined_in, each_exercise

from course_lib.exercises.catalogue import exercises_of
from course_lib.exercises.conversion import get_signature, may_require_gradient
from course_lib.exercises.exercise import copy_argument
from course_lib.exercises.gradients import has_usable_gradient
from course_lib.exercises.verdicts import draw_cases
from course_lib.notebook import clear_cache
from course_lib.teaching.masters import solved_notebook, without_outcomes


@each_exercise
def test_every_form_is_converted_to_that_of_the_reference(lesson, name):
    exercise = exercises_of(lesson)[name]
    output_count = len(exercise.outputs)
    for case in draw_cases(exercise, 0)[:3:2]:
        arguments = list(case.values())
        result = exercise.reference(*map(copy_argument, arguments))
        for form, wrap in FORMS.items():
            actual = get_signature(exercise).convert_result(
                wrap(lambda result=result: result, output_count)(), arguments
            )
            pairs = [(actual, result)] if output_count == 1 else zip(actual, result, strict=True)
            for value, expected in pairs:
                assert type(value) is type(expected), form
                torch.testing.assert_close(value, expected, equal_nan=True)  # and in dtype
                if not any(map(may_require_gradient, arguments)):
                    assert not getattr(value, "requires_grad", False)


@pytest.mark.parametrize(
    ("lesson", "name"),
    [
        (lesson, e.name)
        for lesson in LESSONS
        for e in exercises_of(lesson).values()
        if e.differentiable
    ],
)
def test_the_lessons_own_answers_have_every_gradient(lesson, name):
    exercise, answer = exercises_of(lesson)[name], defined_in(lesson, student=False)[name]
    for index in range(len(get_signature(exercise).argument_names)):
        assert has_usable_gradient(exercise, answer, index), index


# `_called` collects the exercises that are called with arguments on the device under test.
SET_UP = """
import sys; sys.path.append({tests!r})
from course_lib.exercises import implementation as _implementation

def _record_calls(device):
    from course_lib.exercises.conversion import find_device
    called, call = set(), _implementation.Implementation.__call__

    def record(self, *arguments, **options):
        if find_device(arguments).type == device:
            called.add(self.__name__)
        return call(self, *arguments, **options)

    _implementation.Implementation.__call__ = record
    return called

def _set_form(form, originals={{}}):
    from course_lib.exercises.answers import get_session
    from result_forms import rewrite_answer
    changed_names = []
    for name, answer in get_session({lesson!r}, globals()).answers.items():
        original = originals.setdefault(name, globals()[name])
        globals()[name] = rewrite_answer(form, answer.exercise, original)
        if globals()[name] is not original and (form == "blank" or answer.update().passed):
            changed_names.append(name)
        else:
            globals()[name] = original
    print(changed_names)

# One right answer loops over pixels, and may reach the timeout on a busy machine.
_implementation.CALL_TIMEOUT_SECONDS = 900
_called = _record_calls({device!r})
if {device!r} == "cuda":
    _emulation = __import__("cuda_emulator").emulate_cuda()
    _emulation.__enter__()
"""
FORMS_BY_DEVICE = {
    "cpu": [*FORMS, "contiguous CPU arguments only", "written differently"],
    "cuda": ["contiguous CPU arguments only", "written differently", "blank"],
}
# This answer calls `h` on one cloud at a time, and the library's encoder takes only batches.
KNOWN_FALLBACKS = {("written differently", "pointnet")}


@pytest.mark.parametrize(
    ("lesson", "device"),
    [
        pytest.param(*pair, marks=[] if pair == (LESSONS[0], "cpu") else [pytest.mark.full])
        for lesson in LESSONS
        for pair in ((lesson, "cpu"), (lesson, "cuda"))
    ],
)
def test_each_accepted_form_runs_the_cells_that_use_it(lesson, device, tmp_path):
    clear_cache()
    notebook = without_outcomes(solved_notebook(ROOT / "solutions" / f"{lesson}.py"))
    sources = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    sources[0] += f'\nSCALE, DEVICE = "smoke", "{device}"'
    with start_session(tmp_path) as session:
        session.run(SET_UP.format(tests=str(ROOT / "tests"), lesson=lesson, device=device))

        def run_cell(source):
            text = session.run(source).text
            called = session.run("print(list(_called)); _called.clear()").text
            return text, set(ast.literal_eval(called))

        calls_by_cell = [(source, run_cell(source)[1]) for source in sources]
        used_names = set().union(*(names for _, names in calls_by_cell))
        if device == "cpu":  # only the other answers of its lesson call `nearest_distances`
            assert used_names == set(exercises_of(lesson)) - {"nearest_distances"}
        for form in FORMS_BY_DEVICE[device]:
            changed_names = set(ast.literal_eval(session.run(f"_set_form({form!r})").text))
            assert form != "written differently" or changed_names == set(exercises_of(lesson))
            called_names = set()
            for source, names in calls_by_cell:
                if names & changed_names:
                    text, names = run_cell(source)
                    called_names |= names
                    fallbacks = {(form, n) for n in re.findall(r"Using the library's (\w+)", text)}
                    assert form == "blank" or fallbacks <= KNOWN_FALLBACKS, f"{form}: {text}"
            assert called_names >= changed_names & used_names, form

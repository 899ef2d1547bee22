"""In a real kernel, a verdict follows the code as a student edits it, one cell at a time."""

import pytest
from kernel_session import start_session

SET_UP = """
import torch
from course_lib.exercises import begin, check, hint, progress, use
from course_lib.notebook.hashing import hash_objects
begin("00_start_here")
cloud = torch.tensor([[[0.0, 0, 0], [4, 0, 0]]])
"""
CONSTANTS = "AXES = [1]"
HELPER = "def compute_mean(clouds):\n    return clouds.mean(AXES[0], keepdim=True)"
ANSWER = "def centre(clouds):\n    return clouds - compute_mean(clouds)"
SCALING = "def fit_unit_sphere(c):\n    return centre(c) / c.norm(dim=2).amax(1)[:, None, None]"
BOUND_CALL = "print(bound(cloud)[0, :, 0].tolist())"
LIBRARY_MESSAGE = "Using the library's centre"


@pytest.fixture
def session(shared_session):
    shared_session.run("globals().pop('fit_unit_sphere', None);")
    for source in (SET_UP, CONSTANTS, HELPER, ANSWER, "bound = use('centre')"):
        result = shared_session.run(source)
    assert result.text == "Using your centre.\n"
    return shared_session


@pytest.mark.parametrize(
    ("edit", "repair"),
    [
        (HELPER.replace("mean(AXES", "sum(AXES"), HELPER),
        ("AXES = [2]", CONSTANTS),
        ("AXES[0] = 2", "AXES[0] = 1"),
        ("del compute_mean", HELPER),
        (ANSWER.replace("):", ")"), ANSWER),
        (ANSWER.replace("def ", "df "), ANSWER),
        (ANSWER.replace("    return", "return"), ANSWER),
        (ANSWER.replace("    return", "    pass\nreturn"), ANSWER),
        (f"\nimport missing_package\n{ANSWER}", ANSWER),
        (f"@missing_decorator\n{ANSWER}", ANSWER),
        (f"{HELPER} +", HELPER),
        ("AXES = [1 // 0]", CONSTANTS),
    ],
)
def test_one_cell_breaks_an_answer_and_one_repairs_it(session, edit, repair):
    initial_hash = session.run("print(hash_objects(bound))").text
    session.execute(edit)
    text = session.run(BOUND_CALL).text
    assert LIBRARY_MESSAGE in text and "[-2.0, 2.0]" in text
    assert LIBRARY_MESSAGE in session.run("use('centre');").text
    assert "0 of 6 points" in session.run("progress()").text
    assert "passed" not in session.run("check('centre')").text
    assert initial_hash not in session.run("print(hash_objects(bound))").text
    session.run(repair)
    assert session.run(BOUND_CALL).text == "[-2.0, 2.0]\n"
    assert "1 of 6 points" in session.run("progress()").text
    assert session.run("print(hash_objects(bound))").text == initial_hash


@pytest.mark.parametrize(
    "source",
    [f"{CONSTANTS}\n{ANSWER}\ncentre()", "centre = 1 / 0", "if centre(cloud):\n    (", "centre(("],
)
def test_a_failed_cell_that_skips_no_definition_costs_nothing(session, source):
    assert session.execute(source).status == "error"
    assert "1 of 6 points" in session.run("progress()").text


def test_a_syntax_error_is_named(session):
    session.execute(f"{HELPER} +")
    text = session.run("check('centre')").text
    assert "The cell that defines `compute_mean` stopped with SyntaxError" in text


def test_an_edit_within_one_cell_is_noticed(session):
    text = session.run(f"{BOUND_CALL}\nAXES = [2]\n{BOUND_CALL}").text
    assert text.count("[-2.0, 2.0]") == 2 and LIBRARY_MESSAGE in text


def test_a_name_bound_to_the_reference_gets_the_repaired_answer(session):
    session.run("AXES = [2]\nbound = use('centre')")
    session.run(CONSTANTS)
    assert "Using your centre" in session.run(BOUND_CALL).text


def test_a_broken_earlier_answer_is_replaced_and_loses_only_its_own_point(session):
    session.run(f"{SCALING}\nscale = use('fit_unit_sphere')")
    session.run("AXES = [2]")
    text = session.run("print(scale(cloud - 2 * torch.eye(3)[0])[0, :, 0].tolist())").text
    assert text == "Using your fit_unit_sphere, with the library's centre.\n[-1.0, 1.0]\n"
    assert "1 of 6 points" in session.run("progress()").text


def test_repeating_the_set_up_changes_no_output(session):
    sources = ("hint('centre')", "progress()", BOUND_CALL)
    expected = [session.run(source).text for source in sources]
    session.run(SET_UP)
    assert [session.run(source).text for source in sources] == expected


def test_an_answer_may_be_rebound_to_what_use_returns(session):
    session.run("centre = use('centre')")
    assert "1 of 6 points" in session.run("centre(cloud); progress()").text


def test_a_function_that_calls_use_depends_on_that_answer_alone(session):
    source = "print(hash_objects(lambda: use('centre')(cloud)))"
    initial_hash = session.run(source).text
    session.run(SCALING)
    assert session.run(source).text == initial_hash
    session.run(HELPER.replace("keepdim=True", "True"))
    assert session.run(source).text != initial_hash


def test_a_restart_keeps_the_hash_and_reports_unrun_cells(session, tmp_path):
    source = "print(hash_objects(bound, lambda: use('centre')))"
    stored = session.run("import pickle; print(pickle.dumps(bound))").text
    with start_session(tmp_path) as restarted:
        text = restarted.run(f"{SET_UP}\nprogress()").text
        assert text.count("not run in this kernel") == 6 and "not answered" not in text
        restarted.run(f"{CONSTANTS}\n{HELPER}\n{ANSWER}\nimport pickle")
        restarted.run(f"bound = pickle.loads({stored})")
        assert restarted.run(source).text == session.run(source).text

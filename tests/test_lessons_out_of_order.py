"""Every lesson and starter as students use it: cells repeated in any order, and interrupted."""

import random

import pytest
from conftest import LESSONS, ROOT
from kernel_session import start_session

from course_lib.notebook.interrupts import INTERRUPTED_MESSAGE, LATE_INTERRUPT_MESSAGE
from course_lib.teaching.masters import solved_notebook, without_outcomes

STARTERS = sorted(f"hackathon/{path.stem}" for path in ROOT.glob("solutions/hackathon/*.py"))

# Each explorer is recorded, so that it can be moved long after its cell has run.
RECORD_EXPLORERS = """
def _record_explorers():
    from course_lib import viz
    explore, explorers = viz.explore, {}

    def record(function, **controls):
        controls = {name: v.tolist() if hasattr(v, "shape") else list(v) for name, v in controls.items()}
        explorers.setdefault((function.__name__, *controls), (function, controls))
        explore(function, **controls)

    def move_all():
        for function, controls in explorers.values():
            assert all(len(values) > 1 for values in controls.values()), f"one value: {controls}"
            for end in (0, -1):
                viz.show(function(**{name: values[end] for name, values in controls.items()}))

    viz.explore = record
    return move_all

_move_explorers = _record_explorers()
"""  # noqa: E501


def mark_slow_except(*quick_names):
    return [
        pytest.param(name, marks=[] if name in quick_names else [pytest.mark.full])
        for name in (*LESSONS, *STARTERS)
    ]


def list_sources(name):
    """Return the code cells that a student has, with the model answers, at smoke scale."""
    notebook = solved_notebook(ROOT / "solutions" / f"{name}.py", checked=name in LESSONS)
    return [
        cell.source + '\nSCALE = "smoke"' * ("parameters" in cell.metadata.get("tags", []))
        for cell in without_outcomes(notebook).cells
        if cell.cell_type == "code"
    ]


@pytest.fixture(autouse=True)
def empty_result_cache():
    from course_lib.notebook import clear_cache

    clear_cache()


@pytest.mark.parametrize("name", mark_slow_except(*LESSONS))
def test_repeating_any_cell_changes_no_result_and_a_restart_trains_nothing(name, tmp_path):
    sources = list_sources(name)
    with start_session(tmp_path) as session:
        session.run(RECORD_EXPLORERS)
        first_results = [session.run(source) for source in sources]
        explorers = session.run("_move_explorers()")
        assert explorers.figures or name in STARTERS
        assert not any("nan%" in result.text for result in first_results)
        # Backwards, each cell meets the state that all later ones left. Then it is any order.
        indices = list(reversed(range(len(sources))))
        changes = {}
        for index in indices + random.Random(0).sample(indices, len(indices)):
            expected, actual = first_results[index], session.run(sources[index])
            if actual.stable_output != expected.stable_output:
                changes[sources[index]] = f"{expected}\n{actual}"
        assert not changes, "\n\n".join(f"{source}\n--> {c}" for source, c in changes.items())
        assert session.run("_move_explorers()").stable_output == explorers.stable_output
    with start_session(tmp_path) as restarted:
        for source in sources:
            restarted.run(source)
            assert restarted.count_optimizer_steps() == 0, source


@pytest.mark.parametrize("name", mark_slow_except("04_pointnet", "hackathon/classification"))
def test_the_notebook_continues_after_each_training_is_interrupted(name, tmp_path):
    sources = list_sources(name)
    with start_session(tmp_path) as session:
        interrupted = []
        for source in sources:
            result = session.execute(source, interrupt_at_step=1)
            assert not result.errors, "\n".join([source, *result.errors])
            if result.status == "error":
                assert INTERRUPTED_MESSAGE in result.text or LATE_INTERRUPT_MESSAGE in result.text
                interrupted.append(source)
        assert interrupted or not any(".fit(" in s or "training.train(" in s for s in sources)
        for source in interrupted:
            assert INTERRUPTED_MESSAGE not in session.run(source).text

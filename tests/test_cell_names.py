"""`course3d build` gives each global name one defining cell."""

import pytest
from conftest import ROOT
from nbformat import v4

from course_lib.teaching.build import build
from course_lib.teaching.cell_names import find_name_conflicts

FIRST_CELL = "import numpy as np\nresults = {}\nfor _ in range(2): pass"


def list_conflicting_names(source):
    notebook = v4.new_notebook(cells=[v4.new_code_cell(FIRST_CELL), v4.new_code_cell(source)])
    return [conflict.split()[0] for conflict in find_name_conflicts(notebook)]


@pytest.mark.parametrize(
    "source",
    [
        "results = {}",
        "for a, results in []: pass",
        "with open('f') as results: pass",
        "if (results := 1): pass",
        "def results(): pass",
        "import math as results",
        "del results",
        "results |= {'a': 1}",
        "results['a'] = 1",
        "results['a'].rows[0] += 1",
        "results.update(a=1)",
        "results['a'].mul_(2)",
        "results.sort()",
        "def fill():\n    results['a'] = 1",
        "def reset():\n    global results\n    results = {}",
    ],
)
def test_a_second_cell_that_assigns_or_modifies_a_name_conflicts(source):
    assert list_conflicting_names(source) == ["results"]


@pytest.mark.parametrize(
    "source",
    [
        "other = results | {'a': 1}; other['b'] = 2; other = 3",
        "total = sum(results for results in range(3))",
        "def fill(results):\n    results['a'] = 1",
        "def build():\n    results = []\n    results.append(1)",
        "ordered = results.sort().values",
        "joined = np.append([1], 2)",
        "for _ in range(3): print(results.get('a'))",
    ],
)
def test_reading_a_name_or_shadowing_it_locally_does_not_conflict(source):
    assert list_conflicting_names(source) == []


@pytest.mark.parametrize("name", ["00_start_here.py", "hackathon/depth.py"])
def test_build_names_the_conflict_and_writes_nothing(name, tmp_path):
    (tmp_path / "solutions/hackathon").mkdir(parents=True)
    for master in {"00_start_here.py", name}:
        text = (ROOT / "solutions" / master).read_text(encoding="utf-8")
        text += "\n# %%\nSCALE = 'paper'\n" * (master == name)
        (tmp_path / "solutions" / master).write_text(text, encoding="utf-8")
    with pytest.raises(ValueError, match=r"(?s)one defining cell.*SCALE in the cell .* and the"):
        build(tmp_path)
    assert not (tmp_path / "notebooks").exists()

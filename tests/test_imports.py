"""The library's parts import one way, and none loads what it does not yet need."""

import ast
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.util import resolve_name

import pytest
from conftest import ROOT

NETWORKS, SHAPES = {"ops", "layers", "models"}, {"ops", "geometry", "data"}
MAY_IMPORT = {
    "ops": set(),
    "layers": {"ops"},
    "models": {"ops", "layers"},
    "geometry": {"ops"},
    "data": {"ops", "geometry"},
    "notebook": set(),
    "training": NETWORKS | SHAPES | {"notebook"},
    "viz": set(),
    "exercises": NETWORKS | SHAPES | {"notebook", "training", "viz"},
}


def parts_imported_by(path):
    package = ".".join(path.relative_to(ROOT).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{name.name}" for name in node.names]
        else:
            names = [name.name for name in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("course_lib."))


@pytest.fixture(scope="module")
def imports():
    """For each package and module directly in `course_lib`, the others that it imports."""
    found = defaultdict(set)
    for path in (ROOT / "course_lib").rglob("*.py"):
        part = path.relative_to(ROOT).parts[1].removesuffix(".py")
        found[part] |= set(parts_imported_by(path)) - {part, "__version__"}
    return dict(found)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_the_library_imports_only_what_lies_below(part, imports):
    """So nothing in it imports `teaching`, `hackathon`, or whatever else is built on top."""
    helpers = {path.stem for path in (ROOT / "course_lib").glob("*.py")}
    for _ in helpers.copy():  # modules such as `files`, which lead to no package
        helpers = {name for name in helpers if imports[name] <= helpers}
    assert imports[part] <= MAY_IMPORT[part] | helpers


def test_what_is_built_on_top_has_no_cycle_and_ends_in_the_command(imports):
    TopologicalSorter(imports).prepare()
    assert [part for part in imports if "commands" in imports[part]] == ["cli"]
    assert imports["cli"] == {"commands"}


OPTIONAL = "open3d plotly nbgrader IPython trimesh pandas skimage h5py laspy nibabel pooch"
SLOW = "torch._dynamo scipy.linalg scipy.ndimage scipy.sparse scipy.spatial scipy.special"


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from course_lib import cli; cli._parser()", "numpy"),
        ("import course_lib.viewing", f"torch numba {SLOW}"),
        (
            "from course_lib import data, exercises, training, viz; "
            "data.load, data.make_shape('mug')",
            f"{OPTIONAL} {SLOW}",
        ),
    ],
    ids=["the command's help", "viewing a file", "the library"],
)
def test_nothing_waits_for_a_package_that_it_does_not_use(code, unwanted):
    code = f"import sys; {code}; print(*sys.modules.keys() & {unwanted.split()})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""

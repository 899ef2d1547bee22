"""`course3d build`: writing `notebooks/` from `solutions/`."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from ..files import write_text
from ..outputs import lock_directory
from .cell_names import require_one_defining_cell
from .masters import digest, find_masters, solved_notebook, student_notebook


def build(
    course: Path, solutions: Path | None = None, lessons: Sequence[str] = (), force: bool = False
) -> list[Path]:
    """Write the student notebooks, and the solved ones into `solutions`; return the paths.

    Students work in `notebooks/`, so unless `force` is set nothing is written if a notebook that
    would be replaced has been edited.
    """
    masters = {master.stem: master for master in find_masters(course)}
    if unknown := set(lessons) - masters.keys() - _starter_masters(course).keys():
        raise ValueError(f"There is no lesson called {', '.join(sorted(unknown))}.")
    if solutions and solutions.resolve().is_relative_to((course / "notebooks").resolve()):
        raise ValueError("The solved notebooks cannot go into notebooks/, which students get.")
    planned: dict[Path, NotebookNode] = {}
    for master in masters.values():
        if master.stem in lessons or not lessons:
            solved = solved_notebook(master)
            require_one_defining_cell(solved, master)
            planned[course / "notebooks" / f"{master.stem}.ipynb"] = student_notebook(solved)
            if solutions:
                solved.metadata.course3d.digest = digest(solved)
                planned[solutions / f"{master.stem}.ipynb"] = solved
    for name, notebook in starters(course, lessons).items():
        require_one_defining_cell(notebook, course / "solutions" / f"{name}.py")
        planned[course / "notebooks" / f"{name}.ipynb"] = notebook
    with (
        lock_directory(course / "notebooks"),
        lock_directory(solutions) if solutions else nullcontext(),
    ):
        if not force and (edited := [str(path) for path in planned if _holds_work(path)]):
            raise ValueError(
                f"Edited since they were built: {', '.join(edited)}. "
                "Move them elsewhere to keep that work, or pass --force to discard it."
            )
        for path, notebook in planned.items():
            write_text(path, nbformat.writes(notebook) + "\n")
    return list(planned)


def starters(course: Path, names: Sequence[str] = ()) -> dict[str, NotebookNode]:
    """The hackathon's starters as teams get them, by names such as "hackathon/flow".

    Those among `names`, or all of them if it is empty.
    """
    return {
        name: student_notebook(solved_notebook(master, checked=False))
        for name, master in _starter_masters(course).items()
        if name in names or not names
    }


def _starter_masters(course: Path) -> dict[str, Path]:
    return {f"hackathon/{m.stem}": m for m in sorted(course.glob("solutions/hackathon/*.py"))}


def _holds_work(path: Path) -> bool:
    if not path.exists():
        return False
    try:
        notebook = nbformat.read(path, 4)
    except (ValueError, nbformat.ValidationError):
        return True
    return notebook.metadata.get("course3d", {}).get("digest") != digest(notebook)

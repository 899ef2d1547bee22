"""`course3d release`: a student edition, as a folder and a zip."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from string import Template

import nbformat
import yaml
from nbformat import NotebookNode

from .build import starters
from .colab import Home, clone_address, stamped
from .edition_manual import build_manual
from .edition_output import EditionOutput
from .lesson_choice import choose
from .masters import find_masters, solved_notebook, student_notebook
from .repositories import is_own_repository

_COPIED = ("LICENSE", "jupyter_lab_config.py")


def release(
    course: Path,
    out: Path,
    lessons: Sequence[str] = (),
    git: str | None = None,
    branch: str | None = None,
) -> list[str]:
    """Write the edition into `out` and into a zip beside it; return what its publisher should know.

    `git` is the repository in which `out` will be published. Everything is generated from the
    masters, so work in `notebooks/` is never released. An answered notebook in `out` is refused.
    """
    if branch and git is None:
        raise ValueError("--branch needs --git.")
    home = None if git is None else Home(clone_address(git), branch)
    if home and is_own_repository(course, home.address):
        raise ValueError(
            f"--git {git} is the course's own repository, or one of its remotes. Whoever can clone "
            "any branch of it can read solutions/. Publish the edition in a separate repository."
        )
    output = EditionOutput(out)

    notebooks = _student_notebooks(course, lessons)
    wheel, library = _wheel(course)
    files = {
        "README.md": _readme(notebooks, wheel, home).encode(),
        "environment.yml": _make_environment_file(course, wheel).encode(),
        wheel: library,
        **{name: (course / name).read_bytes() for name in _COPIED},
        **build_manual(course, notebooks),
    }
    for path, notebook in notebooks.items():
        files[path] = f"{nbformat.writes(stamped(notebook, path, wheel, home))}\n".encode()

    notes = output.write_files(files, read_only_notebooks=home is not None)
    notes.append(
        f"Wrote the edition to {output.root}, and a fresh copy of it to {output.zip_path}."
    )
    return notes + (_list_publishing_steps(home) if home else [])


def _student_notebooks(course: Path, lessons: Sequence[str]) -> dict[str, NotebookNode]:
    """By their paths in the edition."""
    masters, tracks = {m.stem: m for m in find_masters(course)}, starters(course)
    return {
        f"notebooks/{name}.ipynb": tracks.get(name)
        or student_notebook(solved_notebook(masters[name]))
        for name in choose([*masters, *tracks], lessons)
    }


def _wheel(course: Path) -> tuple[str, bytes]:
    """Built offline, from a copy: setuptools would pack the README and whatever lies in build/."""
    with tempfile.TemporaryDirectory() as scratch:
        skip = shutil.ignore_patterns("__pycache__", ".*")
        shutil.copytree(course / "course_lib", Path(scratch, "course_lib"), ignore=skip)
        for name in ("pyproject.toml", "LICENSE"):
            shutil.copy(course / name, scratch)
        Path(scratch, "README.md").write_text("The library of a course on 3D deep learning.\n")
        done = subprocess.run(
            [sys.executable, "-c", "from setuptools import build_meta as b; b.build_wheel('dist')"],
            cwd=scratch,
            env=os.environ | {"SOURCE_DATE_EPOCH": "315532800"},  # the same code, the same bytes
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise ValueError(f"The library's wheel could not be built:\n{done.stderr[-1500:]}")
        (wheel,) = Path(scratch, "dist").glob("*.whl")
        return wheel.name, wheel.read_bytes()


def _make_environment_file(course: Path, wheel: str) -> str:
    """Return the course's environment.yml, with the wheel in place of the editable install."""
    environment = yaml.safe_load((course / "environment.yml").read_bytes())
    entries = environment["dependencies"]
    conda_packages = [entry for entry in entries if isinstance(entry, str)]
    pip_lines = [line for entry in entries if isinstance(entry, dict) for line in entry["pip"]]
    pip_lines = [line for line in pip_lines if not line.startswith(("--editable", "-e "))]
    environment["dependencies"] = [*conda_packages, {"pip": [*pip_lines, f"./{wheel}[lab]"]}]
    return yaml.safe_dump(environment, sort_keys=False)


def _readme(notebooks: Mapping[str, NotebookNode], wheel: str, home: Home | None) -> str:
    lines = [
        f"- [{notebook.cells[0].source.splitlines()[0].lstrip('# ')}]({path}) "
        + (home.badge(path) if home else "")
        for path, notebook in notebooks.items()
    ]
    opening = "Click a badge above" if home and home.badge("") else "Upload a notebook to Colab"
    template = (resources.files(__package__) / "templates/edition.md").read_text(encoding="utf-8")
    return Template(template).substitute(
        notebooks="\n".join(line.rstrip() for line in lines),
        wheel=wheel,
        opening=opening,
        upload="" if home else f" When it asks for a file, choose `{wheel}`.",
    )


def _list_publishing_steps(home: Home) -> list[str]:
    branch = home.branch or "main"
    steps = [f"Push that directory to the branch {branch} of {home.address}, and make it public."]
    if not home.badge(""):
        steps.append("There are no badges: Colab opens notebooks only from GitHub.")
    return steps

"""Helpers for tests that install the kit outside the checkout."""

import json
import os
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import nbformat
import papermill
from conftest import ROOT

from course_lib.teaching.masters import solved_notebook, student_notebook


def output_of(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def publish(folder):
    """Make the folder a git repository, and return its address."""
    git = ("git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.org")
    output_of(*git, "init", "--initial-branch=main")
    output_of(*git, "add", ".")
    output_of(*git, "commit", "--no-gpg-sign", "--message=Publish")
    return folder.as_uri()


class Environment:
    """A virtual environment that borrows the packages of `base`, but no editable install."""

    def __init__(self, base, root):
        self.root, self.python, self.home = root, root / "env/bin/python", root / "home"
        self.home.mkdir(parents=True)
        output_of(base, "-m", "venv", "--without-pip", root / "env")
        where = ("-c", "import sysconfig; print(sysconfig.get_path('purelib'))")
        self.packages = Path(output_of(self.python, *where))
        (self.packages / "base.pth").write_text(output_of(base, *where))
        launch = [str(self.python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        (root / "kernels/own").mkdir(parents=True)
        spec = {"argv": launch, "display_name": "own", "language": "python"}
        (root / "kernels/own/kernel.json").write_text(json.dumps(spec))

    def run(self, *arguments):
        return output_of(self.python, *arguments, cwd=self.home)

    def versions(self):
        return set(self.run("-m", "pip", "list", "--format=freeze").split())

    def execute(self, notebook, **parameters):
        """Run a notebook that must neither fail nor warn; return its outputs."""
        nbformat.write(notebook, source := self.root / "in.ipynb")
        with mock.patch.dict(os.environ, JUPYTER_PATH=str(self.root)):
            result = papermill.execute_notebook(
                source, None, parameters, kernel_name="own", progress_bar=False, cwd=self.home
            )
        outputs = [output for cell in result.cells for output in cell.get("outputs", [])]
        assert [o for o in outputs if o.output_type == "error" or o.get("name") == "stderr"] == []
        return outputs


def copy_of_course(folder, *parts):
    """The files at the top of the checkout, and those `parts` that match glob patterns."""
    for pattern in ("*.*", "LICENSE", *parts):
        for path in ROOT.glob(pattern):
            # In a worktree .git is a file, and its copy would point git at the real repository.
            if path.is_file() and {"__pycache__", ".git"}.isdisjoint(path.relative_to(ROOT).parts):
                (copy := folder / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(path, copy)
    return folder


def answers_of(lesson):
    """Of each answer in a master, code or written, its longest line that students do not get."""
    solved = solved_notebook(ROOT / "solutions" / f"{lesson}.py")
    given = "\n".join(cell.source for cell in student_notebook(solved).cells)
    return [
        max((line.strip() for line in cell.source.splitlines() if line not in given), key=len)
        for cell in solved.cells
        if cell.id.startswith(("exercise-", "written-")) and cell.metadata.get("nbgrader")
    ]

"""Writing an edition's directory and zip, so that neither publishes nor loses anyone's work."""

import re
import stat
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import nbformat

from ..files import remove_temporary_files, replacing
from ..outputs import OutputDirectory, OutputError, compute_fingerprint, format_paths
from .masters import digest

_ZIP_COMMENT = b"course3d release"
_RELEASED_NAME = re.compile(r"notebooks/(\d+_\w+|hackathon/\w+)\.ipynb")
_COURSE_METADATA = re.compile(rb'"(course3d|nbgrader)"\s*:')
_WRITE_PERMISSIONS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


class EditionOutput:
    """The directory `root` and the zip beside it. The constructor only checks them."""

    def __init__(self, root: Path) -> None:
        self._directory = OutputDirectory(root, "release")
        self.root = self._directory.root
        self.zip_path = self.root.with_name(f"{self.root.name}.zip")
        if self.zip_path.exists() and not _is_unedited_zip(self.zip_path):
            raise OutputError(
                f"{self.zip_path} is in the way: `course3d release` did not write it, or it was "
                "edited since. Move or delete it, or choose another output directory."
            )

    def write_files(self, files: Mapping[str, bytes], read_only_notebooks: bool) -> list[str]:
        """Make both hold `files`, and return notes on the files that were kept or removed."""
        notebook_names = [name for name in files if name.endswith(".ipynb")]
        with self._directory as directory:
            self._refuse_answered_notebooks(notebook_names)
            self._set_notebooks_writable(True)  # Windows cannot replace a read-only file
            gitignore = {"notebooks/.gitignore": _make_gitignore(notebook_names)}
            notes = directory.sync_files({**gitignore, **files})
            self._set_notebooks_writable(not read_only_notebooks)
            _write_zip(self.zip_path, files)
        return notes

    def _set_notebooks_writable(self, writable: bool) -> None:
        for name in self._directory.list_names():
            path = self.root / name
            if name.endswith(".ipynb") and path.exists() and self._directory.is_replaceable(name):
                mode = path.stat().st_mode
                new_mode = mode | stat.S_IWUSR if writable else mode & ~_WRITE_PERMISSIONS
                if new_mode != mode:
                    path.chmod(new_mode)

    def _refuse_answered_notebooks(self, notebook_names: list[str]) -> None:
        released_names, answered_paths = {*notebook_names, *self._directory.list_names()}, []
        for path in sorted(self.root.rglob("*.ipynb")):
            name = path.relative_to(self.root).as_posix()
            if not path.is_file() or self._directory.is_replaceable(name):
                continue
            if _RELEASED_NAME.fullmatch(name) and _is_untouched_notebook(path):
                self._directory.adopt_file(name)  # left by a killed 0.3.0, or restored by git
            elif name in released_names or _COURSE_METADATA.search(path.read_bytes()):
                answered_paths.append(path)
        if answered_paths:
            raise OutputError(
                "Nothing was released. These notebooks were edited, run or copied, so they may "
                f"hold answers that would be published: {format_paths(answered_paths)}. "
                f"Move them out of {self.root}, then repeat the command."
            )


def _is_untouched_notebook(path: Path) -> bool:
    """Return whether some release wrote `path`, and nobody has edited or run it."""
    try:
        notebook = nbformat.read(path, 4)
        return (
            notebook.metadata.course3d.digest == digest(notebook)
            and any(cell.id == "colab-set-up" for cell in notebook.cells)
            and not any(cell.get("outputs") for cell in notebook.cells)
        )
    except (ValueError, AttributeError, nbformat.ValidationError):
        return False


def _make_gitignore(notebook_names: list[str]) -> bytes:
    """Make `git add` skip copies and checkpoints. The file ignores itself, so clones lack it."""
    exceptions = (f"!{name.removeprefix('notebooks')}" for name in notebook_names)
    return "\n".join(["/.gitignore", "*.ipynb", *exceptions, ""]).encode()


def _make_zip_suffix(contents: list[bytes]) -> str:
    return f"-{compute_fingerprint(b''.join(contents))[:6]}"


def _is_unedited_zip(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.comment != _ZIP_COMMENT:
                return False
            suffix = _make_zip_suffix([archive.read(name) for name in archive.namelist()])
            return all(name.partition("/")[0].endswith(suffix) for name in archive.namelist())
    except (zipfile.BadZipFile, zlib.error, IsADirectoryError):
        return False


def _write_zip(path: Path, files: Mapping[str, bytes]) -> None:
    # Named for its content, so that a later edition never unpacks over a student's answers.
    top_directory = path.stem + _make_zip_suffix(list(files.values()))
    remove_temporary_files(path)
    with replacing(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as archive:
        archive.comment = _ZIP_COMMENT
        for name, content in files.items():
            entry = zipfile.ZipInfo(f"{top_directory}/{name}")
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)

"""Exports whose notebooks are placeholders, for tests that run no answers."""

import io
import itertools
import zipfile

from course_lib.teaching.grading.exports import StudentRegistry, read_export, read_roster

LESSON_NAMES = ["00_start_here", "04_pointnet"]
NOTEBOOK = '{"cells": [], "nbformat": 4}'
RECEIPT = "Name: {name} ({login})\nAssignment: Lab 0\n"
_counter = itertools.count()


def list_contents(files):
    """`files` maps paths to contents, or lists paths. A path ending in "/" is a directory."""
    if isinstance(files, dict):
        return files
    return {name: NOTEBOOK if ".ipynb" in name.lower() else "text" for name in files}


def make_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in list_contents(files).items():
            archive.writestr(name, "" if name.endswith("/") else content)
    return buffer.getvalue()


def write_export(parent_directory, files, as_zip=False):
    path = parent_directory / str(next(_counter)) / ("export.zip" if as_zip else "export")
    path.parent.mkdir(parents=True)
    if as_zip:
        path.write_bytes(make_zip(files))
        return path
    for name, content in list_contents(files).items():
        (path / name if name.endswith("/") else (path / name).parent).mkdir(
            parents=True, exist_ok=True
        )
        if not name.endswith("/"):
            (path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def load_export(source, **options):
    return read_export(source, source.parent / "scratch", LESSON_NAMES, **options)


class Term:
    """An output directory whose registry is opened again for each command."""

    def __init__(self, directory):
        self.directory, self.output_directory = directory, directory / "graded"
        self.keys = {}  # the account key of each source path

    def open_registry(self):
        return StudentRegistry(self.output_directory)

    def add_export(self, files, member="", **options):
        """Add the export, or only its file or directory `member`."""
        registry = self.open_registry()
        source = write_export(self.directory, files) / member
        export = load_export(source, is_student=registry.has_student, **options)
        registry.add_export(export)
        registry.save()
        self.keys |= {upload.source: upload.account.key for upload in export.uploads}
        return registry.get_student(export.uploads[0].account.key)

    def add_roster(self, text):
        path = write_export(self.directory, {"roster.csv": text}) / "roster.csv"
        registry = self.open_registry()
        registry.add_roster(read_roster(path))
        registry.save()

    def get_students(self):
        return {student.name: student for student in self.open_registry().students}

    def get_row_names(self):
        registry = self.open_registry()
        return {source: registry.get_student(key).name for source, key in self.keys.items()}

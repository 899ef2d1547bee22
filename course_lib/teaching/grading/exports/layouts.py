"""Recognizing the layout of an export as a whole, and listing each student's uploads."""

import re
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import NamedTuple

from .file_tree import Node, read_tree
from .names import NameParser, remove_shared_words
from .platforms import Account, Entry, match_platforms, parse_timestamp

_DOCUMENT_SUFFIXES = (".pdf", ".py", ".html", ".htm", ".doc", ".docx", ".odt")
_LAYOUT_NAMES = {"directory": "one directory per student", "file": "one file per student"}
# In nbgrader's course directory and in its exchange: the submissions, and what is beside them.
_NBGRADER_DIRECTORIES = {"submitted": {"source", "release", "autograded"}, "inbound": {"outbound"}}
# A wrapper such as `CS_101_2026_fall/` has the form of these platforms' names.
_UNCERTAIN_PLATFORMS = ("Canvas", "ILIAS")
_HINT = "If all of it is one student's, name the student with --student."


class Upload(NamedTuple):
    """A candidate notebook, or the reason why a student has none."""

    account: Account
    source: str  # the path inside the export
    path: Path | None  # None if there is nothing to grade
    status: str  # "missing" or "unrecognised" if `path` is None, else ""
    problem: str
    submitted_at: datetime | None  # the platform's; naive if it is the course's local time
    modified_at: datetime
    sequence: int | None  # Canvas's upload number
    copy_number: int  # 2 for "hw (2).ipynb"
    late: bool  # Canvas's flag


class Export(NamedTuple):
    layout: str
    uploads: list[Upload]
    ignored: list[str]  # files that belong to no student
    # For each directory of students: their accounts, by the stem of each file or directory.
    cohorts: list[dict[str, Account]]


def read_export(
    source: Path,
    scratch_directory: Path,
    lesson_names: Iterable[str] = (),
    student: str | None = None,
    is_student: Callable[[str], bool] = lambda name: False,
) -> Export:
    """Read a directory, a zip archive or a single notebook. `source` is not changed.

    `student` assigns all of `source` to one student. `is_student` tells whether a name belongs
    to a known student, which resolves some ambiguous layouts; the others raise a ValueError.
    """
    root = read_tree(source, scratch_directory)
    if root.problem:
        raise ValueError(f"{source}: {root.problem}.")
    reader = _LayoutReader(NameParser(lesson_names), is_student)
    if student is not None:
        if not student.strip():
            raise ValueError("--student must not be empty.")
        entry = reader.match_entries([root]).get(root) or Entry(Account("", ""))
        account = Account("directory", student.strip(), student.strip())
        reader.add_cohort({root: entry._replace(account=account)})
    else:
        reader.read_root(root, Node(source.resolve().parent.name, "", is_directory=True))
    if not reader.uploads or not (root.has_work or reader.has_platform):
        raise ValueError(
            f"There are no notebooks in {source}. Expected <student>/<any name>.ipynb, "
            "a learning platform's export, or one notebook."
        )
    layout = "one student" if student else " and ".join(sorted(reader.layouts))
    return Export(layout, reader.uploads, reader.ignored, reader.cohorts)


class _Members(NamedTuple):
    """The students that a directory would contain if it were a class."""

    accounts: set[str]  # named by a platform
    directories: dict[str, Node]
    files: set[str]  # "" stands for notebooks whose name has no student in it

    @property
    def names(self) -> set[str]:
        return {*self.directories, *self.files} - {""}


class _LayoutReader:
    def __init__(self, parser: NameParser, is_student: Callable[[str], bool]) -> None:
        self.parser, self.is_student = parser, is_student
        self.uploads: list[Upload] = []
        self.ignored: list[str] = []
        self.cohorts: list[dict[str, Account]] = []
        self.layouts: set[str] = set()
        self.has_platform = False
        self._find_members = cache(self._collect_members)

    def match_entries(self, nodes: list[Node]) -> dict[Node, Entry]:
        entries = match_platforms(nodes, self.parser)
        uncertain = [node for node in entries if entries[node].account.kind in _UNCERTAIN_PLATFORMS]
        if all(node.is_directory and self._contains_class(node) for node in uncertain):
            return {node: entries[node] for node in entries if node not in uncertain}
        return entries

    def _contains_class(self, node: Node) -> bool:
        members = self._find_members(node)
        if not (node.is_archive or self.is_student(node.stem)) and any(
            map(self.is_student, members.names)
        ):
            return True
        has_several_names = len(members.names) >= 2 and "" not in members.files
        if node.is_archive and not re.search(r"_20\d\d\b|_20\d\d_", node.stem):
            has_several_names = False  # a student's archive with several notebooks
        return has_several_names or max(len(members.accounts), len(members.directories)) >= 2

    def read_root(self, root: Node, parent: Node) -> None:
        """The source itself may be one student's file, archive or directory."""
        if entries := self.match_entries([root]):
            self.add_cohort(entries)
        elif root.is_directory:
            if self._is_one_student(root):
                self.add_cohort({root: self._make_directory_entry(root)})
            else:
                self._read_class(root)
        elif root.is_notebook:
            name = self.parser.extract_student(root.stem)
            entry = self.match_entries([parent]).get(parent)
            if entry is None or entry.account.kind in _UNCERTAIN_PLATFORMS:
                use_parent = self.is_student(parent.name) and not (name and self.is_student(name))
                entry = (entry or self._make_directory_entry(parent)) if use_parent else None
            if not (entry or name):
                raise ValueError(f"The name {root.name} does not identify a student. {_HINT}")
            self.add_cohort({root: entry or Entry(Account("file", name, name))})

    def _is_one_student(self, root: Node) -> bool:
        members = self._find_members(root)
        if members.accounts or not self.parser.extract_student(root.stem):
            return False
        if not self.is_student(root.stem):
            return members.files == {""} and not members.directories
        max_directory_count = 1 if root.is_archive else 0
        others = (name for name in members.names if name not in root.stem)
        has_other_student = any(map(self.is_student, others))
        return len(members.directories) <= max_directory_count and not has_other_student

    def _read_class(self, directory: Node) -> None:
        children = directory.children
        names = {child.name: child for child in children if child.is_directory}
        for stage, siblings in _NBGRADER_DIRECTORIES.items():
            if stage in names and not siblings.isdisjoint(names):
                self._read_class(names[stage])
                return
        entries = self.match_entries(children)
        others = [child for child in children if child not in entries]
        directories = [child for child in others if child.is_directory]
        has_loose_work = any(child.has_work and not child.is_directory for child in others)
        classes = self._select_classes(directories, has_siblings=bool(entries) or has_loose_work)
        for child in classes:
            self._read_class(child)
        # Beside a platform's files or a wrapper, only what contains a notebook is a student's.
        is_plain = not (entries or classes)
        files = {}
        for child in others:
            if child in classes:
                continue
            name = self.parser.extract_student(child.stem)
            is_document = child.name.lower().endswith(_DOCUMENT_SUFFIXES)
            if child.is_directory and (child.has_work or (is_plain and name)):
                entries[child] = self._make_directory_entry(child)
            elif name and (child.has_work or (is_plain and has_loose_work and is_document)):
                files[child] = name
            elif child.is_notebook:
                raise ValueError(
                    f"The name of {child.source} does not identify a student. Move it into the "
                    f"student's directory, or out of the export. {_HINT}"
                )
            else:
                self.ignored += (file.source for file in child.iter_files())
        names_by_file = remove_shared_words(files.values())
        for child, name in files.items():
            entries[child] = Entry(Account("file", names_by_file[name], names_by_file[name]))
        self.add_cohort(entries)

    def _select_classes(self, directories: list[Node], has_siblings: bool) -> list[Node]:
        """Return those of the sibling `directories` that contain students, not one's files."""
        members = {node: self._find_members(node) for node in directories}
        members = {node: m for node, m in members.items() if node.has_work or m.accounts}
        if all(m.accounts and not (m.directories or m.files) for m in members.values()):
            return [*members]
        classes = [node for node, m in members.items() if self._is_class(node, m)]
        if len(classes) < len(members):  # among students, `solution/hw.ipynb` is a student too
            classes = [node for node in classes if members[node].names or members[node].accounts]
        remaining = {node: m for node, m in members.items() if node not in classes}
        if len(remaining) == 1:
            [(node, inner)] = remaining.items()
            others = [other for other in directories if other != node and other not in classes]
            has_siblings |= any(self.parser.extract_student(other.stem) for other in others)
            if self._is_wrapper(node, inner, has_siblings):
                classes.append(node)
        elif remaining:
            self._check_unambiguous(remaining)
        return classes

    def _is_class(self, node: Node, members: _Members) -> bool:
        if self.parser.is_assignment_name(node.stem) or len(members.accounts) >= 2:
            return True
        known_count = sum(map(self.is_student, members.names))
        return known_count >= (2 if members.files else 1) and not self.is_student(node.stem)

    def _is_wrapper(self, node: Node, members: _Members, has_siblings: bool) -> bool:
        """Decide for the only directory that contains notebooks."""
        is_known = self.is_student(node.stem)
        if len(members.directories) >= 2:
            return not (members.files and is_known)
        if is_known or "" in members.files:
            return False
        if has_siblings:
            self._check_unambiguous({node: members})
            return False
        if members.accounts or len(members.names) >= 2 or any(map(self.is_student, members.names)):
            return True
        for name, child in members.directories.items():
            inner = self._find_members(child)
            if (
                not self.parser.extract_student(node.stem)
                or self._is_class(child, inner)
                or self._is_wrapper(child, inner, has_siblings=False)
            ):
                return True
            raise ValueError(
                f"The export is ambiguous: the student may be {node.stem!r} or {name!r}. {_HINT}"
            )
        return False

    def _check_unambiguous(self, members: dict[Node, _Members]) -> None:
        """Refuse directories that may be groups of students, such as `monday/` and `tuesday/`."""
        if any("" in m.files or self.is_student(node.stem) for node, m in members.items()):
            return
        names = {
            node: {name for name in m.names if len(name) > 1 and node.stem not in name}
            for node, m in members.items()
        }
        counts = [len(inner) for inner in names.values()]
        is_nested = not any(m.files for m in members.values())
        are_distinct = sum(counts) == len(set().union(*names.values()))
        if are_distinct and min(counts) >= (1 if is_nested else 2) and max(counts) >= 2:
            node = max(names, key=lambda node: len(names[node]))
            first, second, *_ = sorted(names[node])
            raise ValueError(
                f"The export is ambiguous: {node.source} may be one student, or a group with the "
                f"students {first!r} and {second!r}. Name the students with --roster, or grade "
                "each group's directory by itself."
            )

    def _collect_members(self, directory: Node) -> _Members:
        entries = self.match_entries(directory.children)
        # A student's own files, such as `scan_1_2_top.png`, can look like Canvas's.
        is_export = not directory.has_work or any(node.has_work for node in entries)
        accounts = {entry.account.key for entry in entries.values() if is_export}
        members, empty_directories = _Members(accounts, {}, set()), {}
        for child in directory.children:
            if child in entries:
                continue
            name = self.parser.extract_student(child.stem)
            if not child.is_directory:
                members.files.update([name] * child.is_notebook)
                if child.problem and name:
                    members.files.add(name)
                continue
            inner = self._find_members(child)
            members.accounts.update(inner.accounts if child.has_work else ())
            if not name:
                members.directories.update(inner.directories)
                members.files.update(inner.files)
            elif child.has_work and not inner.accounts:
                members.directories[child.stem] = child
            elif not child.has_work:
                empty_directories[child.stem] = child
        if members.directories and not members.files:
            members.directories.update(empty_directories)
        return members

    def _make_directory_entry(self, node: Node) -> Entry:
        name = self.parser.extract_student(node.stem) or node.stem
        if node.is_archive:
            return Entry(Account("file", name, name))
        return Entry(Account("directory", node.stem, name))

    def add_cohort(self, entries: dict[Node, Entry]) -> None:
        """Add the uploads of students who are listed in one directory."""
        if not entries:
            return
        self.cohorts.append({node.stem: entry.account for node, entry in entries.items()})
        active_keys = {entry.account.key for node, entry in entries.items() if node.has_work}
        for node, entry in entries.items():
            kind = entry.account.kind
            self.has_platform |= kind not in _LAYOUT_NAMES
            uploads = list(_iter_uploads(node, entry))
            is_collected = kind == "directory" and any(upload.submitted_at for upload in uploads)
            self.layouts.add(
                "nbgrader submitted/" if is_collected else _LAYOUT_NAMES.get(kind, kind)
            )
            self.uploads += uploads
            if entry.account.key not in active_keys:
                active_keys.add(entry.account.key)
                problem = entry.missing_cause or "no notebook was handed in"
                upload = _make_upload(node, entry, entry.submitted_at)
                self.uploads.append(upload._replace(path=None, status="missing", problem=problem))


def _iter_uploads(node: Node, entry: Entry) -> Iterator[Upload]:
    for child in node.children or [node]:
        # `nbgrader collect` writes <student>/<assignment>/timestamp.txt. Elsewhere, a file of
        # that name is the student's own.
        is_collected = entry.account.kind == "directory" and not child.is_archive
        submitted_at = entry.submitted_at or (_read_timestamp(child) if is_collected else None)
        for file in child.iter_files():
            upload = _make_upload(file, entry, submitted_at)
            if file.problem:
                yield upload._replace(path=None, status="unrecognised", problem=file.problem)
            elif file.is_notebook:
                yield upload


def _read_timestamp(directory: Node) -> datetime | None:
    files = (child for child in directory.children if child.name == "timestamp.txt")
    return next((parse_timestamp(file.read_text()) for file in files), None)


def _make_upload(node: Node, entry: Entry, submitted_at: datetime | None) -> Upload:
    copy_number = re.search(r"[(-](\d{1,3})\)?$", node.stem)
    return Upload(
        account=entry.account,
        source=node.source or node.name,
        path=node.path,
        status="",
        problem="",
        submitted_at=submitted_at,
        modified_at=node.modified_at,
        sequence=entry.sequence,
        copy_number=int(copy_number[1]) if copy_number else 0,
        late=entry.late,
    )

"""An export as one tree of files, in which a zip archive is a directory."""

import lzma
import re
import shutil
import stat
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from time import mktime
from typing import IO

from ..cells import MAX_NOTEBOOK_BYTES, printable

MAX_EXPORT_BYTES = 20 << 30
MAX_NESTED_ARCHIVE_BYTES = 2 * MAX_NOTEBOOK_BYTES
MAX_ARCHIVE_DEPTH = 3
MAX_DIRECTORY_DEPTH = 40
_BLOCK_BYTES = 4096
_EPOCH = datetime.fromtimestamp(0, UTC)
_UTF8_FLAG = 0x800
_ARCHIVE_SUFFIX = re.compile(r"\.(zip|7z|rar|tgz|(tar\.)?(gz|bz2|xz|zst)|tar)$", re.I)
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError, EOFError)


@dataclass(eq=False)
class Node:
    """A file or a directory. `source` is its path inside the export."""

    name: str
    source: str
    is_directory: bool = False
    children: list["Node"] = field(default_factory=list)
    path: Path | None = None  # None for a member of an archive that was not extracted
    modified_at: datetime = _EPOCH
    is_notebook: bool = False
    problem: str = ""  # why a file that may contain a notebook cannot be read
    is_archive: bool = False

    @property
    def stem(self) -> str:
        if self.is_archive:
            return _ARCHIVE_SUFFIX.sub("", self.name)
        if self.is_directory:
            return self.name
        return re.sub(r"(\.ipynb)+$", "", Path(self.name).stem, flags=re.I)

    @cached_property
    def has_work(self) -> bool:
        """Whether this is, or contains, a notebook or a file that may hide one."""
        return self.is_notebook or bool(self.problem) or any(c.has_work for c in self.children)

    def read_text(self) -> str:
        """Return the start of a text file, or "" if it was not extracted."""
        if self.path is None:
            return ""
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            return file.read(1000)

    def iter_files(self) -> Iterator["Node"]:
        if not self.is_directory:
            yield self
        for child in self.children:
            yield from child.iter_files()


def read_tree(source: Path, scratch_directory: Path) -> Node:
    """List `source`. Notebooks inside archives are extracted into `scratch_directory`."""
    if not source.exists():
        raise ValueError(f"{source} does not exist.")
    root = Node(printable(source.resolve().name), "")
    _TreeReader(scratch_directory).read_path(root, source, depth=0)
    return root


class _TreeReader:
    def __init__(self, scratch_directory: Path) -> None:
        self.scratch_directory = scratch_directory
        self.extracted_count = self.extracted_bytes = 0

    def read_path(self, node: Node, path: Path, depth: int) -> None:
        if path.is_dir():
            node.is_directory = True
            if depth > MAX_DIRECTORY_DEPTH:
                raise ValueError(f"{path} is more than {MAX_DIRECTORY_DEPTH} directories deep.")
            for entry in sorted(path.iterdir()):
                # A symbolic link could point at the solutions.
                if not (_is_hidden(entry.name) or entry.is_symlink()):
                    self.read_path(_add_child(node, entry.name), entry, depth + 1)
        elif path.is_file():
            node.path, node.modified_at = path, datetime.fromtimestamp(path.stat().st_mtime, UTC)
            with path.open("rb") as file:
                node.is_notebook = _is_notebook(node.name, file)
            if depth == 0 and not node.is_notebook and zipfile.is_zipfile(path):
                self._read_zip(node, path, MAX_EXPORT_BYTES, archive_depth=1)
            else:
                self._read_archive(node, archive_depth=1)

    def _read_archive(self, node: Node, archive_depth: int) -> None:
        if node.is_notebook or not (suffix := _ARCHIVE_SUFFIX.search(node.name)):
            return
        node.is_archive = True
        if suffix[0].lower() != ".zip" or node.path is None:
            node.problem = f"only zip archives are opened; unpack this {suffix[0]} file first"
        elif archive_depth > MAX_ARCHIVE_DEPTH:
            node.problem = f"archives are nested more than {MAX_ARCHIVE_DEPTH} deep"
        else:
            self._read_zip(node, node.path, MAX_NESTED_ARCHIVE_BYTES, archive_depth)

    def _read_zip(self, node: Node, path: Path, max_bytes: int, archive_depth: int) -> None:
        node.is_archive = True
        try:
            archive = zipfile.ZipFile(path)
        except (*_ZIP_ERRORS, OSError, ValueError) as error:
            node.problem = f"the archive cannot be unpacked: {error}"
            return
        with archive:
            members = archive.infolist()
            if sum(member.file_size + _BLOCK_BYTES for member in members) > max_bytes:
                node.problem = f"the archive unpacks to more than {max_bytes >> 20:,} MB"
                return
            node.is_directory = True
            directories: dict[tuple[str, ...], Node] = {}
            for member in sorted(members, key=lambda member: member.filename):
                parts = _split_member_name(member)
                if any(map(_is_hidden, parts)) or stat.S_ISLNK(member.external_attr >> 16):
                    continue
                names = parts if member.is_dir() else parts[:-1]
                parent = node
                for length in range(1, min(len(names), MAX_DIRECTORY_DEPTH) + 1):
                    if names[:length] not in directories:
                        directories[names[:length]] = _add_child(parent, names[length - 1])
                    parent = directories[names[:length]]
                    parent.is_directory = True
                if len(parts) > len(names):
                    child = _add_child(parent, parts[-1])
                    self._extract_member(child, archive, member)
                    if not child.problem:
                        self._read_archive(child, archive_depth + 1)

    def _extract_member(
        self, node: Node, archive: zipfile.ZipFile, member: zipfile.ZipInfo
    ) -> None:
        """Extract `member` if it is needed, under a number: its own name may be unsafe."""
        node.modified_at = datetime.fromtimestamp(mktime((*member.date_time, 0, 0, -1)), UTC)
        suffix = Path(node.name).suffix.lower()
        try:
            with archive.open(member) as file:
                node.is_notebook = _is_notebook(node.name, file)
                is_small_text = suffix == ".txt" and member.file_size <= 16 * _BLOCK_BYTES
                if not (node.is_notebook or is_small_text or suffix == ".zip"):
                    return
                self.extracted_count += 1
                self.extracted_bytes += member.file_size + _BLOCK_BYTES
                if self.extracted_bytes > MAX_EXPORT_BYTES:
                    raise ValueError(
                        f"The export unpacks to more than {MAX_EXPORT_BYTES >> 30} GB."
                    )
                path = self.scratch_directory / f"member-{self.extracted_count}"
                path.parent.mkdir(parents=True, exist_ok=True)
                file.seek(0)
                with path.open("wb") as output:
                    shutil.copyfileobj(file, output)
                node.path = path
        except _ZIP_ERRORS as error:
            cause = "it is encrypted" if member.flag_bits & 1 else error
            node.is_notebook, node.problem = False, f"the file cannot be unpacked: {cause}"


def _add_child(parent: Node, name: str) -> Node:
    name = printable(name)
    parent.children.append(Node(name, f"{parent.source}/{name}" if parent.source else name))
    return parent.children[-1]


def _split_member_name(member: zipfile.ZipInfo) -> tuple[str, ...]:
    name = member.filename
    if not member.flag_bits & _UTF8_FLAG:  # macOS and Info-ZIP write UTF-8 without the flag
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return tuple(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name in ("__MACOSX", "Thumbs.db", "desktop.ini")


def _is_notebook(name: str, file: IO[bytes]) -> bool:
    if name.lower().endswith(".ipynb"):
        return True
    start = file.read(1000)
    return not start.startswith(b"PK") and bool(re.search(rb'"(cells|nbformat)" ?:', start))

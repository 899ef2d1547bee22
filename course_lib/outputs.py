"""Output directories that admit one command at a time and never lose a user's file."""

import hashlib
import json
import shutil
import threading
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from .files import commit_file, translate_full_disk_errors

_FINGERPRINT_LENGTH = 16
_MAX_LISTED_PATHS = 5


class OutputError(ValueError):
    """An output path is locked by another command, or holds a file that must not be replaced."""


@contextmanager
def lock_directory(directory: Path, name: str = "") -> Iterator[None]:
    """Create `directory` and hold its exclusive lock, or raise `OutputError` without waiting.

    With `name`, only the entry `directory / name` is locked, which need not exist yet.
    The operating system releases the lock when the process ends. The lock is not reentrant.
    """
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / f".{name or 'course3d'}.lock", blocking=False, thread_local=False)
    try:
        lock.acquire()
    except Timeout:
        raise OutputError(
            f"{directory / name} is locked: another course3d command is writing to it. "
            "Wait until that command ends."
        ) from None
    try:
        yield
    finally:
        lock.release()


class OutputDirectory:
    """A context manager that locks `root`, and replaces or removes only what `command` wrote.

    A manifest holds the fingerprint of each file. A new fingerprint is appended to a journal
    before its file is replaced, so both versions are recognized after a kill at any point.

    If `root` has no manifest, `find_legacy_files(root)` lists the files that a release without
    manifests wrote there. If it lists none and `require_empty` is set, `root` must have no visible
    entry. A `name` is a path relative to `root`, or an absolute path inside it. Threads may write
    different names concurrently.
    """

    def __init__(
        self,
        root: Path,
        command: str,
        *,
        require_empty: bool = True,
        find_legacy_files: Callable[[Path], Iterable[Path]] = lambda root: (),
    ) -> None:
        self.root, self._command = root.resolve(), command
        self._manifest_path = self.root / f".course3d-{command}.json"
        self._journal_path = self._manifest_path.with_suffix(".journal")
        self._staging_directory = self._manifest_path.with_suffix(".tmp")
        self._find_legacy_files = find_legacy_files
        self._fingerprints: dict[str, list[str]] = defaultdict(list)
        self._journal_lock = threading.Lock()
        if self.root.exists() and not self.root.is_dir():
            raise OutputError(f"The output directory {root} is a file. Choose another path.")
        if (
            require_empty
            and any(self.root.glob("[!.]*"))
            and not self._manifest_path.exists()
            and not any(find_legacy_files(self.root))
        ):
            raise OutputError(
                f"{root} holds files that `course3d {command}` did not write. "
                "Choose a new or empty directory."
            )

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(lock_directory(self.root))
            self._load_fingerprints()
            self._compact_journal()
            self._exit_stack = stack.pop_all()
        return self

    def __exit__(self, *exception_info: object) -> None:
        # On a full disk the journal stays, and the next command compacts it.
        with self._exit_stack, suppress(OSError):
            self._compact_journal()

    def list_names(self) -> list[str]:
        """Return the sorted names of the files that `command` wrote, edited since or not."""
        return sorted(self._fingerprints)

    def is_replaceable(self, name: str | Path) -> bool:
        """Return whether `name` is absent, or is a file exactly as `command` wrote it."""
        path = self.root / name
        if path.is_symlink() or not path.resolve().is_relative_to(self.root):
            return False
        if not path.exists():
            return not any(parent.is_file() for parent in path.parents)
        return _fingerprint_file(path) in self._fingerprints.get(self._normalize_name(name), ())

    def check_replaceable(self, names: Iterable[str | Path]) -> None:
        """Raise `OutputError` unless every one of `names` is replaceable."""
        if conflicts := [self.root / name for name in names if not self.is_replaceable(name)]:
            raise OutputError(
                f"Refusing to overwrite what `course3d {self._command}` did not write, or what was "
                f"edited since: {format_paths(conflicts)}. Move or delete that, or choose another "
                "output directory."
            )

    def adopt_file(self, name: str | Path) -> None:
        """Record that `command` wrote `name` as it is now."""
        self._append_to_journal(self._normalize_name(name), _fingerprint_file(self.root / name))

    @contextmanager
    def stage_file(self, name: str | Path) -> Iterator[Path]:
        """Yield a temporary path that atomically replaces `name` if the block succeeds.

        Raise `OutputError` if `name` is not replaceable, unless it has the new content already.
        """
        path = self.root / name
        temporary_path = self._make_temporary_path(path)
        try:
            with translate_full_disk_errors(path, self.root):
                yield temporary_path
            fingerprint = _fingerprint_file(temporary_path)
            if is_changed := fingerprint != _fingerprint_file(path):
                self.check_replaceable([name])
            self._append_to_journal(self._normalize_name(name), fingerprint)
            if is_changed:
                path.parent.mkdir(parents=True, exist_ok=True)
                commit_file(temporary_path, path)
        finally:
            temporary_path.unlink(missing_ok=True)

    def write_file(self, name: str | Path, content: str | bytes) -> None:
        """Write `content`, text as UTF-8, under the rules of `stage_file`."""
        with self.stage_file(name) as temporary_path:
            temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)

    def remove_file(self, name: str | Path) -> None:
        """Remove `name` and its empty parents. Raise `OutputError` if it is not replaceable."""
        self.check_replaceable([name])
        (self.root / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in Path(self._normalize_name(name)).parents[:-1]:
                (self.root / parent).rmdir()

    def sync_files(self, files: Mapping[str, bytes]) -> list[str]:
        """Remove the earlier files that are not in `files`, then write `files`.

        A file that is not replaceable is kept. Return one note for each kept or removed file.
        """
        notes = []
        for name in [*sorted(self._fingerprints.keys() - files.keys()), *files]:
            path = self.root / name
            try:
                if name in files:
                    self.write_file(name, files[name])
                elif path.exists():
                    self.remove_file(name)
                    notes.append(f"Removed {path}, which was not chosen this time.")
            except OutputError:
                notes.append(f"Kept {path} as it is: somebody has changed it.")
        return sorted(notes)

    def _normalize_name(self, name: str | Path) -> str:
        return (self.root / name).relative_to(self.root).as_posix()

    def _make_temporary_path(self, path: Path) -> Path:
        """Keep the suffixes of `path`, from which some writers choose the file format."""
        self._staging_directory.mkdir(exist_ok=True)
        return self._staging_directory / (uuid.uuid4().hex + "".join(path.suffixes[-2:]))

    def _load_fingerprints(self) -> None:
        self._fingerprints.clear()
        if self._manifest_path.exists():
            try:
                entries = list(json.loads(self._manifest_path.read_bytes()).items())
            except (ValueError, AttributeError) as error:
                raise OutputError(
                    f"The manifest {self._manifest_path} is damaged ({error}). "
                    "Restore it, or choose another output directory."
                ) from error
        else:
            paths = (path for path in self._find_legacy_files(self.root) if path.is_file())
            entries = [(self._normalize_name(path), _fingerprint_file(path)) for path in paths]
        if self._journal_path.exists():
            for line in self._journal_path.read_bytes().splitlines():
                with suppress(ValueError):  # the line is incomplete, so its file was not replaced
                    entries.append(json.loads(line))
        for name, fingerprint in entries:
            self._fingerprints[name].append(fingerprint)

    def _append_to_journal(self, name: str, fingerprint: str) -> None:
        with self._journal_lock:
            if fingerprint not in self._fingerprints.get(name, ()):
                with self._journal_path.open("a", encoding="ascii") as journal:
                    journal.write("\n" + json.dumps([name, fingerprint]))
                self._fingerprints[name].append(fingerprint)

    def _compact_journal(self) -> None:
        """Keep one fingerprint for each existing file, and remove the journal and staged files."""
        manifest = {}
        for name, fingerprints in self._fingerprints.items():
            if (path := self.root / name).exists():
                actual = _fingerprint_file(path) if len(fingerprints) > 1 else ""
                manifest[name] = actual if actual in fingerprints else fingerprints[-1]
        temporary_path = self._make_temporary_path(self._manifest_path)
        try:
            temporary_path.write_text(json.dumps(manifest, indent=0, sort_keys=True) + "\n")
            commit_file(temporary_path, self._manifest_path)
        finally:
            shutil.rmtree(self._staging_directory)
        self._journal_path.unlink(missing_ok=True)
        self._fingerprints = defaultdict(list, {name: [value] for name, value in manifest.items()})


def compute_fingerprint(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_FINGERPRINT_LENGTH]


def _fingerprint_file(path: Path) -> str:
    """Return the fingerprint of the file's content, or "" if `path` is not a file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_FINGERPRINT_LENGTH]


def format_paths(paths: list[Path]) -> str:
    """Return the first few of `paths` and the number of the others, for an error message."""
    omitted_count = len(paths) - _MAX_LISTED_PATHS
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(map(str, paths[:_MAX_LISTED_PATHS])) + suffix

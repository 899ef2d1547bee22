"""Writing files so that an interruption never leaves half of one, and where caches live."""

import errno
import glob
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Libraries in C, C++ and Rust, and child processes, report the cause only as text.
_FULL_DISK_MESSAGE = re.compile(
    "No space left on device|Disk quota exceeded|not enough space on the disk"
    "|database or disk is full"  # SQLite
    "|PytorchStreamWriter failed writing|basic_ios::clear: iostream error"  # torch.save
)
_MIN_FREE_BYTES = 65_536
_TEMPORARY_PREFIX = f".{'[0-9a-f]' * 32}."  # a glob pattern for the names that `replacing` uses


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` if the block ends without error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.{path.name}")
    try:
        with translate_full_disk_errors(path, path.parent):
            yield draft
        commit_file(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def is_temporary_file(path: Path) -> bool:
    return path.match(f"{_TEMPORARY_PREFIX}*")


def remove_temporary_files(path: Path) -> None:
    """Remove what `replacing(path)` left in a killed process. The caller must hold a lock."""
    for temporary_path in path.parent.glob(_TEMPORARY_PREFIX + glob.escape(path.name)):
        temporary_path.unlink()


def commit_file(temporary_path: Path, path: Path) -> None:
    """Flush `temporary_path` to disk, then rename it to `path` atomically."""
    with temporary_path.open("rb+") as file:
        os.fsync(file.fileno())
    temporary_path.replace(path)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, all or nothing."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def cache_folder() -> Path:
    """Where generated and downloaded data go: `$COURSE3D_CACHE`, or `~/.cache/course3d`."""
    return Path(os.environ.get("COURSE3D_CACHE") or Path.home() / ".cache" / "course3d")


@contextmanager
def translate_full_disk_errors(path: Path, directory: Path) -> Iterator[None]:
    """Raise `OSError(ENOSPC)` for `path` if the block fails because `directory`'s disk is full.

    Some writers, such as lazrs, discard the cause, so the free space is checked as well.
    """
    try:
        yield
    except Exception as error:
        if is_disk_full(error) or is_out_of_space(directory):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path)) from error
        raise


def is_out_of_space(directory: Path) -> bool:
    if not directory.is_dir():
        return False
    usage = shutil.disk_usage(directory)
    return usage.total > 0 and usage.free < _MIN_FREE_BYTES  # some mounts report no sizes


def is_disk_full(error: BaseException) -> bool:
    """Return whether `error`, or an exception that led to it, reports a full disk or quota."""
    return any(map(_reports_full_disk, iter_exception_chain(error)))


def iter_exception_chain(error: BaseException) -> Iterator[BaseException]:
    """Yield `error`, its causes and contexts, and the members of exception groups, once each."""
    pending, seen_ids = [error], set()
    while pending:
        if id(current := pending.pop()) not in seen_ids:
            seen_ids.add(id(current))
            yield current
            pending += filter(None, (current.__cause__, current.__context__))
            pending += current.exceptions if isinstance(current, BaseExceptionGroup) else ()


def _reports_full_disk(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno is not None:
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    return _FULL_DISK_MESSAGE.search(str(error)) is not None

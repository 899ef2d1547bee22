"""Turning an exception into one line for the user."""

import sys
from contextlib import suppress
from pathlib import Path

from ..files import is_disk_full, is_out_of_space, iter_exception_chain


def describe_error(error: Exception, output_path: str | Path | None) -> str | None:
    """Return a message for the user, or None for a bug, which needs its traceback."""
    if is_disk_full(error):
        causes = (cause for cause in iter_exception_chain(error) if isinstance(cause, OSError))
        return _describe_full_disk(next((c.filename for c in causes if c.filename), None))
    if isinstance(error, ValueError | OSError | FloatingPointError):
        return str(error)
    if isinstance(error, ModuleNotFoundError):
        return (
            f"this needs {error.name}. Install the kit with its extra `lab` for the lessons, "
            "`instructor` for build, release and grade, or `site` for the site."
        )
    if output_path and is_out_of_space(Path(output_path)):  # SQLite may say only "disk I/O error"
        return _describe_full_disk(output_path)
    return None


def _describe_full_disk(path: str | Path | None) -> str:
    location = f" for {path}" if path else ""
    return f"The disk is full: no space left{location}. Free some space, then repeat the command."


def flush_or_close_stdout() -> None:
    """Discard output that cannot be written, or Python would report the error again at exit."""
    try:
        print(end="", flush=True)
    except OSError:
        with suppress(OSError):
            sys.stdout.close()

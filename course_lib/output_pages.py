"""Single HTML pages that carry their own fingerprint, so that their directory needs no manifest."""

import re
from pathlib import Path

from .files import write_text
from .outputs import OutputError, compute_fingerprint


class OutputPage:
    """A page at `path` that `command` replaces only if it wrote it and nobody has edited it.

    `legacy_pattern` matches the pages that `command` wrote before they had a fingerprint.
    The constructor and `write_html` both raise `OutputError` if `path` must not be replaced.
    """

    def __init__(self, path: str | Path, command: str, legacy_pattern: bytes) -> None:
        self.path, self._command = Path(path).expanduser(), command
        self._legacy_pattern = legacy_pattern
        if self.path.suffix.lower() not in (".html", ".htm"):
            raise ValueError(f"The page's name must end in .html, unlike {path}.")
        self._check_replaceable()

    def write_html(self, html: str) -> None:
        self._check_replaceable()
        write_text(self.path, html + self._make_trailer(html.encode()))

    def _make_trailer(self, html: bytes) -> str:
        return f"<!-- course3d {self._command} {compute_fingerprint(html)} -->\n"

    def _check_replaceable(self) -> None:
        if self.path.exists() and not (self.path.is_file() and self._is_unedited()):
            raise OutputError(
                f"Refusing to overwrite {self.path}: `course3d {self._command}` did not write it, "
                "or it was edited since. Move or delete it, or choose another output path."
            )

    def _is_unedited(self) -> bool:
        content = self.path.read_bytes()
        html, marker, remainder = content.rpartition(b"<!-- course3d ")
        if marker:
            return marker + remainder == self._make_trailer(html).encode()
        return not content or re.match(self._legacy_pattern, content, re.DOTALL) is not None

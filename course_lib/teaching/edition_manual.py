"""The pages of the manual that students get in an edition."""

import posixpath
import re
from collections.abc import Collection
from pathlib import Path

# These need the course's repository. The edition's README has the set-up for students.
_STAFF_PAGE_PREFIXES = ("grading", "instructors", "setup", "writing-lessons")
_RELATIVE_LINK = re.compile(r"\[([^][]+)\]\(([\w./-]+\.(?:md|ipynb))(?:#[\w-]+)?\)")


def build_manual(course: Path, notebook_paths: Collection[str]) -> dict[str, bytes]:
    """Return the pages by their paths. A link to a file outside the edition becomes plain text."""
    pages = {
        f"docs/{page.name}": page.read_text(encoding="utf-8")
        for page in sorted((course / "docs").glob("*.md"))
        if not page.stem.startswith(_STAFF_PAGE_PREFIXES)
    }

    def replace_link(link: re.Match[str]) -> str:
        target = posixpath.normpath(f"docs/{link[2]}")
        return link[0] if target in pages or target in notebook_paths else link[1]

    return {path: _RELATIVE_LINK.sub(replace_link, text).encode() for path, text in pages.items()}

"""Telling a lesson's unchanged cells from those that a student wrote or changed.

`course3d build` stores the digest of each cell's source in the cell's metadata, so a notebook of
any release identifies its own unchanged cells. Releases 0.1.0 to 0.3.0 stored none: their digests
are in `legacy_cell_digests.txt`, which never changes.
"""

import functools
import hashlib
from pathlib import Path

DIGEST_KEY = "course3d_digest"


def compute_cell_digest(source: str) -> str:
    """Return a short hash of `source` that ignores blank lines and trailing whitespace."""
    lines = filter(None, map(str.rstrip, source.splitlines()))
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:10]


def is_released_source(source: str, stored_digest: object) -> bool:
    """Return whether a cell with `stored_digest` in its metadata still has a released source."""
    digest = compute_cell_digest(source)
    return digest == stored_digest or digest in _load_legacy_digests()


@functools.cache
def _load_legacy_digests() -> frozenset[str]:
    path = Path(__file__).with_name("legacy_cell_digests.txt")
    return frozenset(path.read_text(encoding="ascii").split())

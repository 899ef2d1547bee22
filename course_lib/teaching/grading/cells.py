"""Reading a notebook however it has been treated, and telling which lesson it is."""

import ctypes
import json
import platform
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from nbformat import NotebookNode, from_dict, v4

from ...exercises.catalogue import topic_of
from .lesson_cells import DIGEST_KEY, compute_cell_digest, is_released_source

MAX_NOTEBOOK_BYTES = 200 << 20  # outputs included
MAX_TEXT = 1_000_000
_PASSED_CHECK = re.compile(r"(?m)^✓ (?:(\w{1,100}): passed\.|.{1,200} \((\w{1,100})\): passed$)")
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


class Cell(NamedTuple):
    kind: str  # "code", "markdown" or "raw"
    source: str
    id: str = ""
    grade_id: str = ""  # from nbgrader's metadata
    attachments: Mapping[str, Mapping[str, str]] = {}
    is_unchanged: bool = False  # a cell of the lesson, with its released source
    passed_checks: tuple[str, ...] = ()  # exercises that its saved output reports as passed


def read_cells(path: Path) -> list[Cell]:
    """Without nbformat's validation, which refuses much that students hand in."""
    if path.stat().st_size > MAX_NOTEBOOK_BYTES:
        raise ValueError(f"larger than {MAX_NOTEBOOK_BYTES >> 20} MB")
    try:
        cells = cells_of(json.loads(path.read_bytes()))
    except (ValueError, AttributeError, TypeError, KeyError, RecursionError):
        raise ValueError("not a readable notebook") from None
    if _GLIBC:  # parsing leaves holes in its heap, which would add up over a large class
        _GLIBC.malloc_trim(0)
    if sum(len(cell.source) + 100 for cell in cells) > MAX_TEXT:
        raise ValueError(f"its cells hold more than {MAX_TEXT:,} characters")
    return cells


def cells_of(notebook: Mapping[str, Any]) -> list[Cell]:
    return [_read_cell(cell) for cell in notebook["cells"]]


def _read_cell(cell: Mapping[str, Any]) -> Cell:
    source = printable("".join(cell.get("source") or "")).replace("\r\n", "\n")
    metadata = cell.get("metadata") or {}
    return Cell(
        cell["cell_type"] if cell["cell_type"] in ("code", "markdown") else "raw",
        source,
        printable(str(cell.get("id", ""))),
        printable(str((metadata.get("nbgrader") or {}).get("grade_id", ""))),
        _pictures(cell.get("attachments") or {}),
        is_released_source(source, metadata.get(DIGEST_KEY)),
        _find_passed_checks(cell.get("outputs") or []) if cell["cell_type"] == "code" else (),
    )


def _find_passed_checks(outputs: Iterable[Any]) -> tuple[str, ...]:
    """Return the exercises that `check` or `progress` reported as passed in `outputs`."""
    try:
        texts = ["".join(o.get("text") or o.get("data", {}).get("text/plain", "")) for o in outputs]
    except (AttributeError, TypeError):  # malformed outputs do not invalidate the answers
        return ()
    names = {"".join(groups) for text in texts for groups in _PASSED_CHECK.findall(text)}
    return tuple(sorted(names)[:100])


def build_notebook(cells: list[Cell]) -> NotebookNode:
    """Return a valid notebook from which `cells_of` reads `cells` again.

    Invalid and duplicate ids are replaced. Of the outputs, only `passed_checks` is kept.
    """
    constructors = {
        "code": v4.new_code_cell,
        "markdown": v4.new_markdown_cell,
        "raw": v4.new_raw_cell,
    }
    templates = {kind: constructor() for kind, constructor in constructors.items()}
    notebook = v4.new_notebook()
    used_ids: set[str] = set()
    for index, cell in enumerate(cells):
        cell_id = cell.id if re.fullmatch(r"[\w-]{1,64}", cell.id, re.ASCII) else ""
        while not cell_id or cell_id in used_ids:
            cell_id, index = f"handed-in-{index}", index + len(cells)
        used_ids.add(cell_id)
        fields: dict[str, Any] = {"id": cell_id, "source": cell.source, "metadata": {}}
        if cell.grade_id:
            fields["metadata"]["nbgrader"] = {"grade_id": cell.grade_id}
        if cell.is_unchanged:
            fields["metadata"][DIGEST_KEY] = compute_cell_digest(cell.source)
        if cell.attachments and cell.kind != "code":
            fields["attachments"] = cell.attachments
        if cell.passed_checks:
            text = "".join(f"✓ {name}: passed.\n" for name in cell.passed_checks)
            fields["outputs"] = [{"output_type": "stream", "name": "stdout", "text": text}]
        notebook.cells.append(from_dict(templates[cell.kind] | fields))
    return notebook


def printable(text: str) -> str:
    """JSON and file names can hold halves of characters, which no UTF-8 file can."""
    return text.encode(errors="replace").decode()


def _pictures(attachments: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Pasted pictures, but no kind of attachment that could carry a script."""
    return {
        printable(name): {kind: "".join(content)}
        for name, bundle in attachments.items()
        for kind, content in bundle.items()
        if kind in ("image/png", "image/jpeg") and re.fullmatch(r"[\w+/=\n]+", "".join(content))
    }


def recognise(cells: list[Cell], lessons: Mapping[str, Iterable[str]]) -> str:
    """The lesson whose exercises the notebook has most of, whatever the file is called."""
    text = "\n".join(cell.source for cell in cells)
    names = {*re.findall(r"(?:def |class |check\(\W?)(\w+)", text)}
    begun = re.findall(r"begin\(\W\d*_?(\w+)", text)
    evidence = {
        lesson: len(names.intersection(exercises)) + 2 * (topic_of(lesson) in begun)
        for lesson, exercises in lessons.items()
    }
    best = max(evidence, key=evidence.__getitem__)
    if evidence[best] < 2:
        raise ValueError("not one of the course's lessons")
    return best

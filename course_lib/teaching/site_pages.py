"""A lesson as a page to read: executed, and without what only a notebook's user needs."""

import logging
import re
from pathlib import Path

import nbformat
import papermill
from nbformat import NotebookNode

from ..viz.embedding import render_fragment
from ..viz.figure import PLOTLY_MIME_TYPE
from .masters import solved_notebook, student_notebook, without_outcomes

_USE_SLIDERS = "%env COURSE3D_EXPLORERS=slider"
_WHOSE_VERSION = re.compile(r"^Using (your|the library's) \w+( until .*)?\.\n", re.M)
_LOCAL_LINK = re.compile(r"\[([^][]+)\]\([\w./-]+\.(?:ipynb|md)(?:#[\w-]+)?\)")  # not on the site
_MARKER = re.compile(r"^ *### (BEGIN|END) SOLUTION.*\n?", re.M)


def executed_page(master: Path, answers: bool, scale: str | None, scratch: Path) -> NotebookNode:
    """Without `answers` it is the student's copy that runs, so no answer can reach the page."""
    solved = solved_notebook(master)
    notebook = without_outcomes(solved) if answers else student_notebook(solved)
    unwanted = {"check"} if answers else {"check", "written"}
    notebook.cells = [
        cell
        for cell in notebook.cells
        if unwanted.isdisjoint(cell.metadata.get("tags", [])) and cell.source != "progress()"
    ]
    notebook.cells.insert(0, nbformat.v4.new_code_cell(_USE_SLIDERS))
    nbformat.write(notebook, source := scratch / f"{master.stem}.ipynb")
    logging.getLogger("papermill").setLevel(logging.ERROR)  # it warns whenever Open3D loads Dash
    try:
        notebook = papermill.execute_notebook(
            source,
            None,
            {"SCALE": scale} if scale else {},
            progress_bar=False,
            cwd=scratch,
            coalesce_streams=True,  # leaves the last state of a progress bar
            extra_arguments=["--log-level=CRITICAL"],  # the kernel logs its own start and end
        )
    except papermill.PapermillExecutionError as error:
        raise ValueError(f"{master} stopped with {error.ename}: {error.evalue}") from None
    del notebook.cells[0]
    for cell in notebook.cells:
        cell.source = _MARKER.sub("", cell.source).rstrip()
        if "written" in cell.metadata.get("tags", []):
            cell.source = re.sub(r"^", "> ", f"**Answer.** {cell.source}", flags=re.M)
        cell.metadata = {}  # the publisher would print the tags
        if cell.cell_type == "code":
            cell.outputs = [shown for output in cell.outputs if (shown := _for_the_page(output))]
        else:
            cell.source = _LOCAL_LINK.sub(r"\1", cell.source)
    del notebook.metadata["papermill"]
    return notebook


def _for_the_page(output: NotebookNode) -> NotebookNode | None:
    if output.output_type == "stream":
        output.text = _WHOSE_VERSION.sub("", output.text)
        return output if output.text.strip() else None
    if specification := output.get("data", {}).get(PLOTLY_MIME_TYPE):
        output.data = {"text/html": f'<div class="figure">{render_fragment(specification)}</div>'}
    return output

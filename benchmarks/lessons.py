"""Run solved lessons as a student would: time each cell, print its text and picture its figures.

python benchmarks/lessons.py 04_pointnet --scale laptop --pictures figures
python benchmarks/lessons.py hackathon/flow
"""

import argparse
import io
import resource
import shutil
import tempfile
import time
from pathlib import Path

import nbformat
import papermill
from nbformat import NotebookNode
from PIL import Image
from playwright.sync_api import sync_playwright

from course_lib.teaching.masters import solved_notebook
from course_lib.viz.embedding import render_fragment, render_scripts
from course_lib.viz.figure import PLOTLY_MIME_TYPE

COURSE = Path(__file__).parent.parent
SHEET_HEIGHT = 1500


def run(lesson: str, parameters: dict[str, str | int], folder: Path) -> NotebookNode:
    """The executed notebook, up to and including any cell that failed."""
    source, result = folder / "source.ipynb", folder / "result.ipynb"
    starter = lesson.startswith("hackathon/")
    master = COURSE / "solutions" / f"{lesson}.py"
    nbformat.write(solved_notebook(master, checked=not starter), source)
    try:
        papermill.execute_notebook(
            source,
            result,
            parameters,
            progress_bar=False,
            request_save_on_cell_execute=False,
            cwd=folder if starter else None,  # a starter writes its submission
        )
    except papermill.PapermillExecutionError as error:
        print(f"FAILED in cell {error.exec_count}:\n{error.source}\n{error.ename}: {error.evalue}")
    return nbformat.read(result, 4)


def print_cells(notebook: NotebookNode) -> None:
    for cell in notebook.cells:
        texts = [
            output.get("text") or output.get("data", {}).get("text/plain", "")
            for output in cell.get("outputs", [])
        ]
        lines = [line.rpartition("\r")[2] for line in "\n".join(texts).split("\n")]
        seconds = cell.metadata.get("papermill", {}).get("duration") or 0
        if any(lines) or seconds > 0.5:
            print(f"--- {seconds:.1f} s: {cell.source.splitlines()[0][:80]}")
            print(*filter(None, lines), sep="\n")


def save_pictures(notebook: NotebookNode, stem: Path, width: int) -> None:
    """Every figure and diagram, drawn by Chromium and stacked on a few sheets."""
    outputs = [o.get("data", {}) for cell in notebook.cells for o in cell.get("outputs", [])]
    sheets: list[list[Image.Image]] = [[]]
    with sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": width, "height": 1000})
        page.set_default_timeout(300_000)
        page.set_content(
            f"<!doctype html><body style='margin:0'><div id='figure'></div>{render_scripts()}"
        )
        for data in outputs:
            html = data.get("text/html", "")
            if PLOTLY_MIME_TYPE in data:
                html = render_fragment(data[PLOTLY_MIME_TYPE])
            elif not html or "tex2jax_ignore" in html:  # cards and tables are printed as text
                continue
            page.evaluate("html => { figure.innerHTML = html }", html)
            page.evaluate("course3d.mountFigures(async () => Plotly, false)")
            page.locator(".course3d-figure[aria-busy=true]").wait_for(state="detached")
            picture = Image.open(io.BytesIO(page.locator("#figure").screenshot()))
            page.evaluate("figure.querySelectorAll('.js-plotly-plot').forEach(Plotly.purge)")
            if sum(p.height for p in sheets[-1]) + picture.height > SHEET_HEIGHT:
                sheets.append([])
            sheets[-1].append(picture)
    stem.parent.mkdir(parents=True, exist_ok=True)
    for number, pictures in enumerate(filter(None, sheets), 1):
        sheet, top = Image.new("RGB", (width, sum(p.height + 2 for p in pictures)), "grey"), 0
        for picture in pictures:
            sheet.paste(picture, (0, top))
            top += picture.height + 2
        sheet.save(path := f"{stem}-{number}.png")
        print(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lesson")
    parser.add_argument("--scale", default="laptop")
    parser.add_argument("--data")
    parser.add_argument("--seed", type=int, help="for lessons that have a SEED")
    parser.add_argument("--pictures", type=Path, metavar="DIR")
    parser.add_argument("--width", type=int, default=900, help="of the pictures, in pixels")
    args = parser.parse_args()
    given = {"SCALE": args.scale, "DATA": args.data, "SEED": args.seed}
    parameters = {name: value for name, value in given.items() if value is not None}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        notebook = run(args.lesson, parameters, Path(folder))
        seconds = time.perf_counter() - start
    print_cells(notebook)
    kernel = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = f"{kernel.ru_utime + kernel.ru_stime:.0f} s of CPU, {kernel.ru_maxrss / 2**20:.1f} GB"
    print(f"{args.lesson} at {args.scale} scale: {seconds:.0f} s, {cost}", flush=True)
    if args.pictures:
        save_pictures(notebook, args.pictures / args.lesson, args.width)
    if notebook.metadata.papermill.exception:
        raise SystemExit(1)


if __name__ == "__main__":
    main()

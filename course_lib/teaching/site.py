"""`course3d site`: the executed lessons as a static site, published by MkDocs."""

import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import jupyter_server_mathjax
import mkdocs.commands.build
import mkdocs.config
import nbformat
import yaml
from nbformat import NotebookNode
from plotly.offline import get_plotlyjs

from ..files import write_text
from ..outputs import OutputDirectory
from ..viz.embedding import read_view_script
from .lesson_choice import choose
from .masters import find_masters
from .site_pages import executed_page

TITLE = "Deep learning on 3D data"

_SETTINGS = {
    "site_name": TITLE,
    "use_directory_urls": False,  # so that the pages also open from a disk
    "theme": {
        "name": "material",
        "custom_dir": str(Path(__file__).parent / "templates" / "site"),
        "font": False,  # it would come from the network
        "palette": {"primary": "blue grey"},
        "features": ["navigation.footer"],
    },
    "plugins": [
        "search",
        {
            "mkdocs-jupyter": {
                "include": ["*.ipynb"],
                "no_prompt": True,
                "toc_depth": 2,
                "cache": False,
                "mathjax_version": 2,
                "custom_mathjax_url": "mathjax/MathJax.js?config=TeX-AMS-MML_HTMLorMML-full",
            }
        },
    ],
}


def build_site(
    course: Path,
    out: Path,
    lessons: Sequence[str] = (),
    answers: bool = False,
    scale: str | None = None,
) -> list[str]:
    """Run the lessons and write their site into `out`; return what its publisher should know."""
    masters = {master.stem: master for master in find_masters(course)}
    chosen = choose(masters, lessons)
    with OutputDirectory(out, "site") as output, tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        sources, site = scratch / "docs", scratch / "site"
        pages = {}
        for name in chosen:
            print(f"Running {name}", flush=True)
            page = executed_page(masters[name], answers, scale, scratch)
            write_text(sources / f"{name}.ipynb", nbformat.writes(page))
            pages[f"{name}.ipynb"] = page.cells[0]
        write_text(sources / "index.md", _index(pages, answers, scale))
        _add_scripts(sources)
        settings = _SETTINGS | {"nav": [{"Contents": "index.md"}, *pages]}
        write_text(scratch / "mkdocs.yml", yaml.safe_dump(settings))
        mkdocs.commands.build.build(mkdocs.config.load_config(str(scratch / "mkdocs.yml")))
        built = (path for path in site.rglob("*") if path.is_file())
        notes = output.sync_files({p.relative_to(site).as_posix(): p.read_bytes() for p in built})
    return [*notes, f"Open {output.root / 'index.html'}."]


def _index(openings: Mapping[str, NotebookNode], answers: bool, scale: str | None) -> str:
    lines = [f"# {TITLE}", "", "| Lesson | Its question |", "|---|---|"]
    for path, cell in openings.items():
        title = cell.source.splitlines()[0].lstrip("# ")
        question = re.search(r"^\*\*(.+?)\*\*$", cell.source, re.M | re.S)
        lines.append(f"| [{title}]({path}) | {' '.join(question[1].split()) if question else ''} |")
    lines += [
        "",
        "Drag a 3D figure to turn it, and move a slider to explore.",
        "**These pages show the answers and rubrics.**"
        if answers
        else "The exercises are left blank: solve and check them in the course's notebooks.",
    ]
    if scale not in (None, "laptop"):
        lines.append(f"The code ran at {scale} scale, so its numbers differ from the text's.")
    return "\n".join(lines) + "\n"


def _add_scripts(sources: Path) -> None:
    """One local copy of each, for all pages."""
    write_text(sources / "plotly.min.js", get_plotlyjs())
    write_text(sources / "figures.js", read_view_script())
    unused = shutil.ignore_patterns("localization", "SVG", "otf", "eot")
    mathjax = Path(jupyter_server_mathjax.__file__).with_name("static")
    shutil.copytree(mathjax, sources / "mathjax", ignore=unused)

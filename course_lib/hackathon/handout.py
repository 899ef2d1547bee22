"""The folder that every team gets, and what its starter scores untouched."""

import re
import shutil
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory

import nbformat
import papermill

from ..files import write_text
from ..outputs import OutputError
from ..teaching.build import starters
from .event import new_folder
from .pack import FILES, Pack, open_pack
from .submissions import SUFFIX, read_metadata

TEMPLATE = Path(__file__).parent / "team_template"


def write_pack(event: Path, folder: Path, course: Path) -> None:
    """The data, the starter from `course`'s masters, a read-me and the report's template."""
    pack = open_pack(event)
    starter = _starter(pack, course)
    with new_folder(folder) as draft:
        for file in FILES:  # by name, so that nothing else of the organiser's can come along
            shutil.copyfile(event / file, draft / file)
        write_text(draft / "starter.ipynb", nbformat.writes(starter) + "\n")
        for page in TEMPLATE.glob("*.md"):
            text = Template(page.read_text(encoding="utf-8")).substitute(_facts(pack))
            write_text(draft / page.name, text)


def run_baseline(folder: Path, out: Path, course: Path) -> None:
    """Run the course's untouched starter on the pack in `folder`, and keep its submission."""
    pack = open_pack(folder)
    metadata = read_metadata(out)
    is_legacy_baseline = out.stem == "baseline" and "event" in metadata  # 0.3.0 named no author
    if out.exists() and metadata.get("author") != "baseline" and not is_legacy_baseline:
        raise OutputError(
            f"Refusing to overwrite {out}: `course3d hackathon baseline` did not write it. "
            "Move or delete it, or choose another output path."
        )
    with TemporaryDirectory() as scratch:
        nbformat.write(_starter(pack, course), path := Path(scratch, "starter.ipynb"))
        settings = {"TEAM": "baseline", "PACK": str(folder.resolve())}
        try:
            papermill.execute_notebook(path, None, settings, cwd=scratch)
        except papermill.PapermillExecutionError as error:
            raise ValueError(f"The starter failed with {error.ename}: {error.evalue}") from error
        pack.form.write(pack.form.read(Path(scratch, f"baseline{SUFFIX}")), out, author="baseline")
    print(f"{out} is a valid submission for event {pack.event}.")


def _starter(pack: Pack, course: Path) -> nbformat.NotebookNode:
    name = f"hackathon/{pack.track.name}"
    if (starter := starters(course, [name]).get(name)) is None:
        raise ValueError(
            f"There is no solutions/{name}.py in {course.resolve()}. "
            "Run this in the course's folder, or give --course."
        )
    for cell in starter.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            for parameter, value in {"TEAM": "unnamed", "PACK": ".", "SCALE": pack.scale}.items():
                cell.source = re.sub(rf"(?m)^({parameter} =) \S+", rf'\1 "{value}"', cell.source)
    return starter


def _facts(pack: Pack) -> dict[str, object]:
    fields = (
        f"| `{name}` | `{(len(pack.test), *field.shape)}` "
        f"| {'whole' if field.whole else 'real'} numbers from {field.low:g} to {field.high:g} |"
        for name, field in pack.form.fields.items()
    )
    return {
        "title": pack.track.title,
        "track": pack.track.name,
        "event": pack.event,
        "metric": pack.track.metric,
        "better": "higher" if pack.track.higher_is_better else "lower",
        "train": pack.train,
        "test": pack.test,
        "fields": "\n".join(fields),
        "most_bytes": f"{pack.form.most_bytes:,}",
    }

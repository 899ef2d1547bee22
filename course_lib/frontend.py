"""Where the code is running: in a script, in a notebook that someone watches, or in a batch."""

import os
import sys
from pathlib import Path
from typing import Any


def kernel() -> Any:
    """The Jupyter kernel of this process, or None."""
    ipython = sys.modules.get("IPython")
    return getattr(ipython and ipython.get_ipython(), "kernel", None)


def in_colab() -> bool:
    return "google.colab" in sys.modules


def is_watched() -> bool:
    """Whether a person is at the notebook. papermill and nbgrader accept no keyboard input."""
    return in_colab() or bool(getattr(kernel(), "_allow_stdin", False))


def has_lab_extension() -> bool:
    """Whether a Jupyter server started this kernel, and serves the extension in `viz`."""
    if "JPY_SESSION_NAME" not in os.environ or in_colab():
        return False
    from jupyter_core.paths import jupyter_path

    return any(Path(path, "course3d").is_dir() for path in jupyter_path("labextensions"))


def show_html(html: str, text: str) -> None:
    """Show `html` in a notebook, and `text` anywhere else."""
    if kernel() is None:
        print(text)
        return
    from IPython.display import display

    display({"text/html": html, "text/plain": text}, raw=True)

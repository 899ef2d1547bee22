"""JupyterLab's settings for the course, as `make lab` passes them."""

import os
from importlib.util import find_spec
from pathlib import Path

c = get_config()  # noqa: F821

# Serve the figure extension from the library itself, since an editable installation omits the
# data files of pyproject.toml. Kernels inherit the variable.
if library := find_spec("course_lib"):
    paths = [str(Path(library.origin).with_name("viz")), os.environ.get("JUPYTER_PATH")]
    os.environ["JUPYTER_PATH"] = os.pathsep.join(filter(None, paths))

# Open3D brings Dash, whose old extension would greet every student with "Build Recommended".
c.ServerApp.tornado_settings = {"page_config_data": {"buildCheck": False, "buildAvailable": False}}
# A browser that is busy drawing can miss a ping, and would then lose the rest of Run All.
c.ServerApp.tornado_settings["ws_ping_interval"] = 0
# The course works offline.
c.LabApp.news_url = None
c.LabApp.check_for_updates_class = "jupyterlab.NeverCheckForUpdate"
c.LabApp.extension_manager = "readonly"

import os
import shutil
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parent.parent
LESSONS = sorted(master.stem for master in (ROOT / "solutions").glob("[0-9]*.py"))
HAS_CUDA = torch.cuda.is_available()
if not HAS_CUDA:
    os.environ["TRITON_INTERPRET"] = "1"  # read when Triton is imported


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Tests, and the kernels they start, never touch the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COURSE3D_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of real samples, which cannot be redistributed with the kit."""
    folder = Path(os.environ.get("COURSE3D_REAL_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("no real data: set COURSE3D_REAL_DATA to a folder of samples")
    return folder


@pytest.fixture(scope="session")
def bubblewrap():
    if shutil.which("bwrap") is None:
        pytest.skip("needs bubblewrap, which .ci/run installs")


@pytest.fixture
def two_threads():
    """`make test` runs on one, which would leave the sharing of a kernel's work untested."""
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.fixture
def cuda():
    """A GPU if there is one, or else an emulated one that runs the torch form of each kernel."""
    with nullcontext() if HAS_CUDA else import_module("cuda_emulator").emulate_cuda():
        yield torch.device("cuda")


@pytest.fixture
def triton_gpu():
    """Likewise, but the emulated GPU runs Triton's kernels, slowly, in the interpreter."""
    with nullcontext() if HAS_CUDA else import_module("cuda_emulator").emulate_cuda(True) as gpu:
        yield gpu


@pytest.fixture
def real_cuda():
    if not HAS_CUDA:
        pytest.skip("needs a CUDA device")
    return torch.device("cuda")


@pytest.fixture(scope="module")
def shared_session(tmp_path_factory):
    """One Jupyter kernel for all tests of a module."""
    directory = tmp_path_factory.mktemp("notebook")
    with import_module("kernel_session").start_session(directory) as session:
        yield session


@pytest.fixture(scope="module")
def browser():
    """Only for a module: Playwright's event loop is in papermill's way while it runs."""
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("needs Chromium, which .ci/run installs")
    with import_module("playwright.sync_api").sync_playwright() as playwright:
        flags = ["--enable-unsafe-swiftshader"]  # WebGL without a GPU
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    page = browser.new_page(viewport={"width": 1300, "height": 900})
    page.set_default_timeout(90_000)
    yield page
    page.close()

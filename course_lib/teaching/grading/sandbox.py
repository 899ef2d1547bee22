"""The bubblewrap command line that shows a process Python, this library, and nothing else."""

import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[2]
KERNELS = LIBRARY / "ops" / "kernels" / "__pycache__"
COMPILED = Path("/compiled-kernels")  # where the sandbox sees those; Numba needs a writable copy
SCRATCH_BYTES = 128 << 20
USER_ID = 65534
# The fork server needs these, inside its own user namespace, to create each worker's namespaces.
SERVER_OPTIONS = (
    "--uid",
    "0",
    "--gid",
    "0",
    "--cap-add",
    "CAP_SYS_ADMIN",
    "--cap-add",
    "CAP_SETFCAP",
)
_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives")


class NoSandboxError(ValueError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"Student code needs a sandbox, and {cause}. On Linux, install bubblewrap (`apt "
            "install bubblewrap`). On Windows, grade in WSL; on macOS, in a Linux container, as "
            "docs/grading-sandbox.md shows. With --unsafe-no-sandbox, student code runs with all "
            "of your rights."
        )
        self.cause = cause


def list_visible_paths() -> list[Path]:
    """Return what the sandbox mounts read-only, outer directories first."""
    packages = [p for p in sys.path if Path(p).name in ("site-packages", "dist-packages")]
    candidates = (*_SYSTEM, sys.prefix, sys.base_prefix, *packages, str(LIBRARY))
    return sorted({path for path in map(Path, candidates) if path.exists()})


def sandbox(secrets: Iterable[Path] = ()) -> list[str]:
    """What to put before a command. The `secrets` stay hidden even inside a system folder."""
    program = shutil.which("bwrap") if sys.platform == "linux" else None
    if program is None:
        raise NoSandboxError("this machine has none")
    shown = list_visible_paths()
    mounts = {path: ["--ro-bind", path, path] for path in shown}
    hidden = []
    for secret in {path.resolve() for path in (*secrets, LIBRARY.parent) if path.exists()}:
        for folder in shown:
            if folder.resolve() in secret.parents:
                inside = folder / secret.relative_to(folder.resolve())
                if inside not in mounts and secret.is_dir():
                    mounts[inside] = ["--tmpfs", inside]
                    hidden.append(inside)
                elif inside not in mounts:
                    mounts[inside] = ["--ro-bind", "/dev/null", inside]
    scratch = ["--size", SCRATCH_BYTES, "--tmpfs"]
    arguments = [
        program,
        *("--unshare-all", "--unshare-user", "--uid", USER_ID, "--gid", USER_ID),
        *("--cap-drop", "ALL", "--new-session", "--die-with-parent"),
        *("--proc", "/proc", "--dev", "/dev", *scratch, "/tmp", "--chdir", "/tmp"),
        *(word for path in sorted(mounts) for word in mounts[path]),  # outer folders first
        *(["--ro-bind", KERNELS, COMPILED, *scratch, KERNELS] if KERNELS.is_dir() else []),
        *(word for path in (*hidden, "/dev", "/") for word in ("--remount-ro", path)),
    ]
    command = [str(word) for word in arguments]
    trial = subprocess.run([*command, sys.executable, "-Sc", ""], capture_output=True, text=True)
    if trial.returncode:
        raise NoSandboxError(f"bubblewrap failed ({trial.stderr.strip()})")
    return command


def copy_compiled_kernels() -> None:
    """Fill Numba's cache directory, inside the sandbox. Outside it, do nothing."""
    for kernel in COMPILED.glob("*.nb?"):
        shutil.copy(kernel, KERNELS)

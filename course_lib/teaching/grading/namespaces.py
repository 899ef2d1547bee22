"""Giving a fork of the server the isolation that bubblewrap gives a new program. Linux only."""

import ctypes
import functools
import os
from pathlib import Path

from .sandbox import COMPILED, KERNELS, SCRATCH_BYTES, USER_ID, list_visible_paths

# From <linux/sched.h>, <linux/mount.h>, <linux/prctl.h> and <linux/capability.h>.
_CLONE_NEWNS, _CLONE_NEWCGROUP, _CLONE_NEWUTS = 0x20000, 0x2000000, 0x4000000
_CLONE_NEWIPC, _CLONE_NEWUSER = 0x8000000, 0x10000000
_CLONE_NEWPID, _CLONE_NEWNET = 0x20000000, 0x40000000
_MS_RDONLY, _MS_NOSUID, _MS_NODEV, _MS_NOEXEC = 1, 2, 4, 8
_MS_BIND, _MS_MOVE, _MS_REC, _MS_PRIVATE = 0x1000, 0x2000, 0x4000, 0x40000
_MNT_DETACH = 2
_PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 24, 38
_CAPABILITY_VERSION_3 = 0x20080522


def fork_into_pid_namespace() -> int:
    """Like `os.fork`, but the child is process 1 of a new PID namespace."""
    own_namespace = os.open("/proc/self/ns/pid", os.O_RDONLY)
    _call_libc("unshare", _CLONE_NEWPID)
    if child_id := os.fork():
        _call_libc("setns", own_namespace, _CLONE_NEWPID)  # or the next fork would join the child
    os.close(own_namespace)
    return child_id


def isolate_process() -> None:
    """Move this process into new namespaces with new scratch space, and drop its capabilities."""
    os.setsid()  # a signal to the process group must not reach the server
    flags = _CLONE_NEWNS | _CLONE_NEWCGROUP | _CLONE_NEWUTS | _CLONE_NEWIPC | _CLONE_NEWNET
    _call_libc("unshare", flags)
    process_directory = os.open("/proc/self", os.O_RDONLY)  # the new /proc is read-only
    _replace_mounts()
    # The new user namespace owns none of the namespaces above, so no mount can be undone.
    _call_libc("unshare", _CLONE_NEWUSER)
    id_map = f"{USER_ID} 0 1"
    opener = functools.partial(os.open, dir_fd=process_directory)
    for name, text in (("setgroups", "deny"), ("uid_map", id_map), ("gid_map", id_map)):
        with open(name, "w", encoding="ascii", opener=opener) as file:
            file.write(text)
    os.close(process_directory)
    _drop_capabilities()


def _replace_mounts() -> None:
    """Replace every mount of the server that is writable or shows its processes."""
    _mount("", "/", _MS_REC | _MS_PRIVATE)
    if COMPILED.is_dir():
        _unmount(KERNELS)
        _mount_scratch(KERNELS)
    _unmount(staging := Path("/dev/pts"))
    # The kernel mounts a new proc only while an old one is still mounted.
    _mount("proc", staging, _MS_RDONLY | _MS_NOSUID | _MS_NODEV | _MS_NOEXEC)
    _unmount("/proc")
    _mount(staging, "/proc", _MS_MOVE)
    _mount_scratch(staging)
    for path in list_visible_paths():  # Python or the library may be installed under /tmp
        if (
            path.is_relative_to("/tmp")
            and not (copy := staging / path.relative_to("/tmp")).exists()
        ):
            copy.mkdir(parents=True)
            _mount(path, copy, _MS_BIND | _MS_REC)
    _unmount("/tmp")
    _mount(staging, "/tmp", _MS_MOVE)
    _mount("devpts", "/dev/pts", _MS_NOSUID | _MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620")
    os.chdir("/tmp")


def _mount_scratch(target: Path) -> None:
    _mount("tmpfs", target, _MS_NOSUID | _MS_NODEV, f"size={SCRATCH_BYTES},mode=755")


def _unmount(target: str | Path) -> None:
    _call_libc("umount2", os.fsencode(target), _MNT_DETACH)


def _drop_capabilities() -> None:
    last_capability = int(Path("/proc/sys/kernel/cap_last_cap").read_bytes())
    for capability in range(last_capability + 1):
        _call_libc("prctl", _PR_CAPBSET_DROP, capability, 0, 0, 0)
    _call_libc("prctl", _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    header, empty_sets = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    _call_libc("capset", header, empty_sets)


def _mount(source: str | Path, target: str | Path, flags: int, options: str = "") -> None:
    """`source` is also the file system's type, which only a new mount reads."""
    name = os.fsencode(source)
    _call_libc("mount", name, os.fsencode(target), name, flags, options.encode())


@functools.cache
def _load_libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _call_libc(name: str, *arguments: object) -> None:
    converted = [ctypes.c_ulong(value) if isinstance(value, int) else value for value in arguments]
    if getattr(_load_libc(), name)(*converted) != 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{name}{arguments} failed: {os.strerror(code)}")

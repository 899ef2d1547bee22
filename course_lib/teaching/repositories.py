"""Deciding, without the network, whether a git address names the course's own repository."""

import os
import posixpath
import re
import subprocess
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

_SCP_ADDRESS = re.compile(r"(?:[^/@]+@)?([^/:]{2,}):(?!//)(.+)")  # user@host:path


class _Repository(NamedTuple):
    host: str  # empty for a repository on this machine
    path: str


def is_own_repository(course_directory: Path, address: str) -> bool:
    """Return whether `address` is the repository of `course_directory`, or one of its remotes.

    The remotes of a remote on this machine count too.
    """
    target = _parse_address(address, Path.cwd())
    pending, visited = [_locate_repository(course_directory)], set()
    while pending:
        if _is_same_repository(repository := pending.pop(), target):
            return True
        if repository not in visited and not repository.host:
            visited.add(repository)
            pending += _list_remotes(Path(repository.path))
    return False


def _is_same_repository(own: _Repository, target: _Repository) -> bool:
    if own.path != target.path or not (own.host and target.host):
        return own == target
    # SSH often uses another host name, or an alias: ssh.github.com, github.com-work, work.
    return target.host in own.host or "." not in own.host


def _parse_address(address: str, base_directory: Path) -> _Repository:
    """Normalize `address`: drop its scheme, user, port, letter case and `.git` suffix."""
    if match := _SCP_ADDRESS.fullmatch(address):
        address = f"ssh://{match[1]}/{match[2]}"
    if "://" not in address:
        return _locate_repository(base_directory / Path(address).expanduser())
    parts = urlsplit(address)
    if parts.scheme == "file":
        return _locate_repository(Path(url2pathname(parts.path)))
    path = posixpath.normpath(unquote(parts.path)).strip("/").lower().removesuffix(".git")
    return _Repository((parts.hostname or "").rstrip(".").removeprefix("www."), path)


def _locate_repository(directory: Path) -> _Repository:
    """Identify a local repository by its git directory, which all its worktrees share."""
    directory = directory.resolve()
    if not directory.exists() and Path(f"{directory}.git").exists():  # as `git clone` does
        directory = Path(f"{directory}.git")
    git_directory = _run_git(directory, "rev-parse", "--git-common-dir").strip()
    return _Repository("", str((directory / git_directory).resolve()))


def _list_remotes(git_directory: Path) -> list[_Repository]:
    """Return the fetch and push addresses, both as configured and after `insteadOf` rewriting."""
    rewritten = re.findall(r"\t(.+) \((?:fetch|push)\)", _run_git(git_directory, "remote", "-v"))
    settings = _run_git(git_directory, "config", "--list")
    configured = re.findall(r"^remote\..+?\.(?:push)?url=(.+)", settings, re.MULTILINE)
    base_directory = git_directory.parent if git_directory.name == ".git" else git_directory
    return [_parse_address(address, base_directory) for address in {*rewritten, *configured}]


def _run_git(directory: Path, *arguments: str) -> str:
    """Return the standard output, or "" if `directory` is not in a repository."""
    if not directory.is_dir():
        return ""
    environment = os.environ | {"LC_ALL": "C"}
    try:
        result = subprocess.run(
            ["git", *arguments], cwd=directory, env=environment, capture_output=True
        )
    except FileNotFoundError as error:
        raise ValueError("--git needs the program git, which is not on PATH.") from error
    if result.returncode and b"not a git repository" not in result.stderr:
        cause = os.fsdecode(result.stderr).partition("\n")[0]
        raise ValueError(f"git cannot read the repository in {directory}: {cause}")
    return os.fsdecode(result.stdout)

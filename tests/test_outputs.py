"""The lock and the manifest of an output directory."""

import itertools
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from course_lib.outputs import OutputDirectory, OutputError, compute_fingerprint, lock_directory


def sync_files(root, files, **options):
    with OutputDirectory(root, "site", **options) as output:
        return output.sync_files(files)


def read_files(root):
    """Return the content of every file by name, except the lock and the manifest."""
    paths = (path for path in root.rglob("*") if path.is_file())
    files = {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}
    return {k: v for k, v in files.items() if k not in (".course3d.lock", ".course3d-site.json")}


def test_an_edited_file_survives_every_sync(tmp_path):
    sync_files(tmp_path, {"a": b"1", "b": b"1"})
    (tmp_path / "a").write_text("mine")
    for files in ({"b": b"2"}, {"a": b"3", "b": b"3"}, {"a": b"4", "b": b"4"}):
        assert len(sync_files(tmp_path, files)) == 1
        assert read_files(tmp_path) == {"a": b"mine", "b": files["b"]}


def test_a_directory_with_other_files_is_refused_unchanged(tmp_path):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(OutputError, match="did not write"):
        sync_files(tmp_path, {"b": b"1"})
    with pytest.raises(OutputError, match="is a file"):
        sync_files(tmp_path / "a", {"b": b"1"})
    assert list(tmp_path.iterdir()) == [tmp_path / "a"]


@pytest.mark.parametrize("name", ["file", "file/child", "directory", "link", "outside/new", "../x"])
def test_a_users_path_is_neither_written_nor_removed(tmp_path, name):
    root = tmp_path / "out"
    (root / "directory").mkdir(parents=True)
    (root / "file").write_text("mine")
    (root / "link").symlink_to(root / "absent")
    (root / "outside").symlink_to(tmp_path)
    with OutputDirectory(root, "site", require_empty=False) as output:
        with pytest.raises(OutputError, match="Refusing to overwrite"):
            output.write_file(name, "new")
        with pytest.raises(OutputError, match="Refusing to overwrite"):
            output.remove_file(name)
    assert read_files(root) == {"file": b"mine"}
    assert list(tmp_path.iterdir()) == [root]


def test_the_manifest_of_0_3_0_is_read(tmp_path):
    (tmp_path / "a").write_bytes(b"1")
    (tmp_path / ".course3d-site.json").write_text(json.dumps({"a": "6b86b273ff34fce1"}))
    assert compute_fingerprint(b"1") == "6b86b273ff34fce1"
    sync_files(tmp_path, {"b": b"2"})
    assert read_files(tmp_path) == {"b": b"2"}


def test_legacy_files_are_adopted_once(tmp_path):
    for name in ("a.html", "b.html", "mine.txt"):
        (tmp_path / name).write_bytes(b"old")
    options = {"find_legacy_files": lambda root: root.glob("*.html")}
    sync_files(tmp_path, {"a.html": b"new"}, **options)
    (tmp_path / "a.html").write_bytes(b"edited")
    sync_files(tmp_path, {"a.html": b"newer"}, **options)
    assert read_files(tmp_path) == {"a.html": b"edited", "mine.txt": b"old"}


def test_the_lock_excludes_others_until_its_holder_is_killed(tmp_path):
    code = (
        "import pathlib, sys; from course_lib.outputs import lock_directory\n"
        "with lock_directory(pathlib.Path(sys.argv[1])): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], **pipes) as holder:
        holder.stdout.readline()
        with pytest.raises(OutputError, match="is locked"):
            sync_files(tmp_path, {"a": b"1"})
        holder.kill()
    with lock_directory(tmp_path), pytest.raises(OutputError, match="is locked"):
        sync_files(tmp_path, {"a": b"1"})
    assert read_files(tmp_path) == {}


@pytest.mark.parametrize("seed", range(3))
def test_a_sync_recovers_from_a_kill_at_any_point(tmp_path, monkeypatch, seed):
    """A copy taken before and after each rename or removal is what a kill there would leave."""
    rng, root, snapshots = random.Random(seed), tmp_path / "out", []
    counter = itertools.count()

    def generate_files():
        names = rng.sample(["a", "b", "c/d", "c/e", "f/g/h"], 3)
        return {name: bytes([rng.randrange(3)]) for name in names}

    def add_snapshots(operation):
        def wrapper(*arguments, **options):
            snapshots.append(shutil.copytree(root, tmp_path / str(next(counter))))
            operation(*arguments, **options)
            snapshots.append(shutil.copytree(root, tmp_path / str(next(counter))))

        return wrapper

    with monkeypatch.context() as patch:
        for method in ("replace", "unlink"):
            patch.setattr(Path, method, add_snapshots(getattr(Path, method)))
        for _ in range(2):
            sync_files(root, generate_files())
    assert len(snapshots) > 20
    for snapshot in snapshots:
        expected = generate_files()
        sync_files(snapshot, expected)
        assert read_files(snapshot) == expected


def test_an_incomplete_journal_line_is_ignored(tmp_path):
    sync_files(tmp_path, {"a": b"1"})
    (tmp_path / "b").write_bytes(b"1")
    lines = ['["a", "6b8', json.dumps(["b", compute_fingerprint(b"1")]), '["c']
    (tmp_path / ".course3d-site.journal").write_text("\n".join(lines))
    sync_files(tmp_path, {"a": b"2"})
    assert read_files(tmp_path) == {"a": b"2"}

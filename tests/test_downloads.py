"""Downloads, from a server on this machine. No test contacts a real address."""

import hashlib
import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from course_lib import data
from course_lib.cli import main
from course_lib.data.public import downloading
from course_lib.data.public.catalogue import SOURCES, Archive, home_of
from course_lib.data.public.layouts import LAYOUTS
from course_lib.outputs import lock_directory

REAL_SOURCES = dict(SOURCES)
TETRAHEDRON = "OFF\n4 4 0\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n3 0 2 1\n3 0 1 3\n3 0 3 2\n3 1 2 3\n"
FILES = {f"Set/{c}/{s}/{c}_1.off": TETRAHEDRON for c in ("bed", "sofa") for s in ("train", "test")}


def zipped(files=FILES):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)  # with a fixed date
    return buffer.getvalue()


def tarred(files=FILES):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


class Host(SimpleHTTPRequestHandler):
    def copyfile(self, source, output):
        if "stalls" in self.path:
            self.server.released.wait(10)
        else:
            output.write(source.read(100 if "breaks" in self.path else -1))

    def log_request(self, *_):
        self.server.requests.append(self.path)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE3D_CACHE", str(tmp_path / "cache"))
    for name, source in REAL_SOURCES.items():  # so that no slip can reach a real host
        monkeypatch.setitem(SOURCES, name, replace(source, archives=()))
    return lambda: [
        path.name
        for path in (tmp_path / "cache").rglob("*")
        if path.is_file() and path.suffix != ".lock"
    ]


@pytest.fixture
def host(tmp_path, monkeypatch, cache):
    """A server, whose `offer` makes "modelnet10" the given files."""
    (tmp_path / "www").mkdir()
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), partial(Host, directory=tmp_path / "www"))
    server.requests, server.released = [], threading.Event()

    def offer(files, checksum="right"):
        archives = []
        for name, content in files.items():
            if content is not None:
                (tmp_path / "www" / name).write_bytes(content)
            right = hashlib.sha256(content or b"").hexdigest()
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            archives.append(Archive(url, right if checksum == "right" else checksum))
        SOURCES["modelnet10"] = replace(SOURCES["modelnet10"], archives=tuple(archives))

    server.offer = offer
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.released.set()
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_a_set_is_fetched_once_and_then_loads_by_name(host, cache, pack):
    host.offer({"set.archive": pack(FILES | {"__MACOSX/Set/bed/train/._bed_1.off": "junk"})})
    with pytest.raises(ValueError, match="course3d data download modelnet10"):
        data.load("modelnet10")
    assert data.download("modelnet10") == data.download("modelnet10") == home_of("modelnet10")
    assert len(host.requests) == 1
    assert "set.archive" not in cache()
    assert data.load("modelnet10").classes == ("bed", "sofa")


def test_the_terms_come_before_any_request(host, capsys, monkeypatch):
    host.offer({"set.zip": zipped()})
    command = ["data", "download", "modelnet10"]
    assert main(command) == 1
    printed = capsys.readouterr()
    assert "academic research" in printed.out and "--yes" in printed.err
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda _: "")
    assert main(command) == 1 and not host.requests
    assert main([*command, "--yes"]) == main(["data"]) == 0
    assert "modelnet10       ready" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "content", "checksum", "words"),
    [
        ("set.zip", zipped(), "sha256:" + "0" * 64, "does not match"),
        ("gone.zip", None, "right", "404"),
        ("breaks.zip", zipped(), "right", "could not be downloaded"),
        ("stalls.zip", zipped(), "right", "timed out"),
        ("set.zip", b"<!DOCTYPE html><p>Please log in", None, "web page"),
        ("set.zip", b"version https://git-lfs.github.com/spec/v1", None, "Git LFS"),
        ("set.zip", zipped()[:-30], None, "cut short"),
        ("set.zip", zipped().replace(b"3 0 2 1", b"3 0 2 2"), None, "Bad CRC"),
        ("set.tar", tarred()[:-60], None, "set.tar"),
        ("set.zip", zipped(FILES | {"../outside.txt": ""}), None, "leave the folder"),
        ("set.tar", tarred(FILES | {"a/../../outside.txt": ""}), None, "leave the folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_download_is_refused_and_leaves_nothing(
    host, cache, monkeypatch, name, content, checksum, words
):
    monkeypatch.setattr(downloading, "TIMEOUT", 0.2 if "stalls" in name else 30)
    host.offer({name: content}, checksum)
    with pytest.raises(ValueError, match=words):
        data.download("modelnet10")
    assert not cache() and not home_of("modelnet10").exists()


def test_a_second_try_fetches_only_what_is_missing(host):
    beds, sofas = (zipped({n: t for n, t in FILES.items() if c in n}) for c in ("bed", "sofa"))
    host.offer({"beds.zip": beds, "sofas.zip": None})
    with pytest.raises(ValueError, match="--archive"):
        data.download("modelnet10")
    host.offer({"beds.zip": beds, "sofas.zip": sofas})
    data.download("modelnet10")
    assert host.requests == ["/beds.zip", "/sofas.zip", "/sofas.zip"]


def test_the_users_archive_replaces_the_download_and_is_kept(host, tmp_path, cache):
    host.offer({"set.zip": None})
    (mine := tmp_path / "mine.zip").write_bytes(zipped())
    with pytest.raises(ValueError, match="this is not kitti"):
        data.download("kitti", [mine])
    assert not cache()
    assert main(["data", "download", "modelnet10", "--archive", str(mine)]) == 0
    assert mine.read_bytes() == zipped() and not host.requests
    assert len(data.load("modelnet10").test) == 2


def test_a_full_disk_is_noticed_before_unpacking(tmp_path, cache, monkeypatch):
    (mine := tmp_path / "mine.zip").write_bytes(zipped())
    usage = downloading.shutil.disk_usage(tmp_path)._replace(free=10)
    monkeypatch.setattr("shutil.disk_usage", lambda _: usage)
    with pytest.raises(OSError, match="COURSE3D_CACHE"):
        data.download("modelnet10", [mine])
    assert not cache()


def test_a_set_without_an_address_says_how_to_get_it(cache):
    with pytest.raises(ValueError, match="votenet"):
        data.download("scannet")
    for source in REAL_SOURCES.values():
        assert source.layout in LAYOUTS
        assert bool(source.archives) != bool(source.by_hand)


def test_one_download_of_a_set_runs_at_a_time(cache, tmp_path):
    (archive := tmp_path / "set.zip").write_bytes(zipped())
    parent_directory = home_of("modelnet10").parent
    with lock_directory(parent_directory, "modelnet10"), pytest.raises(ValueError, match="locked"):
        downloading.download("modelnet10", [archive])
    (stale_directory := parent_directory / ".modelnet10.unpacking-x").mkdir()
    with lock_directory(parent_directory, "modelnet40"):
        assert downloading.download("modelnet10", [archive]).is_dir()
    assert not stale_directory.exists()

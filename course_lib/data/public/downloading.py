"""Fetching and unpacking a public set, so that the cache holds all of it or none."""

import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path, PureWindowsPath

from tqdm import tqdm

from ...outputs import lock_directory
from .catalogue import Archive, home_of, source_named
from .layouts import recognise

TIMEOUT = 30  # seconds of silence from a host


def download(name: str, archives: Sequence[str | Path] = ()) -> Path:
    """Put the public set `name` in the cache, and return its folder.

    `archives` that you already have take the place of the download, and are left as they are.
    """
    source, home = source_named(name), home_of(name)
    if home.is_dir():
        if archives:
            raise ValueError(f"{name} is already in {home}. Delete that folder to replace it.")
        return home
    if not archives and not source.archives:
        raise ValueError(
            f"{name} has no open address. {source.by_hand} Then use its folder, or pass --archive."
        )
    with lock_directory(home.parent, name):
        if not home.is_dir():  # another download may have just ended
            _install_archives(name, archives)
    return home


def _install_archives(name: str, archives: Sequence[str | Path]) -> None:
    source, home = source_named(name), home_of(name)
    # Finished archives outlive a failure, so that a second try fetches only the rest.
    store = home.with_name(f"{name}.archives")
    paths = [Path(path).expanduser() for path in archives]
    paths = paths or [_fetch(archive, store) for archive in source.archives]
    for stale_directory in home.parent.glob(f".{name}.unpacking-*"):  # of a killed download
        shutil.rmtree(stale_directory)
    with tempfile.TemporaryDirectory(prefix=f".{name}.unpacking-", dir=home.parent) as scratch:
        draft = Path(scratch) / name
        draft.mkdir()
        for path in paths:
            try:
                _unpack(path, draft)
            except ValueError:
                if not archives:  # it had no checksum, and would fail again on every try
                    path.unlink()
                raise
        found = recognise(draft)
        if found is None or found[0] != source.layout:
            names = ", ".join(path.name for path in paths)
            raise ValueError(f"{names}: this is not {name}, whose layout is {source.layout!r}.")
        draft.rename(home)
    if not archives:
        shutil.rmtree(store)


def _fetch(archive: Archive, store: Path) -> Path:
    import pooch

    downloader = pooch.HTTPDownloader(progressbar=True, timeout=TIMEOUT, chunk_size=2**20)
    name = archive.url.rpartition("/")[2]
    try:
        return Path(
            pooch.retrieve(archive.url, archive.checksum, name, store, downloader=downloader)
        )
    except (OSError, ValueError) as error:  # the network's errors, and a wrong checksum
        raise ValueError(
            f"{archive.url} could not be downloaded: {error}\n"
            "If you can get the archive another way, pass it with --archive."
        ) from error


def _unpack(path: Path, folder: Path) -> None:
    try:
        if tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                _inspect(path, folder, ((member.name, member.size) for member in tar))
                tar.extractall(folder, tqdm(tar.getmembers(), "Unpacking"), filter="data")
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as zipped:
                _inspect(path, folder, ((m.filename, m.file_size) for m in zipped.infolist()))
                zipped.extractall(folder, tqdm(zipped.namelist(), "Unpacking"))
        else:
            raise ValueError(
                f"{path} is not a whole zip or tar archive. It may have been cut short, or be a "
                "web page or a Git LFS pointer saved under the archive's name."
            )
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} cannot be unpacked: {error}") from error


def _inspect(path: Path, folder: Path, entries: Iterable[tuple[str, int]]) -> None:
    needed = 0
    for name, size in entries:
        entry = PureWindowsPath(name)  # knows both slashes, and drives
        if entry.anchor or ".." in entry.parts:
            raise ValueError(f"{path} is refused: its entry {name!r} would leave the folder.")
        needed += size
    if needed > (free := shutil.disk_usage(folder).free):
        raise OSError(
            f"{path} unpacks to {needed / 1e9:.1f} GB, but {free / 1e9:.1f} GB are free. "
            "Set COURSE3D_CACHE to a folder on a larger disk."
        )

"""Finding a data set by name or folder."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import torch

from ..geometry.cleaning import UP_AXES, to_z_up
from ..scales import by_scale
from .clips import load_clips
from .dataset import Dataset, Samples
from .flying import load_flying
from .pictures import load_pictures
from .poses import load_poses
from .public.catalogue import path_of
from .public.layouts import LAYOUTS, recognise
from .public.preparing import bad_files
from .public.records import Collection
from .public.scans import browse_files
from .public.stacking import stack
from .scenes import load_rooms, load_streets
from .scenes.views import load_room_views, load_street_views
from .shapes import load_shapes
from .street_pairs import load_street_pairs
from .volumes import load_volumes
from .voxel_shapes import load_voxels

BUILT_IN: dict[str, Callable[[str], Dataset]] = {
    "shapes": load_shapes,
    "rooms": load_rooms,
    "streets": load_streets,
    "room-views": load_room_views,
    "street-views": load_street_views,
    "poses": load_poses,
    "flying": load_flying,
    "street-pairs": load_street_pairs,
    "clips": load_clips,
    "volumes": load_volumes,
    "voxels": load_voxels,
    "pictures": load_pictures,
}


def load(
    source: str | Path = "shapes",
    scale: str = "laptop",
    up: str = "z",
    *,
    skip_bad: bool = False,
    **options: Any,
) -> Dataset:
    """A built-in set, a downloaded public set or a folder, as tensors with z up.

    For your own files, `up` is their up axis, such as "y", and `options` are those of `read`.
    Files that cannot be read are an error. With `skip_bad` each is left out with a warning,
    unless they outnumber the others.
    """
    by_scale(scale, 0, 0, 0)  # a misspelt scale should not wait for the files
    settings = {"source": source, "scale": scale, "up": up, "options": options}
    if isinstance(source, str) and source in BUILT_IN:
        _refuse_settings(source, (), up, options)
        return replace(BUILT_IN[source](scale), loaded_with=settings)
    dataset = _load_folder(source, scale, up, options)
    good = len({*dataset.train_files, *dataset.test_files})
    if len(dataset.skipped) > (good if skip_bad else 0):
        raise bad_files(dataset.skipped)
    for fault in dataset.skipped:
        warnings.warn(f"Skipped {fault}", stacklevel=2)
    return replace(dataset, loaded_with=settings | {"source": str(path_of(source).resolve())})


def _load_folder(source: str | Path, scale: str, up: str, options: dict[str, Any]) -> Dataset:
    name, folder = _find(source)
    layout = LAYOUTS[name]
    _refuse_settings(source, layout.settings, up, options)
    if layout.browse:
        return stack(layout.browse(folder, **options), scale, up)
    assert layout.load
    dataset = layout.load(folder, scale, **options)
    if scale == "smoke":
        train, train_files = _few(dataset.train, dataset.train_files, 6)
        test, test_files = _few(dataset.test, dataset.test_files, 3)
        dataset = replace(
            dataset, train=train, test=test, train_files=train_files, test_files=test_files
        )
    if up == "z":
        return dataset
    train, test = (
        split.replace(points=torch.from_numpy(to_z_up(split.points, up)).contiguous())
        for split in (dataset.train, dataset.test)
    )
    return replace(dataset, train=train, test=test)


def _few(samples: Samples, files: tuple[Path, ...], most: int) -> tuple[Samples, tuple[Path, ...]]:
    """The first samples of each class, in their order, and their files."""
    kept = torch.zeros(len(samples), dtype=torch.bool)
    for label in samples.labels.unique():
        kept[(samples.labels == label).nonzero()[:most]] = True
    return samples[kept], tuple(compress(files, kept.tolist()))


def browse(source: str | Path, **options: Any) -> Collection:
    """A set of scans, volumes or flow pairs, or one file, to read item by item at full size."""
    if (path := Path(source).expanduser()).is_file():
        return browse_files(path, **options)
    if source in BUILT_IN and not path.is_dir():
        raise ValueError(f"{source} is built in, and has no files to browse. Use data.load.")
    name, folder = _find(source)
    if (browser := LAYOUTS[name].browse) is None:
        raise ValueError(f"{source} holds single objects ({name}), not scans. Use data.load.")
    _refuse_settings(source, LAYOUTS[name].settings, "z", options)
    return browser(folder, **options)


def holds_objects(source: str | Path) -> bool:
    """Whether `source` is a set of single objects with class labels, not of scans or volumes."""
    if source in BUILT_IN:
        return source == "shapes"
    return not Path(source).expanduser().is_file() and LAYOUTS[_find(source)[0]].load is not None


def _find(source: str | Path) -> tuple[str, Path]:
    folder = path_of(source)
    if folder.is_file():
        raise ValueError(f"{source} is one file. Give a folder; if this is an archive, unpack it.")
    if not folder.is_dir():
        raise ValueError(
            f"{source} was not found: there is no file or directory {folder.absolute()}, and no "
            f"built-in set of that name ({', '.join(BUILT_IN)}). `course3d data` lists the public "
            "sets."
        )
    if (found := recognise(folder.resolve())) is None:
        raise ValueError(
            f"{source} has no layout that is known here. For your own objects, make a folder for "
            "each class, or give train.npz and test.npz. docs/data.md lists the other layouts."
        )
    return found


def _refuse_settings(
    source: str | Path, allowed: tuple[str, ...], up: str, options: dict[str, Any]
) -> None:
    if up not in UP_AXES:
        raise ValueError(f"The up axis must be one of {', '.join(UP_AXES)}, not {up!r}.")
    if up != "z" and "up" not in allowed:
        raise ValueError(f"The up axis of {source} is known, and is handled. Leave `up` out.")
    if options and "options" not in allowed:
        raise ValueError(f"The layout of {source} is known. Leave out {', '.join(options)}.")

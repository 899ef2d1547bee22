"""From files of single objects to even clouds of one size in the unit sphere."""

import contextlib
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from ... import ops
from ...geometry import Mesh, PointCloud, Volume, to_unit_sphere
from ...geometry.surface import spread_over_faces
from ..cache import cached
from ..dataset import Samples
from .folders import reading

VERSION = 3  # raise it whenever a loader's result changes: it names the cache
POINTS = 1024
_SPARE = 2  # points drawn from a cloud for each one that farthest point sampling keeps
_BATCH = 32

Shape = PointCloud | Mesh | Volume


def to_cloud(shape: Shape, count: int = POINTS) -> torch.Tensor:
    """One object as the loaders prepare it for a classifier: `(count, 3)` in the unit sphere."""
    return _thin([_draw(shape, count)], count).points[0]


def with_rows(points: np.ndarray, count: int = POINTS) -> tuple[torch.Tensor, torch.Tensor]:
    """As `to_cloud` of `points` `(N, 3)`, and the rows `(count,)` that it kept."""
    numbered = PointCloud(points, labels=np.arange(len(points)))
    sample = _thin([_draw(numbered, count)], count, parts=True)[0]
    return sample.points, sample.parts


def prepare_objects(
    paths: Sequence[Path], read: Callable[[Path], Shape], count: int = POINTS, parts: bool = False
) -> tuple[Samples, list[Path], list[str]]:
    """As `from_files`, with `.points` `(n, count, 3)`, and `.parts` from the labels if asked."""

    def join(clouds: Iterator[PointCloud]) -> Samples:
        batches = iter(lambda: list(islice(clouds, _BATCH)), [])
        return Samples.join([_thin(batch, count, parts) for batch in batches])

    settings = (count, parts, options_of(read))
    return from_files(paths, lambda path: [_draw(read(path), count)], join, settings)


def from_files[T](
    paths: Sequence[Path],
    prepare: Callable[[Path], list[T]],
    join: Callable[[Iterator[T]], Samples],
    settings: object,
    related: Sequence[Path] = (),
) -> tuple[Samples, list[Path], list[str]]:
    """The cached samples of `paths`, the file behind each, and what is wrong with the other files.

    `prepare` gives a file's items, and `join` makes a sample of each. A change to a `related`
    file, such as one of labels, also renews the cache.
    """
    notes: dict[str, list] = {"numbers": [], "faults": []}

    def items() -> Iterator[T]:
        for number, path in enumerate(progress(paths)):
            try:
                with reading(path):
                    made = prepare(path)
            except ValueError as error:  # go on, so that one run names every bad file
                notes["faults"].append(str(error))
                continue
            notes["numbers"] += [number] * len(made)
            yield from made
        if not notes["numbers"]:
            raise bad_files(notes["faults"])

    def make() -> Samples:
        samples = join(items())
        text = bytearray(json.dumps(notes).encode())
        return samples.replace(notes=torch.frombuffer(text, dtype=torch.uint8))

    samples = remembered([*paths, *related], (settings, len(paths)), make)
    kept = json.loads(samples.tensors.pop("notes").numpy().tobytes())
    return samples, [paths[number] for number in kept["numbers"]], kept["faults"]


def bad_files(faults: Sequence[str]) -> ValueError:
    more = [f"... and {len(faults) - 10} more."] * (len(faults) > 10)
    return ValueError("\n".join(["Mend or remove these files:", *faults[:10], *more]))


def remembered(paths: Iterable[Path], settings: object, make: Callable[[], Samples]) -> Samples:
    """`make()`, cached until one of `paths` or the `settings` change."""
    digest = hashlib.sha256(repr(settings).encode())
    for path in paths:
        digest.update(ascii((str(path), os.access(path, os.R_OK))).encode())
        with contextlib.suppress(OSError):  # reading it will say what is wrong
            status = path.stat()
            digest.update(ascii((status.st_size, status.st_mtime_ns)).encode())
    return cached(f"prepared-v{VERSION}-{digest.hexdigest()[:20]}", make)


def options_of(read: Callable[..., object]) -> dict[str, object]:
    """The options that were bound to a reader with `partial`."""
    return getattr(read, "keywords", {})


def progress[T](items: Sequence[T]) -> Iterable[T]:
    """A bar for jobs that turn out to be long. nbgrader reads anything on stderr as a failure."""
    pause = 0.5 if sys.stdout.isatty() else 10
    return tqdm(items, "Preparing", file=sys.stdout, delay=3, mininterval=pause)


def some_rows(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` of `size` rows in random order. None is taken twice until all have been taken."""
    return np.resize(rng.choice(size, min(size, count), replace=False), count)


def _draw(shape: Shape, count: int) -> PointCloud:
    """Between `count` and `_SPARE * count` points, centred while they are still float64."""
    if isinstance(shape, Mesh) and len(shape.faces):
        return PointCloud(to_unit_sphere(spread_over_faces(shape, count).take(_shuffle(count), 0)))
    if isinstance(shape, Volume):
        if shape.values.ndim != 3 or not np.isin(shape.values, (0, 1)).all():
            raise ValueError("a volume of intensities has no surface until you threshold it.")
        shape = PointCloud(np.argwhere(shape.values) @ shape.affine[:3, :3].T)
    points = shape.vertices if isinstance(shape, Mesh) else shape.points
    if not len(points):
        raise ValueError("it holds no points.")
    drawn = int(np.clip(len(points), count, _SPARE * count))
    rows = some_rows(len(points), drawn, np.random.default_rng(0))
    labels = None if shape.labels is None else shape.labels[rows]
    return PointCloud(to_unit_sphere(points[rows]), labels=labels)


@cache
def _shuffle(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def _thin(clouds: Sequence[PointCloud], count: int, parts: bool = False) -> Samples:
    def padded(arrays: Iterable[np.ndarray | None], dtype: torch.dtype) -> torch.Tensor:
        tensors = [torch.as_tensor(array, dtype=dtype) for array in arrays]
        return torch.nn.utils.rnn.pad_sequence(tensors, batch_first=True)

    points = padded((cloud.points for cloud in clouds), torch.float32)
    if points.shape[1] == count and not parts:  # none to spare, as with meshes
        return Samples(points=points)
    lengths = torch.tensor([len(cloud.points) for cloud in clouds])
    kept = ops.farthest_point_sample(points, count, lengths).sort().values  # back in random order
    thinned = Samples(points=torch.from_numpy(to_unit_sphere(ops.gather(points, kept))).float())
    if parts:
        labels = padded((cloud.labels for cloud in clouds), torch.int64)
        return thinned.replace(parts=labels.gather(1, kept))
    return thinned

"""The data of `11_real_data`: the student's own, or a simulated scan with the usual faults."""

from pathlib import Path

import numpy as np

from ..files import cache_folder, replacing
from ..geometry import rotation
from ..scales import by_scale
from .loading import BUILT_IN, browse, holds_objects
from .public import Scan
from .scenes import ROOM_CLASSES, make_room, scan_room

CLASSES = (*ROOM_CLASSES, "stray")
_TILT = rotation([1, 0.3, 0], np.radians(55))
TRUE_UP = _TILT[:, 2]
_PLACE = np.array([514_620.0, 5_034_180.0, 120.0])  # easting, northing and height in Milan
_FEWEST_POINTS = 500


def own_scan(source: str | Path) -> Scan | None:
    """The first scan in a file or folder. None if `source` holds objects, or is built in."""
    if source in BUILT_IN or holds_objects(source):
        return None
    collection = browse(source)
    record = (collection.train or collection.test)[0]
    if not isinstance(record, Scan):
        raise ValueError(
            f"{source} holds {type(record).__name__} data, but this lesson needs a point cloud, or "
            "objects sorted by class. Lesson 3 takes labelled volumes, and lesson 9 flow pairs."
        )
    if len(record.points) < _FEWEST_POINTS:
        raise ValueError(
            f"{record.name} has {len(record.points)} points; the lesson needs {_FEWEST_POINTS}."
        )
    return record


def write_practice_scan(scale: str = "laptop", seed: int = 13) -> Path:
    """A LAS file of a labelled room: tilted, in map coordinates, with 1% of stray points."""
    import laspy

    rng = np.random.default_rng(seed)
    room = scan_room(make_room(rng), rng, width=by_scale(scale, 80, 240, 480))
    assert room.colors is not None and room.labels is not None
    count = len(room.points) // 100
    strays = rng.uniform(room.points.min(0) - 1, room.points.max(0) + 1, (count, 3))
    las = laspy.create(point_format=2)
    las.header.scales, las.header.offsets = np.full(3, 0.001), _PLACE
    las.x, las.y, las.z = (np.r_[room.points, strays] @ _TILT.T + _PLACE).T
    colors = np.r_[room.colors, np.full((count, 3), 0.4)]
    las.red, las.green, las.blue = (65535 * colors.T).astype(np.uint16)
    las.classification = np.r_[room.labels, np.full(count, CLASSES.index("stray"))]
    path = cache_folder() / f"practice-scan-{scale}.las"
    with replacing(path) as draft:
        las.write(draft)
    return path

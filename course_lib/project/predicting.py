"""A trained run's answers for new files."""

import os
import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.public.class_folders import shape_files
from ..data.public.folders import reading
from ..data.public.preparing import bad_files
from ..data.readers import read
from ..data.writing import labelled_name, write_labelled
from ..geometry.cleaning import to_z_up
from ..outputs import OutputDirectory
from ..training.preprocessing import UNKNOWN
from . import answers
from .stored import OwnNetwork, StoredRun, open_run

Files = str | Path | Iterable[str | Path]


@dataclass(frozen=True)
class Prediction:
    """A file's class, or one class among its points, or one object in it."""

    file: Path
    label: str
    confidence: float | None  # the softmax; its mean over a class's points; None for a volume
    written: Path | None = None  # a segmenter's labelled copy of the file
    box: tuple[float, ...] = ()  # a detector's (x, y, z, length, width, height, yaw), z up


def predict(
    run: str | Path,
    files: Files,
    *,
    out: str | Path | None = None,
    model: OwnNetwork | None = None,
    category: str | None = None,
    up: str | None = None,
    read_options: dict[str, Any] | None = None,
    device: str | torch.device = "auto",
) -> list[Prediction]:
    """What the network in `run` says about each file, or about each file in a folder.

    Files are read and prepared as the run's training files were, unless `up` or `read_options`
    say that they differ. A segmenter writes a labelled copy of each into the folder `out`, by
    default the run's `predictions/`. One for parts must be told the objects' class, `category`.
    `model` is your own network, if the run has one.

    A file that cannot be used is left out with a warning. If none can, that is a ValueError.
    """
    predictor = Predictor(open_run(run, model, up, device), files, out, category, read_options)
    found, faults = [], []
    with predictor.lock_output():
        for path in predictor.paths:
            try:
                found += predictor(path)
            except ValueError as error:
                faults.append(str(error))
    if len(faults) == len(predictor.paths):
        raise bad_files(faults)
    for fault in faults:
        warnings.warn(f"Skipped {fault}", stacklevel=2)
    return found


class Predictor:
    """Checks a request once. Inside `lock_output`, it answers for one of `paths` at a time."""

    def __init__(
        self,
        run: StoredRun,
        files: Files,
        out: str | Path | None,
        category: str | None,
        read_options: dict[str, Any] | None,
    ) -> None:
        name = run.description["model"]
        if run.kind is None:
            raise ValueError(
                f"{name} does not take a single cloud or scan, so it cannot predict from files. "
                "Open it with training.load_model, and call the network."
            )
        if run.preprocessing.normalisation == UNKNOWN:
            raise ValueError(
                f"This {name} learned from clouds that were not in the unit sphere, and there is "
                "no telling how they were prepared. Open it with training.load_model."
            )
        if run.kind == "parts" and category not in run.classes:
            raise ValueError(
                f"{name} labels the parts of an object whose class it is told. "
                f"Give as `category` one of {', '.join(run.classes)}."
            )
        if run.kind != "parts" and category is not None:
            raise ValueError(f"Only a network for parts takes a `category`, and {name} is none.")
        to_z_up(np.zeros(3), run.preprocessing.up)  # a misspelt axis is no file's fault
        self.run, self.category, self.read_options = run, category, read_options or {}
        self.paths = _listed(files)
        self.inputs = {path.resolve() for path in self.paths}
        self.out = Path(out or (run.folder or Path()) / "predictions").expanduser()
        # Copies keep their subfolders, so that equal names do not meet.
        self.root = os.path.commonpath([path.resolve().parent for path in self.paths])

    def lock_output(self) -> AbstractContextManager[object]:
        """Lock the output directory, if this kind of run writes labelled copies."""
        if self.run.kind in ("classes", "boxes"):
            return nullcontext()
        self._output = OutputDirectory(self.out, "predict", require_empty=False)
        return self._output

    def __call__(self, path: Path) -> list[Prediction]:
        """A ValueError names the file, and says what is wrong with it."""
        run, names = self.run, self.run.classes
        with reading(path):
            shape = read(path, **run.options_for([path]) | self.read_options)
            if run.kind == "classes":
                confidence, label = answers.class_chances(run, shape).max(0)
                return [Prediction(path, names[label], float(confidence))]
            if run.kind == "boxes":
                found = answers.boxes(run, shape)
                rows = zip(found.labels, found.scores.tolist(), found.boxes.tolist(), strict=True)
                return [Prediction(path, names[n], s, box=tuple(box)) for n, s, box in rows]

            confidences = None
            if run.kind == "cells":
                labels = answers.cell_labels(run, shape)
            else:
                if run.kind == "parts":
                    names = run.description["parts"]
                    pieces = answers.part_chances(run, shape, run.classes.index(self.category))
                else:
                    pieces = answers.segment_chances(run, shape, path)
                labels, confidences = _likeliest(pieces, len(answers.points_of(shape)))

        name = path.resolve().parent.relative_to(self.root) / labelled_name(path, shape)
        target = self.out / name
        if target.resolve() in self.inputs:
            raise ValueError(f"{path}: its labelled copy would replace {target}, an input.")
        with self._output.stage_file(name) as temporary_path:
            write_labelled(path, shape, _codes(names)[labels], temporary_path)
        return [
            Prediction(path, names[n], None if confidences is None else confidences[n], target)
            for n in np.flatnonzero(np.bincount(labels.ravel()))
        ]


def _listed(files: Files) -> list[Path]:
    paths = []
    for given in [files] if isinstance(files, str | Path) else files:
        path = Path(given).expanduser()
        if not (inner := shape_files(path) if path.is_dir() else [path]):
            raise ValueError(f"{given} holds no clouds, meshes or volumes.")
        paths += inner
    if not paths:
        raise ValueError("There are no files to predict for.")
    return paths


def _likeliest(pieces: answers.Pieces, count: int) -> tuple[np.ndarray, list[float]]:
    """Each point's class, and for each class the mean confidence of its points."""
    labels, confidences = np.empty(count, np.int64), np.empty(count)
    for rows, chances in pieces:
        confidences[rows], labels[rows] = (best.numpy() for best in chances.max(-1))
    return labels, (np.bincount(labels, confidences) / np.bincount(labels).clip(1)).tolist()


def _codes(names: Iterable[str]) -> np.ndarray:
    """The values that the training files used. Classes with real names are numbered from 0."""
    names = list(names)
    return np.array(list(map(int, names)) if all(map(str.isdecimal, names)) else range(len(names)))

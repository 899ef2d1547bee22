"""Scoring a trained run on labelled data."""

import warnings
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import torch

from .. import data, training
from ..data.loading import BUILT_IN
from ..data.public.catalogue import path_of
from ..data.public.class_folders import shape_files
from ..output_pages import OutputPage
from ..training.checkpoint import checksum
from ..training.preprocessing import SPHERE, SPHERE_BY_BOX, preprocessing_of
from ..training.runs import recipe_of
from .report import Scored, report_page
from .stored import OwnNetwork, StoredRun, open_run

_LABELS = {"classes": "labels", "segments": "segments", "cells": "segments", "boxes": "box_labels"}
_LEGACY_REPORT = rb"<!doctype html>\n.{,4000}</h1><script>/\*\*\s+\* plotly\.js.*</html>\n\Z"


def evaluate(
    run: str | Path,
    source: str | Path | data.Dataset | None = None,
    *,
    everything: bool = False,
    report: str | Path | None = None,
    model: OwnNetwork | None = None,
    up: str | None = None,
    read_options: dict[str, Any] | None = None,
    device: str | torch.device = "auto",
) -> dict[str, Any]:
    """The run's scores on the test split of `source`, by default of the data it learned from.

    With `everything`, all of `source` is scored: that is for a folder that training never saw.
    Classes are matched by name. A page is written to `report`, by default the run's `report.html`.
    The result also has that path as `report`, and the number of `samples`.
    The other arguments are those of `predict`.
    """
    stored = open_run(run, model, up, device)
    usual = stored.folder / "report.html" if stored.folder else f"{Path(run).stem}-report.html"
    page = OutputPage(report or usual, "evaluate", _LEGACY_REPORT)
    dataset = source if isinstance(source, data.Dataset) else _load(stored, source, read_options)
    recipe_of(stored.description).problem.arguments(dataset)  # says which labels are missing
    same = stored.checksum == checksum(dataset.train)
    if same and everything:
        warnings.warn("This score includes the samples that trained the run.", stacklevel=2)
    if stored.checksum is not None and source is None and not same:
        warnings.warn(
            f"{dataset.name} has changed since training, so its test split may have too.",
            stacklevel=2,
        )
    if everything:
        both, files = [dataset.train, dataset.test], dataset.train_files + dataset.test_files
        dataset = replace(dataset, test=data.Samples.join(both), test_files=files)
    dataset, unknown = _in_terms_of(stored, dataset)

    task = stored.task(dataset.test)
    records = training.collect(task, dataset.test, 32 if stored.kind == "classes" else 8)
    scores = task.scores(records)
    scored = Scored(stored, dataset, everything, unknown, records, scores, task.monitor)
    page.write_html(report_page(scored))
    return scores | {"samples": len(dataset.test), "report": page.path}


def _load(run: StoredRun, source: str | Path | None, given: dict[str, Any] | None) -> data.Dataset:
    trained = run.description["source"]
    source, scale = source or trained["source"], trained["scale"] or "laptop"
    if source is None:
        raise ValueError("This run does not record where its data lay. Name them, with --data.")
    if isinstance(source, str) and source in BUILT_IN:
        return data.load(source, scale)
    options = run.preprocessing.read_options and run.options_for(shape_files(path_of(source)))
    return data.load(source, scale, run.preprocessing.up, skip_bad=True, **options | (given or {}))


def _in_terms_of(run: StoredRun, dataset: data.Dataset) -> tuple[data.Dataset, list[str]]:
    """The test split with the run's class numbers and centring, and the classes it had to drop."""
    samples, files = dataset.test, dataset.test_files
    if not len(samples):
        raise ValueError(f"{dataset.name} has no test split. To score all of it, add --all.")
    steps, theirs = run.preprocessing, preprocessing_of(replace(dataset, train=samples))
    if steps.normalisation in (SPHERE, SPHERE_BY_BOX) and (
        theirs.normalisation != steps.normalisation or theirs.points > steps.points
    ):
        first = slice(steps.points)  # the rows are in random order
        cut = {k: v[:, first] for k, v in samples.tensors.items() if k in ("points", "parts")}
        samples = samples.replace(**cut | {"points": run.centred(cut["points"])})

    unknown = [name for name in dataset.classes if name not in run.classes]
    if dataset.classes != run.classes:
        may_drop = run.kind in ("classes", "segments") and len(unknown) < len(dataset.classes)
        if run.kind not in _LABELS or (unknown and not may_drop):
            raise ValueError(
                f"{dataset.name} has the classes {', '.join(dataset.classes)}, "
                f"but this run has {', '.join(run.classes)}."
            )
        numbers = [run.classes.index(c) if c in run.classes else -1 for c in dataset.classes]
        key = _LABELS[run.kind]
        labels = torch.tensor([*numbers, -1])[samples.tensors[key]]  # -1 stays -1
        samples = samples.replace(**{key: labels})
        if unknown:
            kept = (labels >= 0).view(len(labels), -1).any(1)
            samples, files = samples[kept], tuple(compress(files, kept.tolist()))
            warnings.warn(f"Not scored, as new to this run: {', '.join(unknown)}.", stacklevel=3)
    return replace(dataset, test=samples, test_files=files, classes=run.classes), unknown

"""One page on how a run did: scores, learning curves, confusions, and the worst cases in 3D."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .. import viz
from ..data import Dataset, Samples
from ..documents import Html, page, table, tag
from ..training import confusion_matrix
from ..viz.embedding import render_fragment, render_scripts
from .answers import chances
from .stored import StoredRun

_WORST_OBJECTS, _WORST_SCANS = 8, 3

Parts = Iterator[Html]


@dataclass(frozen=True, eq=False)
class Scored:
    run: StoredRun
    dataset: Dataset  # its test split is what was scored, with the run's classes
    everything: bool
    unknown: Sequence[str]  # classes that were left out
    records: Samples
    scores: dict[str, float]
    monitor: str


def report_page(scored: Scored) -> Html:
    title = f"{scored.run.description['model']} on {scored.dataset.name}"
    parts = [*_summary(scored), *_curves(scored)]
    if scored.run.kind == "classes":
        truth, names = scored.records.labels, scored.run.classes
        parts += [*_confusions(truth, scored.records.predicted, names), *_worst_objects(scored)]
    elif scored.run.kind in ("segments", "cells", "parts"):
        of_parts = scored.run.kind == "parts"
        truth = scored.dataset.test.tensors["parts" if of_parts else "segments"]
        names = scored.run.description["parts" if of_parts else "classes"]
        parts += _confusions(truth, scored.records.predicted, names)
        parts += _worst_scans(scored, truth, names)
    return page(title, *parts, *_settings(scored.run), render_scripts())


def _summary(scored: Scored) -> Parts:
    dataset, count = scored.dataset, len(scored.dataset.test)
    which = "all" if scored.everything else "the test split"
    yield tag("p", f"Scored on {which} of {dataset.name}: {count:,} samples.")
    yield table(map(_words, scored.scores), [[f"{value:.4f}" for value in scored.scores.values()]])
    if scored.unknown:
        yield tag("p", f"Not scored, as new to this run: {', '.join(scored.unknown)}.")
    if dataset.skipped:
        yield tag("p", "These files could not be read, and are left out:")
        yield tag("ul", *(tag("li", fault) for fault in dataset.skipped))


def _curves(scored: Scored) -> Parts:
    if scored.run.history.rows:
        yield tag("h2", "Learning curves")
        yield _drawn(viz.learning_curves(scored.run.history, scored.monitor))


def _confusions(truth: Tensor, predicted: Tensor, names: Sequence[str]) -> Parts:
    counts = confusion_matrix(truth[truth >= 0], predicted[truth >= 0], len(names))
    true, answered, right = counts.sum(1), counts.sum(0), counts.diag()
    per_point = truth.ndim > 1
    yield tag("h2", "Confusion matrix")
    yield tag(
        "p",
        "Each row is a true class, and shows where its ",
        "points went, in per cent." if per_point else "samples went.",
    )
    shown = (100 * counts / true.clamp_min(1)[:, None]).round() if per_point else counts
    height = min(800, 320 + 22 * len(names))
    yield _drawn(viz.matrix(shown, names=names, x="predicted", y="true", height=height))
    shares = torch.stack([right / true, right / answered, right / (true + answered - right)], 1)
    yield table(
        ["Class", "Points" if per_point else "Samples", "Recall", "Precision", "IoU"],
        (
            [name, f"{int(count):,}", *("–" if s.isnan() else f"{s:.1%}" for s in row)]
            for name, count, row in zip(names, true, shares, strict=True)
        ),
    )


def _worst_objects(scored: Scored) -> Parts:
    samples, names, files = scored.dataset.test, scored.run.classes, _file_names(scored.dataset)
    wrong = (scored.records.predicted != samples.labels).nonzero()[:, 0]
    yield tag("h2", "Worst cases")
    if not len(wrong):
        yield tag("p", "Every sample got its class.")
        return
    sure = torch.cat([chances(scored.run, samples[rows]).amax(-1) for rows in wrong.split(32)])
    sure, order = sure.topk(min(_WORST_OBJECTS, len(wrong)))
    rows, clouds = [], {}
    for place, (row, confidence) in enumerate(zip(wrong[order], sure, strict=True), 1):
        true, answer = names[samples.labels[row]], names[scored.records.predicted[row]]
        rows.append([place, files[row], true, answer, f"{confidence:.2f}"])
        clouds[f"{place}. {true} → {answer}"] = viz.points(samples.points[row], size=2)
    yield tag(
        "p",
        f"The most confident of {len(wrong):,} mistakes, as the network saw them. Drag to turn. "
        "Look for wrong labels, and for objects that lie on their side.",
    )
    yield _drawn(viz.scene(clouds))
    yield table(["", "File", "True", "Predicted", "Confidence"], rows)


def _worst_scans(scored: Scored, truth: Tensor, names: Sequence[str]) -> Parts:
    samples, predicted = scored.dataset.test, scored.records.predicted
    wrong, files = (predicted != truth) & (truth >= 0), _file_names(scored.dataset)
    shares = wrong.flatten(1).sum(1) / (truth >= 0).flatten(1).sum(1).clamp_min(1)
    yield tag("h2", "Worst cases")
    yield tag("p", "The samples with the largest share of wrong labels. Drag to turn.")
    for row in shares.topk(min(_WORST_SCANS, len(shares))).indices:
        labels = truth[row], predicted[row], wrong[row]
        if scored.run.kind == "cells":  # the background would hide the rest
            shown = (truth[row] > 0) | (predicted[row] > 0)
            points, (true, answer, bad) = shown.nonzero(), (cells[shown] for cells in labels)
        else:
            points, (true, answer, bad) = samples.points[row], labels
        legend = {-1: "unlabelled"} | dict(enumerate(names))
        views = {
            "true": viz.points(points, labels=true, names=legend),
            "predicted": viz.points(points, labels=answer, names=legend),
            "mistakes, in black": [
                viz.points(points[~bad], "grey"),
                viz.points(points[bad], "black"),
            ],
        }
        yield tag("h3", f"{files[row]}: {shares[row]:.1%} wrong")
        if len(points):
            yield _drawn(viz.scene(views, view=(35, 45), height=340))


def _settings(run: StoredRun) -> Parts:
    steps, description = run.preprocessing, run.description
    facts: dict[str, Any] = {
        "Trained on": description["source"]["source"],
        "Up axis": steps.up,
        "Normalisation": steps.normalisation,
        "Points a sample": steps.points or None,
        "Read options": _pairs(steps.read_options),
        "Seed": description.get("seed"),
        "Versions": _pairs(description.get("versions", {})),
    }
    yield tag("h2", "The run")
    yield table(["Setting", "Value"], (row for row in facts.items() if row[1] not in (None, "")))


def _file_names(dataset: Dataset) -> list[str]:
    files = dataset.test_files
    if len(files) != len(dataset.test):
        return [f"sample {row}" for row in range(len(dataset.test))]
    root = os.path.commonpath([path.parent for path in {*files, *dataset.train_files}])
    return [path.relative_to(root).as_posix() for path in files]


def _drawn(figure: viz.Figure) -> Html:
    return render_fragment(figure.build_specification())


def _words(score: str) -> str:
    return score.replace("_", " ").replace("miou", "mean IoU")


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} {value}" for name, value in values.items())

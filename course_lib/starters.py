"""Telling a hackathon team when its submission comes from unfinished or earlier training.

A starter trains in one cell and submits in another, and either can be interrupted or run alone.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from torch import nn

from .data import Samples
from .hackathon import Pack
from .hackathon.submissions import SUFFIX, read_metadata
from .notebook.hashing import hash_objects
from .notebook.interrupts import is_interrupted


@dataclass
class TrainingRecord:
    """The outcome of a `record_training` block."""

    event: str
    is_finished: bool = False
    weights_hash: str = ""


@contextmanager
def record_training(pack: Pack, model: nn.Module, team: str) -> Iterator[TrainingRecord]:
    """Record whether the block finishes training `model`, and the weights that result.

    However the block ends, print a warning if the submission of `team` has other weights.
    """
    record = TrainingRecord(pack.event)
    try:
        yield record
        record.is_finished = not is_interrupted()
    finally:
        record.weights_hash = _hash_weights(model)
        path = Path(f"{team}{SUFFIX}")
        if path.exists() and read_metadata(path).get("weights_hash") != record.weights_hash:
            print(
                f"Warning: {path} still holds the predictions of an earlier model. "
                "Run the cell under 'Submit' to replace them."
            )


def write_submission(
    pack: Pack, predicted: Samples, model: nn.Module, record: TrainingRecord, team: str
) -> None:
    """Like `pack.submit`, but print a warning unless `model` has finished training on `pack`."""
    path, weights_hash = Path(f"{team}{SUFFIX}"), _hash_weights(model)
    pack.form.write(predicted, path, weights_hash=weights_hash)
    print(f"{path} is a valid submission for event {pack.event}.")
    if record.event != pack.event:
        cause = f"the model was trained for another event, {record.event}"
    elif not record.is_finished:
        cause = "its training was interrupted or failed"
    elif record.weights_hash != weights_hash:
        cause = "the model was replaced or modified after the last `record_training` block"
    else:
        return
    print(
        f"Warning: {path} may score poorly, because {cause}. "
        "Run the training cell to its end, and then run this cell again."
    )


def _hash_weights(model: nn.Module) -> str:
    return hash_objects({name: tensor.cpu() for name, tensor in model.state_dict().items()})

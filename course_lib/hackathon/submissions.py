"""A submission is one safetensors file: plain arrays, with no code and no compression."""

import math
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ..data import Samples
from ..files import replacing
from ..outputs import OutputError
from .track import Field, Track

SUFFIX = ".safetensors"
_HEADER_BYTES = 65_536
_WHOLE = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
_REAL = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


@dataclass(frozen=True, eq=False)
class Form:
    """What one event accepts. Every refusal is a ValueError that a team may be shown."""

    track: Track
    event: str
    inputs: Samples

    @property
    def fields(self) -> dict[str, Field]:
        return self.track.form(self.inputs)

    @property
    def most_bytes(self) -> int:
        """The size of a whole prediction in 64-bit numbers, with room for a header."""
        values = sum(math.prod(field.shape) for field in self.fields.values())
        return 8 * len(self.inputs) * values + _HEADER_BYTES

    def write(self, predicted: Samples, path: Path, **metadata: str) -> None:
        """Write a submission. It replaces an earlier submission at `path`, but no other file."""
        tensors = self.checked(predicted.tensors).tensors
        if path.exists() and "event" not in read_metadata(path):
            raise OutputError(
                f"Refusing to overwrite {path}, which is not a submission. "
                "Choose another team name or path."
            )
        metadata |= {"track": self.track.name, "event": self.event}
        with replacing(path) as draft:
            draft.write_bytes(save(tensors, metadata))

    def read(self, path: Path) -> Samples:
        try:
            if not path.is_file():
                raise ValueError(f"It is not a file. A submission is one file, TEAM{SUFFIX}.")
            if (size := path.stat().st_size) > self.most_bytes:
                raise ValueError(
                    f"It is too large for this event: {size:,} bytes, of at most "
                    f"{self.most_bytes:,}."
                )
            with safe_open(path, "pt") as file:
                self._check_stamp(file.metadata() or {})
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        except OSError as error:
            raise ValueError("It cannot be opened. Look at its permissions.") from error
        except (SafetensorError, RuntimeError, TypeError) as error:  # torch's, at an absurd shape
            raise ValueError(
                "It is damaged, or not a safetensors file. Write it with pack.submit, and hand "
                "it in as it is, not zipped."
            ) from error
        return self.checked(tensors)

    def checked(self, tensors: dict[str, Tensor]) -> Samples:
        """The prediction in int64 and float32, on the CPU."""
        if missing := self.fields.keys() - tensors.keys():
            raise ValueError(f"It is incomplete: it lacks {', '.join(sorted(missing))}.")
        if spare := tensors.keys() - self.fields.keys():
            raise ValueError(f"It holds {min(spare)[:40]!r}, which this track does not ask for.")
        predicted = Samples(
            **{
                name: _checked(name, torch.as_tensor(tensors[name]), field, len(self.inputs))
                for name, field in self.fields.items()
            }
        )
        self.track.check(predicted)
        return predicted

    def _check_stamp(self, stamp: dict[str, str]) -> None:
        for what, wanted in (("track", self.track.name), ("event", self.event)):
            if what not in stamp:
                raise ValueError(f"It does not name its {what}. Write it with pack.submit.")
            if stamp[what] != wanted:
                raise ValueError(
                    f"It was made for another {what}: {stamp[what][:40]!r}, not {wanted!r}."
                )


def read_metadata(path: Path) -> dict[str, str]:
    """Return the metadata of a safetensors file, or an empty dictionary for anything else."""
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except (OSError, SafetensorError):
        return {}


def _checked(name: str, tensor: Tensor, field: Field, count: int) -> Tensor:
    shape, wanted = tuple(tensor.shape), (count, *field.shape)
    if shape and shape[1:] == field.shape and shape[0] < count:
        raise ValueError(f"It is incomplete: {name} has {shape[0]} of the {count} test samples.")
    if shape != wanted:
        raise ValueError(f"{name} is shaped {shape[:8]}, and must be {wanted}.")
    if tensor.dtype not in (_WHOLE if field.whole else _WHOLE + _REAL):
        kind = "whole" if field.whole else "real"
        raise ValueError(f"{name} must hold {kind} numbers, not {tensor.dtype}.")
    values = tensor.detach().cpu().double().contiguous()
    limits = f"a value outside {field.low:g} to {field.high:g}"
    for faults, what in (
        (~values.isfinite(), "NaN or infinity"),
        ((values < field.low) | (values > field.high), limits),
    ):
        if faults.any():
            first = int(faults.view(count, -1).any(1).nonzero()[0])
            raise ValueError(f"{name} holds {what}, first in sample {first}.")
    return values.long() if field.whole else values.float()

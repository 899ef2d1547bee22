"""What passes between the grader and its worker. What comes back is never unpickled."""

import json
import struct
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import safetensors.numpy

from ...exercises.exercise import Case, Exercise
from ...exercises.verdicts import Outcome, Verdict

MAX_FRAME_BYTES = 64 << 20
READY = b"ready"
_FAILURES = ("blank", "wrong", "crashed", "stopped")  # a worker cannot report a pass


class Plain(Exercise):
    """Runs an answer in the default way, and knows nothing of what is right."""

    reference = staticmethod(print)

    def cases(self, rng: np.random.Generator) -> Iterator[Case]:
        return iter(())


class StatementRequest(NamedTuple):
    source: str
    answer_names: list[str]  # the exercises whose answer it may replace
    is_stub: bool


class StatementResult(NamedTuple):
    changed_names: list[str]  # the exercises whose answer it replaced
    error: str


class Job(NamedTuple):
    """A request to run one answer."""

    exercise: Exercise
    stand_ins: list[str]  # failed exercises, which the library's versions replace
    cases: list[Case]


def send(stream: IO[bytes], frame: bytes) -> None:
    stream.write(struct.pack("<Q", len(frame)) + frame)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    """The next frame. It is empty if the sender died, or sent too much."""
    header = stream.read(8)
    size = int.from_bytes(header, "little")
    frame = stream.read(size) if size <= MAX_FRAME_BYTES else b""
    return frame if len(frame) == size else b""


def pack_result(result: StatementResult) -> bytes:
    return "\n".join([" ".join(result.changed_names), result.error]).encode(errors="replace")


def unpack_result(frame: bytes) -> StatementResult:
    """Raise `ValueError` for a malformed `frame`."""
    names, error = frame[:10_000].decode(errors="replace").split("\n", 1)
    return StatementResult(names.split(), error[:1000])


def pack(outcomes: list[Outcome]) -> bytes:
    arrays = {
        f"{number}/{name}": np.array(array, order="C")
        for number, results in enumerate(outcomes)
        if not isinstance(results, Verdict)
        for name, array in results.items()
    }
    failures = [[o.status, o.message] if isinstance(o, Verdict) else None for o in outcomes]
    return json.dumps(failures).encode() + b"\n" + safetensors.numpy.save(arrays)


def unpack(frame: bytes, cases: int) -> list[Outcome]:
    header, _, body = frame.partition(b"\n")
    outcomes: list[Outcome] = []
    arrays = safetensors.numpy.load(body)
    for number, failure in enumerate(json.loads(header[:100_000])[:cases]):
        if failure is None:
            prefix = f"{number}/"
            outcomes.append(
                {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}
            )
        else:
            status = failure[0] if failure[0] in _FAILURES else "crashed"
            outcomes.append(Verdict(status, str(failure[1])[:1000]))
    return outcomes

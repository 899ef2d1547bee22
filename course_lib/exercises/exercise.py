"""What an exercise is: inputs to try, how to run an answer on them, and how to judge the result."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

Case = dict[str, Any]  # an answer's arguments, by name and in order
Results = dict[str, np.ndarray]
Slips = Iterator[tuple[str, Any]]


class Mistake(Exception):
    """What is wrong with an answer, in words for the student."""

    def __init__(self, message: str, got: Any = None, expected: Any = None) -> None:
        super().__init__(message)
        self.got, self.expected = got, expected


class Exercise(ABC):
    """A check has two halves. `run` calls the answer and yields arrays; `judge` sees only those.

    Most exercises give `reference`, `cases` and `slips`, and the defaults do the rest. One with
    several right results overrides `judge` to test properties instead.
    """

    name: str  # of the function or class that the student writes
    title: str
    hints: tuple[str, ...]
    points = 1
    outputs: tuple[str, ...] = ("result",)  # names for what the answer returns
    differentiable = False  # whether gradients must reach the first argument
    descended = False  # whether the lesson follows those gradients, so that they must be finite
    draws_points = False  # whether a wrong result is drawn beside the right one
    tolerance = 1e-4
    # The library's own version. It stands in for a failed answer, and an answer may not call it.
    reference: Callable[..., Any]
    twins: tuple[Callable[..., Any], ...] = ()  # other library code that would do the work

    @abstractmethod
    def cases(self, rng: np.random.Generator) -> Iterator[Case]:
        """Inputs, smallest first, so that the failure shown is the easiest to follow."""

    def slips(self, *arguments: Any, **named: Any) -> Slips:
        """For one case: each typical mistake in words, with what it would return."""
        return iter(())

    def run(self, answer: Callable[..., Any], case: Case) -> Results:
        arguments = [copy_argument(value) for value in case.values()]
        if self.differentiable:
            arguments[0].requires_grad_()
        returned = answer(*arguments)
        results = self.as_results(returned)
        untouched = all(map(_same, arguments, case.values()))
        outputs = returned if isinstance(returned, tuple | list) else [returned]
        connected = not self.differentiable or getattr(outputs[0], "requires_grad", False)
        smooth = not (self.descended and connected) or all(
            has_finite_gradient(output, arguments[0]) for output in outputs
        )
        faults = {"_untouched": untouched, "_connected": connected, "_smooth": smooth}
        return results | {name: np.array(value) for name, value in faults.items()}

    def as_results(self, returned: Any) -> Results:
        values = (returned,) if len(self.outputs) == 1 else returned
        if returned is None:
            raise Mistake("Your function returned nothing. Is the `return` missing?")
        if not isinstance(values, tuple | list) or len(values) != len(self.outputs):
            raise Mistake(f"Return a tuple of {len(self.outputs)}: {', '.join(self.outputs)}.")
        return dict(zip(self.outputs, map(to_array, values), strict=True))

    def judge(self, case: Case, results: Results) -> None:
        """Raise a `Mistake` unless the results are right."""
        expected = self.as_results(self.reference(*map(copy_argument, case.values())))
        for name, wanted in expected.items():
            if not self.close(results[name], wanted):
                raise Mistake(self.diagnose(case, results, name, wanted), results[name], wanted)

    def diagnose(self, case: Case, results: Results, name: str, wanted: np.ndarray) -> str:
        for message, returned in self.slips(*map(copy_argument, case.values())):
            if self._equals(results, returned):
                return message
        got = results[name]
        if got.shape != wanted.shape:
            return f"Your {name} has shape {got.shape}, but it should be {wanted.shape}."
        if not np.isfinite(got).all() and np.isfinite(wanted).all():
            return f"Your {name} holds NaN or infinity. Look for x / 0, or infinity times 0."
        place = tuple(
            np.argwhere(~np.isclose(got, wanted, self.tolerance, self.tolerance, True))[:1]
            .ravel()
            .tolist()
        )
        where = (
            f" At {list(place)} it has {float(got[place]):.4g}, not {float(wanted[place]):.4g}."
            if place
            else ""
        )
        return f"Your {name} has the right shape but other values.{where}"

    def rules_out(self, message: str, case: Case, results: Results) -> bool:
        """Whether another slip explains these results, and the one with this message does not."""
        slips = list(self.slips(*map(copy_argument, case.values())))
        fitting = {words for words, returned in slips if self._equals(results, returned)}
        return bool(fitting) and message in {words for words, _ in slips} - fitting

    def _equals(self, results: Results, returned: Any) -> bool:
        return all(
            self.close(results[key], slip) for key, slip in self.as_results(returned).items()
        )

    def close(self, got: np.ndarray, wanted: np.ndarray) -> bool:
        """Equal in shape, with no broadcasting, and in value up to rounding."""
        return got.shape == wanted.shape and np.allclose(
            got, wanted, self.tolerance, self.tolerance, equal_nan=True
        )

    def verify(self, case: Case, results: Results) -> None:
        """`judge`, and then the faults that any answer can have."""
        self.judge(case, results)
        if not results.get("_untouched", True):
            raise Mistake(
                "The result is right, but you changed the caller's input in place. "
                "`x -= y` and `x[mask] = y` both do that. Work on a new tensor, or on `x.clone()`."
            )
        if not results.get("_connected", True):
            raise Mistake(
                "The values are right, but no gradient can flow through them, so nothing could "
                "be trained. Stay in torch: no .item(), .numpy(), .detach() or torch.tensor(...)."
            )
        if not results.get("_smooth", True):
            raise Mistake(
                "The values are right, but their gradient is NaN or cannot be computed. Drop zero "
                "distances before a root or a division, and avoid `fill_diagonal_`."
            )


def has_finite_gradient(output: Any, leaf: Tensor) -> bool:
    try:
        (gradient,) = torch.autograd.grad(output.sum(), leaf, retain_graph=True)
    except (RuntimeError, AttributeError, TypeError):
        return False
    return bool(gradient.isfinite().all())


def to_array(value: Any) -> np.ndarray:
    """A plain array of numbers from whatever an answer returned."""
    if type(value).__module__ == "torch.return_types":
        raise Mistake(f"With `dim`, `{type(value).__name__}` gives values and indices. Take one.")
    try:
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise Mistake(f"You returned a {type(value).__name__} where one tensor was expected.")
    return array.copy()


def normal(rng: np.random.Generator, *shape: int) -> Tensor:
    """Random inputs, rounded so that a failing one is easy to read."""
    return torch.from_numpy(rng.standard_normal(shape).round(2)).float()


def uniform(rng: np.random.Generator, low: float, high: float, *shape: int) -> Tensor:
    """Like `normal`, between two bounds."""
    return torch.from_numpy(rng.uniform(low, high, shape).round(2)).float()


def copy_argument(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.clone()
    return value.copy() if isinstance(value, np.ndarray) else value


def _same(used: Any, given: Any) -> bool:
    if not isinstance(given, Tensor | np.ndarray):
        return True
    return np.array_equal(to_array(used), to_array(given), equal_nan=True)

"""Whether a network can be trained through an answer whose values are right."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .exercise import Case, Exercise, copy_argument, has_finite_gradient
from .guards import contained
from .verdicts import draw_cases


def has_usable_gradient(
    exercise: Exercise, answer: Callable[..., Any], argument_index: int
) -> bool:
    """Return whether `answer` has a finite gradient for one argument wherever the reference has.

    For an argument that is a function, such as a layer, it is the gradient for its output.
    """
    with contained(0):
        for case in draw_cases(exercise, 0):
            actual = _find_differentiable_outputs(exercise, answer, case, argument_index)
            if len(actual) < len(exercise.outputs) and not actual.issuperset(
                _find_differentiable_outputs(exercise, exercise.reference, case, argument_index)
            ):
                return False
    return True


def _find_differentiable_outputs(
    exercise: Exercise, function: Callable[..., Any], case: Case, argument_index: int
) -> set[int]:
    arguments = [copy_argument(value) for value in case.values()]
    argument = arguments[argument_index]
    if isinstance(argument, Tensor) and argument.is_floating_point():
        leaf = argument.requires_grad_()
    elif callable(argument):
        leaf = torch.zeros((), requires_grad=True)
        arguments[argument_index] = lambda *inputs: argument(*inputs) + leaf
    else:
        return set()
    try:
        result = function(*arguments)
    except Exception:  # such as `.numpy()` on a tensor that requires a gradient
        return set()
    outputs = [result] if len(exercise.outputs) == 1 else result
    return {index for index, output in enumerate(outputs) if has_finite_gradient(output, leaf)}

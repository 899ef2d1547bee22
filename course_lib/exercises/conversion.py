"""Between a lesson and an answer: arguments as the check gave them, results as the library's."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .exercise import Exercise, copy_argument, to_array
from .guards import contained

_CPU = torch.device("cpu")


class Signature:
    """The types of an exercise's arguments and results, taken from its reference on one case."""

    def __init__(self, exercise: Exercise) -> None:
        with contained(0):
            case = next(iter(exercise.cases(np.random.default_rng(0))))
            result = exercise.reference(*map(copy_argument, case.values()))
        self.argument_names, self._arguments = list(case), list(case.values())
        self._outputs = [result] if len(exercise.outputs) == 1 else list(result)
        parameters = inspect.signature(exercise.reference).parameters
        self._keywords = list(zip(case, parameters, strict=False))

    def bind(self, arguments: Sequence[Any], options: dict[str, Any]) -> list[Any]:
        """Return the positional arguments, with those that are taken out of `options`.

        The check passes all of them by position, so an answer may have renamed its parameters.
        """
        arguments = list(arguments)
        for keywords in self._keywords[len(arguments) :]:
            if (keyword := next(filter(options.__contains__, keywords), None)) is None:
                break
            arguments.append(options.pop(keyword))
        return arguments

    def convert_arguments(self, arguments: Sequence[Any], keep_gradients: bool) -> list[Any]:
        """Return `arguments` as in the check: contiguous, on the CPU, and of the same dtypes."""
        device = find_device(arguments)

        def convert(value: Any, example: Any) -> Any:
            if isinstance(value, Tensor) and isinstance(example, Tensor):
                value = value.to(_CPU, example.dtype).contiguous()
                return value if keep_gradients else value.detach()
            if callable(value) and device != _CPU:
                return functools.partial(_call_on_device, value, device)
            if isinstance(example, tuple) and all(map(callable, example)):
                return tuple(convert(item, None) for item in value)
            is_scalar = isinstance(value, Tensor | np.generic) and value.ndim == 0
            return value.item() if is_scalar and not isinstance(example, Tensor) else value

        return [*map(convert, arguments, self._arguments), *arguments[len(self._arguments) :]]

    def convert_result(self, result: Any, arguments: Sequence[Any]) -> Any:
        """Return `result` with the types, dtypes and device of the reference's for `arguments`."""
        if len(self._outputs) == 1:
            return self._convert_output(result, self._outputs[0], arguments)
        pairs = zip(result, self._outputs, strict=True)
        return tuple(self._convert_output(value, example, arguments) for value, example in pairs)

    def _convert_output(self, value: Any, example: Any, arguments: Sequence[Any]) -> Any:
        if not isinstance(example, Tensor):
            number = to_array(value).item()
            return round(number) if isinstance(example, int) else float(number)
        tensor, device, dtype = _convert_to_tensor(value), find_device(arguments), example.dtype
        if tensor.requires_grad and not any(map(may_require_gradient, arguments)):
            tensor = tensor.detach()  # the answer made parameters of its own
        if not example.is_floating_point():
            tensor = tensor.round() if tensor.is_floating_point() else tensor
        elif _is_autocast_result(tensor, device):
            dtype = tensor.dtype
        elif dtype == _find_float_dtype(self._arguments):
            dtype = _find_float_dtype(arguments) or dtype
        return tensor.to(device, dtype)


@functools.cache
def get_signature(exercise: Exercise) -> Signature:
    return Signature(exercise)


def find_device(arguments: Sequence[Any]) -> torch.device:
    return next((a.device for a in arguments if isinstance(a, Tensor) and not a.is_cpu), _CPU)


def may_require_gradient(argument: Any) -> bool:
    """A function, such as a layer, may have parameters."""
    if isinstance(argument, tuple | list):
        return any(map(may_require_gradient, argument))
    return argument.requires_grad if isinstance(argument, Tensor) else callable(argument)


def _find_float_dtype(arguments: Sequence[Any]) -> torch.dtype | None:
    tensors = (argument for argument in arguments if isinstance(argument, Tensor))
    return next((tensor.dtype for tensor in tensors if tensor.is_floating_point()), None)


def _is_autocast_result(tensor: Tensor, device: torch.device) -> bool:
    """Under autocast, torch chooses the precision of each operation, the reference's too."""
    is_eligible = tensor.dtype in (torch.float16, torch.bfloat16, torch.float32)
    return is_eligible and device.type in ("cpu", "cuda") and torch.is_autocast_enabled(device.type)


def _convert_to_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if isinstance(value, tuple | list) and value and all(isinstance(v, Tensor) for v in value):
        return torch.stack(list(value))
    return torch.from_numpy(to_array(value))


def _call_on_device(function: Callable[..., Tensor], device: torch.device, *inputs: Any) -> Tensor:
    result = function(
        *(value.to(device) if isinstance(value, Tensor) else value for value in inputs)
    )
    return result.to(_CPU, torch.float32 if result.is_floating_point() else result.dtype)

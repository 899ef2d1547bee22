"""Right answers in other forms: wrappers that keep an answer's values."""

from importlib import import_module

import numpy as np
import torch

from course_lib.exercises.exercise import copy_argument


def _convert_outputs(convert):
    def wrap(answer, output_count):
        def wrapped(*arguments):
            result = answer(*arguments)
            if output_count == 1:
                return convert(torch.as_tensor(result))
            return [convert(torch.as_tensor(output)) for output in result]

        return wrapped

    return wrap


def _to_tuples(value):
    return tuple(map(_to_tuples, value)) if isinstance(value, list) else value


def _to_reversed_array(tensor):
    """Return float64 or int32 values with negative strides, which `torch.as_tensor` refuses."""
    array = tensor.detach().cpu().numpy()
    array = array.astype({"f": np.float64, "i": np.int32}.get(array.dtype.kind, array.dtype))
    return np.flip(np.flip(array).copy())


def _to_narrow_integers(tensor):
    if tensor.is_floating_point():
        return tensor.long() if tensor.eq(tensor.round()).all() else tensor
    return tensor.to(torch.uint8 if tensor.dtype == torch.bool else torch.int32)


def _attach_gradient(tensor):
    """As from an answer that builds a layer of its own."""
    zero = torch.zeros((), requires_grad=True)
    return tensor + zero if tensor.is_floating_point() else tensor


def _require_checked_layout(answer):
    """As from an answer that uses `.view`, or makes a tensor without `device=`."""

    def wrapped(*arguments):
        for tensor in (argument for argument in arguments if isinstance(argument, torch.Tensor)):
            assert tensor.is_cpu and (tensor.is_contiguous() or _is_permuted(tensor))
        return answer(*arguments)

    return wrapped


def _is_permuted(tensor):
    """Some checks pass a transposed matrix."""
    return tensor.ndim == 2 and tensor.T.is_contiguous()


FORMS = {
    "lists and numbers": _convert_outputs(torch.Tensor.tolist),
    "tuples": _convert_outputs(lambda tensor: _to_tuples(tensor.tolist())),
    "list of tensors": _convert_outputs(lambda tensor: list(tensor) if tensor.ndim else tensor),
    "NumPy": _convert_outputs(lambda tensor: tensor.detach().cpu().numpy()[()]),
    "NumPy of another dtype": _convert_outputs(_to_reversed_array),
    "float64": _convert_outputs(torch.Tensor.double),
    "integers": _convert_outputs(_to_narrow_integers),
    "with a gradient": _convert_outputs(_attach_gradient),
}


def rewrite_answer(form, exercise, answer):
    """Return `answer` in that form, or `answer` itself if its results have the form already."""
    if form == "blank":
        return None
    if form == "written differently":
        topic = type(exercise).__module__.rpartition(".")[2]
        return import_module(f"answers.{topic}").RIGHT[exercise.name]
    if form == "contiguous CPU arguments only":
        return _require_checked_layout(answer)
    wrapped = FORMS[form](answer, len(exercise.outputs))
    case = next(iter(exercise.cases(np.random.default_rng(0))))
    arguments = [copy_argument(value) for value in case.values()]
    if exercise.differentiable:
        arguments[0].requires_grad_()
    is_same = _describe_form(wrapped(*arguments)) == _describe_form(answer(*arguments))
    return answer if is_same else wrapped


def _describe_form(value):
    if isinstance(value, torch.Tensor):
        return value.dtype, value.requires_grad
    if isinstance(value, tuple | list):
        return type(value), [_describe_form(item) for item in value[:3]]
    return type(value)

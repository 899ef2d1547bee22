"""A hash of Python objects that covers the code behind them, and is equal in every process.

A notebook's function or class is hashed by its bytecode and by every global name that it reads, so
editing a helper changes the hash of its callers. Comments and line numbers do not matter. Installed
code is hashed by its name. An object with a `get_hash_state()` attribute is hashed by that result.
"""

import dis
import functools
import hashlib
import sys
import sysconfig
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import (
    BuiltinFunctionType,
    CellType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np
import torch

_ATOMS = (type(None), type(...), bool, int, float, complex, str, bytes, torch.dtype, torch.device)
_IGNORED_CLASS_ATTRIBUTES = {
    *("__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"),
    *("__classcell__", "__classdictcell__", "__orig_bases__"),
    *("__annotate_func__", "__annotations_cache__", "__dataclass_fields__", "__dataclass_params__"),
}
_MIN_REMEMBERED_BYTES = 1 << 22
_tensor_hashes: dict[int, tuple[tuple, bytes]] = {}  # of large tensors, by id


class UnhashableError(TypeError):
    """An object, such as an open file or a generator, has no state that could be hashed."""


def hash_objects(*objects: Any) -> str:
    """Return a hexadecimal hash of `objects`, or raise `UnhashableError`."""
    hasher = _Hasher()
    try:
        hasher.add(objects)
    except Exception as error:  # a user's `__reduce__` or `__getstate__` may raise anything
        raise UnhashableError(f"{type(error).__name__}: {error}") from error
    return hasher.digest.hexdigest()[:32]


class _Hasher:
    def __init__(self) -> None:
        self.digest = hashlib.sha256()
        self._visited: dict[int, tuple[int, Any]] = {}  # holding an object keeps its id unique

    def add(self, value: Any) -> None:
        if type(value) in _ATOMS:
            self.digest.update(f"{value!r};".encode(errors="surrogatepass"))
        elif type(value) is tuple:  # whether equal tuples are one object differs between processes
            self._add_items("tuple", value)
        elif type(value) in (set, frozenset):
            self._add_items("set", sorted(map(hash_objects, value)))
        elif isinstance(value, torch.Tensor):
            self.digest.update(_hash_tensor(value))
        elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
            self.add((str(value.dtype), value.shape))
            self.digest.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif id(value) in self._visited:
            self.add(("visited", self._visited[id(value)][0]))
        else:
            self._visited[id(value)] = (len(self._visited), value)
            self._add_items(type(value).__name__, _get_state(value))

    def _add_items(self, kind: str, items: Any) -> None:
        self.digest.update(f"{kind}(".encode())
        for item in items:
            self.add(item)
        self.digest.update(b")")


def _get_state(value: Any) -> Any:
    """Return an iterable of the objects that determine how `value` behaves."""
    owner = value if isinstance(value, FunctionType) else type(value)
    if hasattr(owner, "get_hash_state"):
        return [value.get_hash_state()]
    match value:
        case list() if type(value) is list:
            return value
        case dict() | MappingProxyType() if type(value) in (dict, MappingProxyType):
            return list(value.items())
        case FunctionType():
            return _get_function_state(value)
        case CodeType():
            names = (value.co_names, value.co_varnames, value.co_freevars)
            counts = (value.co_argcount, value.co_kwonlyargcount)
            return value.co_code, value.co_consts, value.co_exceptiontable, names, counts
        case type() | ModuleType():
            return _get_namespace_state(value)
        case MethodType():
            return value.__func__, value.__self__
        case staticmethod() | classmethod():
            return [value.__func__]
        case property():
            return value.fget, value.fset
        case functools.cached_property():
            return [value.func]
        case BuiltinFunctionType():
            return value.__module__, value.__qualname__
    if hasattr(type(value), "py_func") or "py_func" in getattr(value, "__dict__", ()):  # Numba
        return [value.py_func]
    if callable(value) and hasattr(value, "__wrapped__"):  # `functools.cache`
        return [value.__wrapped__]
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    return [tuple(part) if isinstance(part, Iterator) else part for part in reduced]


def _get_function_state(function: FunctionType) -> Iterator[Any]:
    yield function.__qualname__, function.__defaults__, function.__kwdefaults__
    yield tuple(map(_read_cell, function.__closure__ or ()))
    if _is_installed(module_name := function.__globals__.get("__name__")):
        yield module_name, function.__code__.co_firstlineno  # the line tells lambdas apart
        return
    yield function.__code__
    for name in sorted(find_global_names(function.__code__) & function.__globals__.keys()):
        value = function.__globals__[name]
        if isinstance(value, FunctionType) and hasattr(value, "get_caller_hash_state"):
            value = value.get_caller_hash_state(function)  # `use`: only the answers that it names
        yield name, value


def _get_namespace_state(owner: type | ModuleType) -> Iterator[Any]:
    module_name = owner.__module__ if isinstance(owner, type) else owner.__name__
    yield module_name, getattr(owner, "__qualname__", "")
    if _is_installed(module_name):
        return
    is_class = isinstance(owner, type)
    yield getattr(owner, "__bases__", ())
    for name, member in list(vars(owner).items()):
        is_ignored = name in _IGNORED_CLASS_ATTRIBUTES if is_class else name.startswith("__")
        if not is_ignored and type(member).__name__ not in ("member_descriptor", "_tuplegetter"):
            yield name, member


def _read_cell(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # the variable has not been assigned yet
        return None


@functools.lru_cache(maxsize=4096)
def find_global_names(code: CodeType) -> frozenset[str]:
    """Return the global names that `code` and its nested functions read."""
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = {i.argval for i in dis.get_instructions(code) if i.opname in loads}
    nested = (find_global_names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    return frozenset(names.union(*nested))


def _is_installed(module_name: str | None) -> bool:
    """Return whether the module is part of Python, of a package or of this library."""
    if module_name is None or module_name == "__main__":
        return False
    if module_name.partition(".")[0] == "course_lib":
        return not module_name.startswith("course_lib.exercises.lessons.")
    if (module := sys.modules.get(module_name)) is None:
        return False
    path = Path(vars(module).get("__file__") or sysconfig.get_path("stdlib"))
    is_in_package = bool({"site-packages", "dist-packages"} & {*path.parts})
    return is_in_package or path.is_relative_to(sysconfig.get_path("stdlib"))


def _hash_tensor(tensor: torch.Tensor) -> bytes:
    """A data set is hashed once: torch's version counter reveals a later change in place."""
    is_remembered = tensor.nbytes >= _MIN_REMEMBERED_BYTES and not (
        tensor.requires_grad or tensor.is_inference()
    )
    if not is_remembered:
        return _compute_tensor_hash(tensor)
    key, version = id(tensor), (tensor._version, tensor.data_ptr())
    if key not in _tensor_hashes:
        weakref.finalize(tensor, _tensor_hashes.pop, key, None)
    elif _tensor_hashes[key][0] == version:
        return _tensor_hashes[key][1]
    _tensor_hashes[key] = (version, _compute_tensor_hash(tensor))
    return _tensor_hashes[key][1]


def _compute_tensor_hash(tensor: torch.Tensor) -> bytes:
    header = (tensor.dtype, tuple(tensor.shape), tensor.device.type, tensor.requires_grad)
    values = tensor.detach().cpu().contiguous().reshape(-1)
    digest = hashlib.sha256(repr(header).encode())
    digest.update(values.as_strided(values.shape, (1,)).view(torch.uint8).numpy().data)
    return digest.digest()

"""Results on disk, keyed by the code and the data that produced them.

The cache only saves time: a damaged entry is computed again, and a full disk is not an error.
"""

import functools
import hashlib
import pickle
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from .. import __version__
from ..files import cache_folder, replacing
from .hashing import UnhashableError, hash_objects
from .interrupts import is_interrupted

MAX_CACHE_BYTES = 2 << 30  # beyond this, the least recently used entries are removed
# The parts of the library whose code or weights can affect a result.
_HASHED_PACKAGES = (
    "ops",
    "layers",
    "models",
    "geometry",
    "data",
    "training",
    "shipped",
    "hackathon",
)
_is_enabled = False


def set_enabled(is_enabled: bool) -> None:
    global _is_enabled
    _is_enabled = is_enabled


@contextmanager
def suspend_cache() -> Iterator[None]:
    """Neither load nor store results in the block."""
    was_enabled = _is_enabled
    set_enabled(False)
    try:
        yield
    finally:
        set_enabled(was_enabled)


def get_cache_directory() -> Path:
    return cache_folder() / "results"


def clear_cache() -> None:
    """Remove every cached run and result, so that the cells compute them again."""
    shutil.rmtree(get_cache_directory(), ignore_errors=True)


def cached[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Decorate a slow function, so that a notebook computes each of its results only once.

    It runs again if its code, an argument or a global that it reads has changed. It must return its
    results: what it prints or draws is not repeated, and changes to the files that it reads are not
    noticed. A call that was interrupted, or that changed an argument or a global, is not stored.
    """

    @functools.wraps(function)
    def call_cached(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        return load_or_compute(functools.partial(function, *arguments, **options))

    return call_cached


def load_or_compute[Result](compute: Callable[[], Result], min_seconds: float = 0) -> Result:
    """Return `compute()`, from the cache if possible. A quicker result is not stored.

    If `compute` draws from torch's global generators, their states are part of the key, and a
    loaded result advances them as the computation did.
    """
    if (key := compute_key(compute)) is None:
        return compute()
    initial_states = _get_generator_states()
    random_key = hash_objects(key, initial_states)
    if entry := read_entry(key) or read_entry(random_key):
        result, final_states = entry
        _set_generator_states(final_states)
        return result
    start_time = time.perf_counter()
    result = compute()
    is_slow = time.perf_counter() - start_time >= min_seconds
    if is_slow and not is_interrupted() and compute_key(compute) == key:
        final_states = _get_generator_states()
        if all(map(torch.equal, initial_states, final_states)):
            write_entry(key, (result, []))
        else:
            write_entry(random_key, (result, final_states))
    return result


def compute_key(*inputs: Any) -> str | None:
    """Return the key of a result, or None if the cache is disabled or `inputs` are unhashable."""
    if _is_enabled:
        with suppress(UnhashableError):
            modes = (torch.is_grad_enabled(), torch.get_default_dtype())
            return hash_objects(_hash_library(), str(torch.__version__), modes, inputs)
    return None


def read_entry(key: str) -> Any:
    """Return the stored value, or None."""
    path = get_cache_directory() / f"{key}.pickle"
    try:
        value = pickle.loads(path.read_bytes())
    except Exception:  # unpickling a damaged file can raise anything
        return None
    with suppress(OSError):
        path.touch()
    return value


def write_entry(key: str, value: Any) -> None:
    with suppress(OSError, pickle.PicklingError, AttributeError, TypeError, RuntimeError):
        with replacing(get_cache_directory() / f"{key}.pickle") as temporary_path:
            temporary_path.write_bytes(pickle.dumps(value))
        _remove_old_entries()


def _remove_old_entries() -> None:
    entries = [(path.stat(), path) for path in get_cache_directory().glob("*.pickle")]
    total_bytes = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        if (total_bytes := total_bytes + status.st_size) > MAX_CACHE_BYTES:
            path.unlink()


@functools.cache
def _hash_library() -> str:
    """Hash the contents, since a new Colab runtime installs the same files with new times."""
    root, digest = Path(__file__).parents[1], hashlib.sha256(__version__.encode())
    for package in _HASHED_PACKAGES:
        for path in sorted((root / package).rglob("*")):
            if path.suffix in (".py", ".safetensors"):
                digest.update(path.read_bytes())
    return digest.hexdigest()


def _get_generator_states() -> list[torch.Tensor]:
    gpu_states = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *gpu_states]


def _set_generator_states(states: list[torch.Tensor]) -> None:
    for set_state, state in zip(
        (torch.set_rng_state, torch.cuda.set_rng_state), states, strict=False
    ):
        set_state(state)

"""Keeping generated samples on disk."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch.distributed import is_torchelastic_launched

from ..files import cache_folder, replacing
from .dataset import Samples


def cached(name: str, generate: Callable[..., Samples], *arguments: int | str) -> Samples:
    """`generate(*arguments)`, made once. `name` must hold the generator's version.

    The cache only saves time: a damaged file is made again, and a full disk is no error.
    """
    path = cache_folder() / f"{'-'.join(map(str, (name, *arguments)))}.safetensors"
    with _in_turn(path):
        with contextlib.suppress(OSError, SafetensorError):
            return Samples(**load_file(path))
        samples = generate(*arguments)
        with contextlib.suppress(OSError, SafetensorError), replacing(path) as draft:
            save_file({key: tensor.contiguous() for key, tensor in samples.tensors.items()}, draft)
    return samples


@contextlib.contextmanager
def _in_turn(path: Path) -> Iterator[None]:
    """Under `torchrun`, one process makes the samples while the others wait to read them."""
    with contextlib.ExitStack() as stack:
        if is_torchelastic_launched():
            with contextlib.suppress(OSError, NotImplementedError):
                stack.enter_context(FileLock(path.with_suffix(".lock")))
        yield


def cached_splits(
    name: str, generate: Callable[..., Samples], counts: Sequence[int], *arguments: int
) -> tuple[Samples, Samples]:
    """The training and the test split: `generate(count, *arguments, split)` for splits 0 and 1."""
    train, test = (cached(name, generate, n, *arguments, split) for split, n in enumerate(counts))
    return train, test

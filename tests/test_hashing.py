"""The hash behind the result cache: equal for equal code and data, and different otherwise."""

import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from course_lib import data
from course_lib.notebook.hashing import UnhashableError, hash_objects

PROGRAM = """
import dataclasses, functools, math, typing
import numba, numpy as np, torch
from course_lib import data, layers, ops

LIMIT, TABLE, NAMES = 3, {"a": [1.5]}, {"x", "y", "z"}
array, tensor, rng = np.arange(3), torch.zeros(2, 3)[:, 1], np.random.default_rng(0)

@functools.cache
def helper(x, power=2):
    return math.sqrt(x**power) if x < LIMIT else helper(x - 1)

@numba.njit
def compiled(x):
    return x * 5

@dataclasses.dataclass
class Settings:
    rate: float = 0.25

class Pair(typing.NamedTuple):
    left: int

class Network(torch.nn.Module):
    scale = 7

    @property
    def offset(self):
        return 11

    @torch.no_grad()
    def forward(self, x):
        return [ops.knn(y) for y in (TABLE, NAMES, array, tensor, rng, Settings(), Pair(1))]

def make(step):
    return lambda: (step, helper, compiled, Network)

target = make(13), functools.partial(helper, 17), data.Augmentation(shift=0.5)
unrelated = 19
"""


def hash_program(source):
    exec(source, namespace := {"__name__": "__main__"})
    return hash_objects(namespace["target"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("= 3,", "= 4,"), ("1.5", "2.5"), ('"z"', '"w"'), ("power=2", "power=3")],
        *[("arange(3)", "arange(3.0)"), ("zeros", "ones"), ("rng(0)", "rng(1)")],
        *[("sqrt", "exp"), ("x < L", "x <= L"), ("* 5", "* 6"), ("0.25", "0.75")],
        *[("= 7", "= 8"), ("11", "12"), ("knn", "gather"), ("13", "14"), ("17", "18")],
        *[("shift=0.5", "shift=0.6"), ("no_grad", "enable_grad")],
    ],
)
def test_every_change_that_can_affect_a_result_changes_the_hash(old, new):
    assert PROGRAM.count(old) == 1
    assert hash_program(PROGRAM.replace(old, new)) != hash_program(PROGRAM)


def test_comments_and_unrelated_names_do_not_change_the_hash():
    edited = PROGRAM.replace("= 19", "= 20").replace("\ndef make", "\n# A note.\n\ndef make")
    assert hash_program(edited) == hash_program(PROGRAM)


def test_the_hash_is_equal_in_another_process():
    code = f"{PROGRAM}\nfrom course_lib.notebook.hashing import *; print(hash_objects(target))"
    environment = os.environ | {"PYTHONHASHSEED": "123"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.strip() == hash_program(PROGRAM)


@pytest.mark.parametrize("seed", range(5))
def test_distinct_nested_values_have_distinct_hashes(seed):
    rng = np.random.default_rng(seed)

    def draw_value(depth):
        if not depth or rng.random() < 0.3:
            return [None, 0, 1, 1.0, True, "", "1", "1;", b"1"][rng.integers(9)]
        items = [draw_value(depth - 1) for _ in range(rng.integers(3))]
        return [list, tuple, lambda x: dict(enumerate(x))][rng.integers(3)](items)

    values = [draw_value(3) for _ in range(300)]
    pairs = {(repr(value), hash_objects(value)) for value in values}
    assert len(pairs) == len(dict(pairs)) == len({digest for _, digest in pairs})


def test_a_large_tensor_that_changes_in_place_is_hashed_again():
    tensor = torch.zeros(1 << 21)
    before = hash_objects(tensor)
    tensor[5:][0] = 1
    assert hash_objects(tensor) != before == hash_objects(torch.zeros(1 << 21))


def test_generated_samples_hash_as_those_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE3D_CACHE", str(tmp_path))
    generated, loaded = (data.load("volumes", "smoke").train for _ in range(2))
    assert list(generated.tensors) != list(loaded.tensors)
    assert hash_objects(generated) == hash_objects(loaded)


def test_an_object_without_state_is_refused():
    with pytest.raises(UnhashableError, match="generator"):
        hash_objects([(x for x in "ab")])

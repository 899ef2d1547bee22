"""Interrupts and the result cache, in real kernels."""

import os

import pytest
from kernel_session import start_session

from course_lib.notebook import cache
from course_lib.notebook.interrupts import INTERRUPTED_MESSAGE, LATE_INTERRUPT_MESSAGE

SET_UP = """
import signal, torch
from torch import nn
from course_lib import data, notebook, training
notebook.enable_resuming()
torch.manual_seed(0)
samples = data.Samples(points=torch.randn(45, 8, 3), labels=torch.arange(45) % 2)

def pool(x):
    return x.amax(1)

class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.classify = nn.Linear(3, 16), nn.Linear(16, 2)

    def forward(self, points):
        return self.classify(pool(self.embed(points)))

def train(seed, epochs=4):
    torch.manual_seed(seed)
    task = training.Classification(Network(), data.Augmentation())
    schedule = training.Schedule(epochs=epochs, batch_size=10)  # 4 steps an epoch
    history = training.fit(task, samples, schedule, device="cpu", progress_bar=False)
    return history.rows[-1]["epoch"], task.model.embed.weight.sum().item()
"""
TRAIN_TWO = "first = train(1); second = train(2); print(first, second)"
LOADED = "Loaded finished training"


@pytest.fixture
def session(shared_session):
    shared_session.run(SET_UP + "notebook.clear_cache()")
    return shared_session


def test_an_interrupted_cell_finishes_and_then_resumes_to_the_same_weights(session):
    expected = session.run(TRAIN_TWO).text
    session.run("notebook.clear_cache()")
    result = session.execute(TRAIN_TWO, interrupt_at_step=10)
    assert result.status == "error" and not result.errors  # Run All stops, with no traceback
    assert result.text.count(INTERRUPTED_MESSAGE) == 1
    assert session.run("print(first[0], second[0])").text == "2.5 0.25\n"  # neither is the old run
    assert session.run(TRAIN_TWO).text == f"Resuming after epoch 2.\n{expected}"


def test_an_interrupt_in_the_last_step_says_that_the_cell_is_complete(session):
    result = session.execute("print(train(1)[0])", interrupt_at_step=16)
    assert (result.status, result.text) == ("error", f"4.0\n{LATE_INTERRUPT_MESSAGE}\n")


def test_a_second_interrupt_stops_at_once_with_one_line(session):
    result = session.execute("train(1)\nfor _ in range(2): signal.raise_signal(2)\nprint('end')")
    assert "end" not in result.text
    assert len(result.errors) == 1 and "Run it again" in result.errors[0]
    assert session.run("print(train(3)[0])").text == "4.0\n"  # the next cell is unaffected


def test_a_finished_run_survives_a_restart(session, tmp_path):
    expected = session.run(TRAIN_TWO)
    with start_session(tmp_path) as restarted:
        restarted.run(f"# Other line numbers.\n\n{SET_UP}")
        actual = restarted.run(TRAIN_TWO)
    assert LOADED not in expected.text and actual.text.count(LOADED) == 1
    assert actual.stable_output == expected.stable_output


@pytest.mark.parametrize(
    "change",
    [
        "def pool(x): return x.mean(1)",
        "Network.forward = lambda self, x: self.classify(pool(self.embed(2 * x)))",
        "samples.points[0] += 1",
        "train.__defaults__ = (3,)",
    ],
)
def test_a_change_of_code_data_or_settings_trains_again(change, session):
    before = session.run("print(train(1))").text
    after = session.run(f"{change}\nprint(train(1))").text
    assert LOADED not in after and after != before


def test_a_damaged_entry_is_computed_again(session):
    expected = session.run(TRAIN_TWO).text
    for path in cache.get_cache_directory().iterdir():
        path.write_bytes(path.read_bytes()[:100])
    assert session.run(TRAIN_TWO).text == expected


def test_a_cached_function_repeats_its_random_draws_and_those_after_it(session):
    session.run("@notebook.cached\ndef draw(): print('computed'); return torch.rand(1).item()")
    first, second, other_seed = (
        session.run(f"torch.manual_seed({seed}); print(draw(), torch.rand(1))").text
        for seed in (0, 0, 1)
    )
    assert first == f"computed\n{second}"
    assert other_seed.startswith("computed") and other_seed != first


def test_a_call_that_changes_its_argument_or_was_interrupted_is_not_stored(session):
    session.run("@notebook.cached\ndef fill(x): x += 1")
    for _ in range(2):
        assert session.run("x = torch.zeros(1); fill(x); print(x.item())").text == "1.0\n"
    session.run(
        "@notebook.cached\ndef descend():\n"
        "    optimizer = torch.optim.SGD([nn.Parameter(torch.zeros(1))])\n"
        "    return len([optimizer.step() for _ in notebook.interruptible(range(9))])"
    )
    assert session.execute("print(descend())", interrupt_at_step=3).text.endswith("\n3\n")
    assert session.run("print(descend())").text == "9\n"


def test_the_least_recently_used_entries_are_removed(tmp_path, monkeypatch):
    monkeypatch.setenv("COURSE3D_CACHE", str(tmp_path))
    monkeypatch.setattr(cache, "MAX_CACHE_BYTES", 2500)
    for key in "ab":
        cache.write_entry(key, bytes(1000))
        os.utime(cache.get_cache_directory() / f"{key}.pickle", (1, 1))
    cache.read_entry("a")
    cache.write_entry("c", bytes(1000))
    assert [key for key in "abc" if cache.read_entry(key)] == ["a", "c"]


def test_nothing_is_cached_outside_a_notebook():
    calls = []
    record_call = cache.cached(lambda: calls.append(1))
    record_call(), record_call()
    assert calls == [1, 1] and cache.compute_key(1) is None

"""Every model on a GPU against the CPU. Where there is no GPU, the emulator takes its place."""

import copy
import inspect
import math
import pkgutil
from dataclasses import replace
from importlib import import_module

import pytest
import torch

from course_lib import data, models, training
from course_lib.training.evaluation import settle_norms

each_recipe = pytest.mark.parametrize("name", training.RECIPES)


@pytest.fixture
def same_noise_everywhere(monkeypatch):
    """A seed gives a GPU other numbers, so they are drawn on the CPU."""
    randn = torch.randn
    monkeypatch.setattr(torch, "randn", lambda *s, device=None, **o: randn(*s, **o).to(device))
    monkeypatch.setattr(torch, "randn_like", lambda x: randn(x.shape).to(x))


def small_task(name):
    recipe = training.RECIPES[name]
    dataset, size = data.load(recipe.problem.data, "smoke"), recipe.at("smoke")
    torch.manual_seed(0)
    model = recipe.network(**recipe.problem.arguments(dataset) | size.options)
    return recipe.problem.task(model, dataset, size.augmentation), dataset


def in_double(batch):
    names = (name for name, x in batch.tensors.items() if x.is_floating_point() or name == "clips")
    return batch.replace(**{name: batch.tensors[name].double() for name in names})


def loss_and_gradients(task, batch):
    torch.manual_seed(0)
    loss = task.loss(batch)
    loss.backward()
    return {"loss": loss} | {name: weight.grad for name, weight in task.model.named_parameters()}


def test_every_model_has_a_recipe_and_so_is_compared():
    files = pkgutil.iter_modules(models.__path__, "course_lib.models.")
    defined = {
        kind
        for file in files
        for _, kind in inspect.getmembers(import_module(file.name), inspect.isclass)
        if issubclass(kind, torch.nn.Module) and kind.__module__ == file.name
    }
    built = {
        type(part) for name in training.RECIPES for part in small_task(name)[0].model.modules()
    }
    assert {getattr(models, name) for name in models.__all__} <= defined
    assert defined - built == set()


@each_recipe
def test_the_loss_and_its_gradients_agree_with_the_cpu(name, cuda, same_noise_everywhere):
    task, dataset = small_task(name)
    batch = dataset.train[:2]
    if task.augment:
        batch = task.augment(batch, torch.Generator().manual_seed(0))
    with torch.no_grad():
        for weight in task.model.parameters():  # or else a T-Net would do nothing
            weight += 0.01 * torch.randn_like(weight)
    settle_norms(task, [batch])
    # In double precision, so that rounding changes no neighbour and no winner of a maximum.
    task.model.double().eval()
    batch, other = in_double(batch), copy.deepcopy(task)
    other.model = other.model.to(cuda)

    expected, got = loss_and_gradients(task, batch), loss_and_gradients(other, batch.to(cuda))
    assert got["loss"].is_cuda
    assert any(gradient.any() for gradient in list(expected.values())[1:])
    torch.testing.assert_close(got, expected, check_device=False, rtol=1e-4, atol=1e-5)


@each_recipe
def test_it_trains_and_is_scored_in_the_devices_precision(name, cuda):
    task, dataset = small_task(name)
    schedule = replace(training.RECIPES[name].at("smoke").schedule, batch_size=2)
    history = training.fit(task, dataset.train[:3], schedule, device=cuda, progress_bar=False)
    assert next(task.model.parameters()).is_cuda
    assert math.isfinite(history.rows[-1]["loss"] + history.rows[-1][task.monitor])

"""Training on a GPU: few launches, no waiting for the host, CUDA graphs and float16."""

import copy
from unittest import mock

import pytest
import torch
from conftest import HAS_CUDA
from torch import nn

from course_lib import data, layers, models, ops, training
from course_lib.ops.validation import trust_values
from course_lib.training import cuda_graphs, devices
from course_lib.training.muon import Muon

CLASSIFIERS = ["PointNet", "PointNet2", "DGCNN", "KPConv"]
counts_in_emulator = pytest.mark.skipif(HAS_CUDA, reason="the emulator does the counting")


def build_samples(count=45):
    """Return clouds that are long in x (class 0) or in z (class 1)."""
    labels = torch.arange(count) % 2
    points = torch.randn(count, 64, 3, generator=torch.Generator().manual_seed(0))
    return data.Samples(
        points=0.1 * points * (1 + 3 * torch.eye(3)[2 * labels, None]), labels=labels
    )


def build_task(kind=training.Classification):
    torch.manual_seed(0)
    options = {"convs": ((16,), (32,)), "embed": 32, "head": (16,), "k": 4, "keep": 16}
    return kind(models.DGCNNClassifier(2, dropout=0, **options), data.Augmentation(48))


def fit_counting_replays(task, device, muon=True, **options):
    schedule = training.Schedule(epochs=4, batch_size=6, muon=muon)
    replay = torch.cuda.CUDAGraph.replay
    with mock.patch.object(
        torch.cuda.CUDAGraph, "replay", autospec=True, side_effect=replay
    ) as spy:
        history = training.fit(task, build_samples(), schedule, device=device, **options)
    return history, spy.call_count


@counts_in_emulator
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_forward_pass_has_few_launches_and_synchronizations(name, triton_gpu, monkeypatch):
    """At the published widths. Neither count depends on the number of points."""
    constant = pytest.importorskip("triton.language").constexpr
    # One program for all channels: the same launches, and much quicker in the interpreter.
    monkeypatch.setattr("course_lib.ops.kernels.gpu.normalization_kernels.CHANNELS", constant(1024))
    model, points = getattr(models, f"{name}Classifier")(40).cuda(), torch.rand(2, 6, 3).cuda()
    with triton_gpu.count() as counts, torch.autocast("cuda", torch.float16):
        logits = model(points)
    assert logits.is_cuda and logits.isfinite().all()
    assert 50 < counts["launches"] <= 600
    assert counts["synchronizations"] <= (8 if name == "KPConv" else 1)


@counts_in_emulator
def test_a_whole_float16_step_never_synchronizes(triton_gpu):
    pytest.importorskip("triton")
    task, batch = build_task(), build_samples(2).to("cuda")
    optimisers = task.optimisers(training.Schedule(epochs=1))
    task.model.cuda()
    descend = devices.Descent(optimisers, torch.device("cuda"))
    with triton_gpu.count() as counts, trust_values():
        task.step(task.augment(batch, torch.Generator()), descend)
    assert descend.scaler.is_enabled() and counts["launches"] and not counts["synchronizations"]


@counts_in_emulator
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda x: x + torch.ones(3), "same device"),
        (lambda x: x.numpy(), "to numpy"),
        (lambda x: torch.ones(3)[x.long()], "indices should be"),
        (lambda x: torch.rand(3, device=x.device, generator=torch.Generator()), "generator"),
    ],
)
def test_the_emulator_raises_where_cuda_does(mistake, message, cuda):
    with pytest.raises((RuntimeError, TypeError), match=message):
        mistake(torch.ones(3, device=cuda))


@counts_in_emulator
def test_the_emulator_counts_what_cuda_would(triton_gpu):
    x = torch.ones(3, device="cuda")
    with triton_gpu.count() as counts:
        y = (x + 1).view(1, 3)  # 1 launch
        y[y > 0].sum().item()  # 4 launches, of which the mask and `item` synchronize
    assert counts == {"launches": 5, "synchronizations": 2}


@pytest.mark.parametrize("name", CLASSIFIERS[1:])
def test_a_network_still_refuses_a_nan(name, cuda):
    points = torch.rand(2, 20, 3)
    points[1, 7, 2] = torch.nan
    with pytest.raises(ValueError, match="nan in cloud 1, row 7"):
        getattr(models, f"{name}Classifier")(4).to(cuda)(points.to(cuda))
    with pytest.raises(ValueError, match="from 20 to 20"):  # and the checks are back afterwards
        ops.gather(points.to(cuda), torch.full((2, 1), 20, device=cuda))


def test_muon_skips_a_step_whose_float16_gradients_overflow():
    torch.manual_seed(0)
    model, x = nn.Sequential(nn.Linear(16, 16), nn.Linear(16, 1)), torch.randn(8, 16)
    reference = copy.deepcopy(model)
    optimiser, scaler = Muon(model, 0.1, 0.1), torch.amp.GradScaler("cpu")
    for factor in (torch.inf, 1):
        optimiser.zero_grad()
        scaler.scale(factor * model(x).square().sum()).backward()
        scaler.step(optimiser)
        scaler.update()
    reference(x).square().sum().backward()
    Muon(reference, 0.1, 0.1).step()
    torch.testing.assert_close(model.state_dict(), reference.state_dict())


def test_only_steps_without_effects_in_python_are_replayed():
    class CustomTask(training.Classification):
        pass

    class CustomLayer(nn.Identity):
        pass

    changes = [
        lambda task: task.model.classify.append(CustomLayer()),
        lambda task: task.model.pool.register_forward_hook(print),
        lambda task: setattr(task, "model", layers.plain_twin(task.model)),
        lambda task: setattr(task, "loss", print),
    ]
    assert cuda_graphs.is_replayable(build_task())
    assert not cuda_graphs.is_replayable(build_task(CustomTask))
    for change in changes:
        change(task := build_task())
        assert not cuda_graphs.is_replayable(task)


@pytest.mark.parametrize("muon", [True, False])
@pytest.mark.parametrize("has_bfloat16", [True, False])
def test_a_cuda_graph_trains_as_ordinary_steps_do(muon, has_bfloat16, real_cuda, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: has_bfloat16)
    graphed, replay_count = fit_counting_replays(build_task(), real_cuda, muon)
    monkeypatch.setattr(cuda_graphs, "is_replayable", lambda task: False)
    ordinary, _ = fit_counting_replays(build_task(), real_cuda, muon)
    assert replay_count == 4 * 6 - 2 * 2  # two batch sizes, each with two ordinary steps
    assert graphed.column("loss") == pytest.approx(ordinary.column("loss"), abs=0.03)
    assert graphed.rows[-1]["loss"] < graphed.rows[0]["loss"] - 0.05


def test_an_interrupted_run_resumes_in_a_cuda_graph(real_cuda, tmp_path):
    expected, _ = fit_counting_replays(build_task(), real_cuda)
    with pytest.raises(KeyboardInterrupt):
        interrupt = mock.Mock(side_effect=KeyboardInterrupt)
        fit_counting_replays(build_task(), real_cuda, out=tmp_path, on_report=interrupt)
    resumed, replay_count = fit_counting_replays(build_task(), real_cuda, out=tmp_path)
    assert replay_count == 3 * 6 - 2 * 2
    assert resumed.column("loss") == pytest.approx(expected.column("loss"), abs=0.03)


def test_shapes_that_depend_on_the_data_are_not_captured(real_cuda):
    task = training.Classification(models.KPConvClassifier(2, widths=(16, 32), cell=0.1))
    history, replay_count = fit_counting_replays(task, real_cuda)
    assert history.finished and replay_count == 0


def test_training_works_while_the_caller_holds_an_earlier_loss(real_cuda):
    task = build_task()
    task.model.to(real_cuda)
    loss = task.loss(build_samples(4).to(real_cuda))
    loss.backward()
    history, _ = fit_counting_replays(task, real_cuda)
    assert history.rows[-1]["loss"] < loss

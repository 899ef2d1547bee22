"""Triton's kernels against the CPU: on a GPU if there is one, or else in Triton's interpreter."""

import copy
import math
import os
import subprocess
import sys

import pytest
import torch
from conftest import ROOT
from test_layers import PRECISIONS, assert_equal_to_plain
from test_local_layers import Holding, every_mode
from test_ops import KINDS, cloud

from course_lib import layers, ops
from course_lib.layers.edge_mlp import neighbour_maximum
from course_lib.ops.kernels import gpu

pytest.importorskip("triton")
pytestmark = pytest.mark.usefixtures("triton_gpu")


def assert_equal_to_cpu(operation, *inputs):
    expected, actual = operation(*inputs), operation(*(tensor.cuda() for tensor in inputs))
    assert all(tensor.is_cuda for tensor in actual)
    torch.testing.assert_close([tensor.cpu() for tensor in actual], list(expected))


def build_balls(dtype):
    """Return centres, points and their graph on the GPU. Balls are full, part empty and empty."""
    torch.manual_seed(0)
    centres, points = 1.5 * torch.rand(2, 21, 3, dtype=dtype), torch.rand(2, 99, 3, dtype=dtype)
    indices, mask = ops.ball_query(centres, points, 0.3, 5)
    assert {0, 5} < set(mask.sum(-1).flatten().tolist())
    return centres.cuda(), points.cuda(), layers.Graph.of(indices.cuda(), 99, mask.cuda())


def test_the_kernels_are_in_use():
    from course_lib.ops.kernels.gpu.probe import launch_probe

    assert launch_probe()
    assert gpu.is_supported(torch.ones(1).cuda()) and not gpu.is_supported(torch.ones(1))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("size", "count"), [(1, 1), (20, 20), (1024, 9), (5000, 9)])
def test_sampling_equals_the_cpu(kind, size, count):
    def sample(points):
        picks = ops.farthest_point_sample(points, count)
        return ops.gather(points, picks), picks.sort().values.diff().bool()

    assert_equal_to_cpu(sample, cloud(kind, size))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("size", "width", "k"), [(1, 3, 1), (9, 2, 9), (300, 5, 6), (2100, 3, 4), (1100, 6, 3)]
)
def test_neighbors_equal_the_cpu(kind, size, width, k):
    def search(queries, points):
        distances, indices = ops.knn(queries, points, k)
        ball, mask = ops.ball_query(queries, points, 2.0 if kind == "lattice" else 0.3, k + 1)
        are_distinct = indices.sort().values.diff().bool()
        return distances, ops.gather(points, indices), are_distinct, ops.gather(points, ball), mask

    assert_equal_to_cpu(search, cloud(kind, 3, width, seed=1), cloud(kind, size, width))


def test_a_search_in_chunks_and_several_merges_equals_the_cpu(monkeypatch):
    from course_lib.ops.kernels.gpu import neighbors

    monkeypatch.setattr(neighbors, "_BLOCK", 256)
    monkeypatch.setattr(neighbors, "_MAX_TEMPORARY_ENTRIES", 1)
    points = cloud("lattice", 20_000, clouds=1)
    assert_equal_to_cpu(lambda x: [ops.gather(x, ops.knn(x[:, :2], x, 4)[1])], points)


@pytest.mark.parametrize("size", [30, 1500])
def test_padding_is_ignored(size):
    points, queries = cloud("random", size), cloud("random", 4, seed=1)
    points[1, 6:], queries[1, 3:] = math.nan, math.nan

    def run_all(queries, points, lengths, query_lengths):
        return (
            ops.farthest_point_sample(points, 6, lengths),
            *ops.knn(queries, points, 6, lengths, query_lengths),
            *ops.ball_query(queries, points, 0.9, 8, lengths, query_lengths),
            *ops.grid_subsample(points, 0.7, lengths),
        )

    assert_equal_to_cpu(run_all, queries, points, torch.tensor([size, 6]), torch.tensor([4, 3]))


@pytest.mark.parametrize("kind", KINDS)
def test_grid_subsampling_equals_the_cpu(kind):
    assert_equal_to_cpu(lambda x: ops.grid_subsample(x, 0.3), 0.1 * cloud(kind, 2500) - 1)


def test_a_grid_too_fine_for_its_keys_is_refused():
    with pytest.raises(ValueError, match="too small"):
        ops.grid_subsample(cloud("random", 9).cuda(), 1e-9)


def test_the_chamfer_distance_and_its_gradient_equal_the_cpu():
    def differentiate(a, b):
        a, b = a.clone().requires_grad_(), b.clone().requires_grad_()
        distance = ops.chamfer_distance(a, b)
        return distance, *torch.autograd.grad(distance.sum(), (a, b))

    assert_equal_to_cpu(differentiate, cloud("random", 7), cloud("random", 11, seed=1))


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("shape", [(5, 3), (3, 101, 70)])
def test_norm_relu_equals_its_plain_form(shape, training, dtype, tolerance):
    torch.manual_seed(0)
    layer = layers.NormReLU(shape[-1], 0.2).to(dtype).cuda().train(training)
    assert_equal_to_plain(layer, torch.randn(shape, dtype=dtype).cuda() + 5, tolerance=tolerance)


@every_mode
@pytest.mark.parametrize("shape", [(9, 1, 3), (2, 3, 7, 5), (3, 75, 4)])
def test_pooled_linear_equals_its_plain_form(shape, training, dtype, tolerance):
    torch.manual_seed(0)
    layer = layers.PooledLinear(shape[-1], 66).to(dtype).cuda().train(training)
    layer.norm.momentum = None
    assert_equal_to_plain(layer, torch.randn(shape, dtype=dtype).cuda() + 2, tolerance=tolerance)


@every_mode
@pytest.mark.parametrize(("k", "widths"), [(5, (19,)), (5, (8, 9, 7)), (70, (6, 5))])
def test_edge_mlp_equals_its_plain_form(k, widths, training, dtype, tolerance):
    torch.manual_seed(0)
    mask = torch.rand(2, 3, k) < torch.tensor([0, 0.5, 1])[:, None]
    graph = layers.Graph.of(torch.rand(2, 3, 80).argsort()[..., :k].cuda(), 80, mask.cuda())
    a, b = (torch.randn(count, widths[0], dtype=dtype).cuda() + 2 for count in (160, 6))
    layer = layers.EdgeMLP(*widths, slope=0.1).to(dtype).cuda().train(training)
    assert_equal_to_plain(Holding(layer, after=(graph,)), a, b, tolerance=tolerance)


@every_mode
def test_edge_conv_equals_its_plain_form(training, dtype, tolerance):
    torch.manual_seed(0)
    x = torch.randn(2, 40, 6, dtype=dtype) + 1
    layer = layers.EdgeConv(6, 10).to(dtype).cuda().train(training)
    assert_equal_to_plain(layer, x.cuda(), ops.knn(x, x, 4)[1].cuda(), tolerance=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_kpconv_equals_its_plain_form(dtype, tolerance):
    centres, points, graph = build_balls(dtype)
    conv = layers.KPConv(35, 7, 0.3).to(dtype).cuda()
    layer = Holding(conv, (centres.flatten(0, 1), points.flatten(0, 1)), (graph,))
    assert_equal_to_plain(layer, torch.randn(198, 35, dtype=dtype).cuda(), tolerance=tolerance)


def test_neighbour_maximum_keeps_negative_values_and_gradients():
    *_, graph = build_balls(torch.float32)
    x = (torch.randn(198, 5).cuda() - 9).requires_grad_()
    results = [neighbour_maximum(x, graph), graph.maximum(x[graph.sources])]
    gradients = [torch.autograd.grad(y.square().sum(), x)[0] for y in results]
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*gradients)


def test_a_nan_reaches_the_maximum():
    x = torch.randn(2, 10, 3)
    x[1, 4, 0] = torch.nan
    pooled = layers.PooledLinear(3, 8).cuda().eval()(x.cuda())
    assert pooled[1].isnan().all() and pooled[0].isfinite().all()


def test_half_precision_keeps_small_offsets_in_a_large_scene():
    centres, points, _ = build_balls(torch.float32)
    centres, points = (torch.cat([x[:1, :9], x[1:, :9] + 200], 1) for x in (centres, points))
    layer = layers.BallPointNet(0, 0.6, 4, (8, 8)).cuda()
    expected = copy.deepcopy(layer)(centres, points, points[..., :0])
    with torch.autocast("cuda", torch.float16):
        actual = layer(centres, points, points[..., :0])
    assert actual.dtype == torch.float16
    torch.testing.assert_close(actual.float(), expected, rtol=0, atol=0.02)


def test_bad_input_is_refused_before_a_kernel_reads_it():
    centres, points, graph = build_balls(torch.float32)
    with pytest.raises(ValueError, match="99 sources"):
        layers.KPConv(3, 4, 0.3).cuda()(centres.flatten(0, 1), points[0], points[0], graph)
    with pytest.raises(RuntimeError, match="Expected 8 features"):
        layers.NormReLU(8).cuda()(torch.ones(5, 16).cuda())
    with pytest.raises(ValueError, match="points holds NaN"):
        ops.knn(points, points * math.inf, 1)


@pytest.mark.full
def test_every_kernel_compiles_for_a_t4(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, ROOT / "tests" / "compile_gpu_kernels.py", "75"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr

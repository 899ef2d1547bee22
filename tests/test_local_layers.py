"""Layers on neighbourhoods: equal to their plain forms, and right on cases done by hand."""

import pytest
import torch
from test_layers import PRECISIONS, assert_equal_to_plain
from torch import nn

from course_lib import layers, ops
from course_lib.layers.edge_conv import EDGE_FUNCTIONS
from course_lib.layers.edge_mlp import neighbour_maximum


def every_mode(test):
    test = pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)(test)
    return pytest.mark.parametrize("training", [True, False])(test)


class Holding(nn.Module):
    """A layer with all arguments but the features held fixed."""

    def __init__(self, layer, before=(), after=()):
        super().__init__()
        self.layer, self.before, self.after = layer, before, after

    def forward(self, *features):
        return self.layer(*self.before, *features, *self.after)


def balls(dtype=torch.float64):
    """Centres, points and their graph. Balls are full, part empty and empty."""
    torch.manual_seed(0)
    centres, points = 1.5 * torch.rand(3, 40, 3, dtype=dtype), torch.rand(3, 200, 3, dtype=dtype)
    indices, mask = ops.ball_query(centres, points, 0.3, 12)
    assert {0, 3, 12} <= set(mask.sum(-1).flatten().tolist())
    return centres, points, layers.Graph.of(indices, 200, mask)


@every_mode
@pytest.mark.parametrize("widths", [(19,), (16, 70), (8, 33, 20)])
def test_set_abstraction_equals_its_plain_form(widths, training, dtype, tolerance):
    centres, points, _ = balls(dtype)
    layer = Holding(layers.BallPointNet(5, 0.3, 12, widths), (centres, points))
    features = torch.randn(3, 200, 5, dtype=dtype) + 2
    assert_equal_to_plain(layer.to(dtype).train(training), features, tolerance=tolerance)


@every_mode
@pytest.mark.parametrize("widths", [(70,), (16, 24)])
@pytest.mark.parametrize("edge", EDGE_FUNCTIONS)
def test_edge_conv_equals_its_plain_form(edge, widths, training, dtype, tolerance):
    torch.manual_seed(0)
    x = torch.randn(3, 90, 6, dtype=dtype) + 1
    layer = layers.EdgeConv(6, *widths, edge=edge).to(dtype).train(training)
    assert_equal_to_plain(layer, x, ops.knn(x, x, 7)[1], tolerance=tolerance)


@every_mode
@pytest.mark.parametrize("deformable", [False, True])
def test_kpconv_equals_its_plain_form(deformable, training, dtype, tolerance):
    centres, points, graph = balls(dtype)
    conv = layers.KPConv(19, 7, 0.3, deformable=deformable)
    layer = Holding(conv, (centres.flatten(0, 1), points.flatten(0, 1)), (graph,))
    features = torch.randn(600, 19, dtype=dtype)
    assert_equal_to_plain(layer.to(dtype).train(training), features, tolerance=tolerance)


def test_the_plain_edge_conv_is_the_papers_formula():
    torch.manual_seed(0)
    x, layer = torch.randn(2, 30, 4), layers.EdgeConv(4, 9)
    neighbours = ops.knn(x, x, 5)[1]
    others = ops.gather(x, neighbours)
    own = x[:, :, None].expand_as(others)
    edges = torch.cat([own, others - own], -1) @ layer.first.weight.T
    expected = nn.functional.leaky_relu(nn.BatchNorm2d(9)(edges.permute(0, 3, 1, 2)), 0.2)
    torch.testing.assert_close(layer(x, neighbours), expected.amax(3).mT)


def test_an_empty_ball_gives_zeros_and_a_shift_changes_nothing():
    centres, points, graph = balls()
    layer, features = layers.BallPointNet(0, 0.3, 12, (8, 8)).double(), points[..., :0]
    described = layer(centres, points, features)
    assert not described.flatten(0, 1)[graph.starts.diff() == 0].any()
    torch.testing.assert_close(layer(centres + 1e5, points + 1e5, features), described)


def test_neighbour_maximum_keeps_negative_values_and_gradients():
    *_, graph = balls()
    x = (torch.randn(600, 5) - 9).requires_grad_()
    fast, plain = neighbour_maximum(x, graph), graph.maximum(x[graph.sources])
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (fast, plain)))


def test_a_graph_of_other_points_is_refused():
    centres, points, graph = balls(torch.float32)
    with pytest.raises(ValueError, match="200 sources"):
        layers.KPConv(3, 4, 0.3)(centres.flatten(0, 1), points[0], points[0], graph)


@pytest.mark.parametrize(("away", "influence"), [(0, 1), (0.5, 0.5), (1, 0), (1.5, 0)])
def test_influence_falls_linearly_from_the_kernel_point(away, influence):
    conv = layers.KPConv(1, 1, 1.0)
    conv.weight.data = torch.eye(15)[4][None, :, None]
    point = conv.kernel_points[4:5] + torch.tensor([away * conv.extent, 0, 0])
    graph = layers.Graph.of(torch.zeros(1, 1, 1, dtype=torch.long), 1)
    result = conv(torch.zeros(1, 3), point, torch.ones(1, 1), graph)
    assert result.item() == pytest.approx(influence, abs=1e-6)


def test_kernel_points_are_spread_out_and_saved():
    points = torch.tensor(layers.repelled_points(15))
    assert not points[0].any()
    assert torch.pdist(points).min() > 0.85
    saved, loaded = layers.KPConv(1, 1, 1.0), layers.KPConv(1, 1, 1.0)
    loaded.load_state_dict(saved.state_dict())
    assert torch.equal(loaded.kernel_points, saved.kernel_points)


def test_interpolation_values():
    points = torch.tensor([[[1.0, 0, 0], [0, 2, 0], [0, 0, 2], [9, 9, 9]]])
    values, queries = (
        torch.tensor([[[0.0], [3], [3], [7]]]),
        torch.tensor([[[0.0, 0, 0], [9, 9, 9]]]),
    )
    assert ops.interpolate(queries, points, values).flatten().tolist() == pytest.approx([1, 7])


@pytest.mark.parametrize("seed", range(3))
def test_grid_subsampling_agrees_with_a_loop(seed):
    points = torch.randn(3, 80, 3, generator=torch.Generator().manual_seed(seed))
    lengths = torch.tensor([80, 1, 33])
    points[2, 33:] = torch.nan
    means, counts, rows = ops.grid_subsample(points, 0.9, lengths)
    for b, length in enumerate(lengths):
        cloud = points[b, :length]
        cells, members = (cloud / 0.9).floor().unique(dim=0, return_inverse=True)
        expected = torch.stack([cloud[members == m].mean(0) for m in range(len(cells))])
        torch.testing.assert_close(means[b, : counts[b]], expected)
        assert torch.equal(rows[b, :length], members)

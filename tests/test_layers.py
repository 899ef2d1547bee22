import copy

import pytest
import torch
from torch import nn

from course_lib import layers


def assert_equal_to_plain(layer, *inputs, tolerance):
    """Outputs, gradients and running statistics, over two steps, with scales of either sign."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.add_(torch.randn_like(parameter) * (2 if parameter.ndim == 1 else 0.1))
    results = []
    for form in (layers.plain_twin(layer), layer):
        torch.manual_seed(1)
        leaves = [x.clone().requires_grad_(x.is_floating_point()) for x in inputs]
        for _ in range(2):
            out = form(*leaves)
            (out * torch.randn(out.shape, dtype=out.dtype).to(out.device)).sum().backward()
        gradients = [x.grad for x in (*leaves, *form.parameters()) if x.requires_grad]
        results.append([out, *gradients, *form.buffers()])
    for plain, fused in zip(*results, strict=True):
        size = max(plain.abs().max().item(), 1)
        torch.testing.assert_close(fused, plain, rtol=0, atol=tolerance * size)


PRECISIONS = [(torch.float32, 2e-4), (torch.float64, 1e-10)]


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("shape", "outputs", "slope"),
    [((9, 1, 3), 5, 0), ((5, 303, 70), 130, 0.2), ((3, 7, 9, 16), 64, 0), ((4, 1024, 128), 256, 0)],
)
def test_pooled_linear_equals_its_plain_form(shape, outputs, slope, training, dtype, tolerance):
    torch.manual_seed(0)
    layer = layers.PooledLinear(shape[-1], outputs, slope).to(dtype).train(training)
    assert_equal_to_plain(layer, torch.randn(shape, dtype=dtype) + 2, tolerance=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("shape", "slope"), [((3, 1001, 19), 0.2), ((2500, 64), 0)])
def test_norm_relu_equals_its_plain_form(shape, slope, training, dtype, tolerance):
    torch.manual_seed(0)
    layer = layers.NormReLU(shape[-1], slope).to(dtype).train(training)
    assert_equal_to_plain(layer, torch.randn(shape, dtype=dtype) + 5, tolerance=tolerance)


def test_the_plain_form_is_torch_itself():
    torch.manual_seed(0)
    layer, x = layers.PooledLinear(4, 9), torch.randn(3, 20, 4)
    convolution, norm = nn.Conv1d(4, 9, 1, bias=False), nn.BatchNorm1d(9)
    convolution.weight.data = layer.linear.weight.data[..., None]
    torch.testing.assert_close(layer(x), norm(convolution(x.mT)).relu().amax(2))
    torch.testing.assert_close(layer.norm.running_var, norm.running_var)


def test_cumulative_statistics_equal_the_plain_form():
    layer = layers.PooledLinear(4, 9)
    layer.norm.momentum = None
    assert_equal_to_plain(layer, torch.randn(3, 20, 4), tolerance=1e-4)


def test_a_nan_is_not_outvoted_by_the_maximum():
    x = torch.randn(2, 10, 3)
    x[1, 4, 0] = torch.nan
    out = layers.PooledLinear(3, 8).eval()(x)
    assert out[1].isnan().all() and out[0].isfinite().all()


def test_a_wrong_width_is_refused_before_any_kernel_runs():
    with pytest.raises(RuntimeError):
        layers.PooledLinear(8, 8)(torch.randn(2, 10, 3))
    with pytest.raises(RuntimeError):
        layers.NormReLU(8)(torch.randn(5000, 16))


def test_t_net_starts_as_the_identity():
    matrices = layers.TNet(5, (8, 16), (8,))(torch.randn(3, 10, 5))
    assert torch.equal(matrices, torch.eye(5).expand(3, 5, 5))


def test_orthogonality_penalty_values():
    quarter_turn = torch.tensor([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
    assert layers.orthogonality_penalty(2 * torch.eye(3)[None]) == 27
    assert layers.orthogonality_penalty(torch.stack([quarter_turn, 2 * torch.eye(3)])) == 13.5


def test_equivariant_layer_follows_a_shuffle():
    layer, x, order = layers.EquivariantLinear(3, 4), torch.randn(2, 9, 3), torch.randperm(9)
    torch.testing.assert_close(layer(x[:, order]), layer(x)[:, order])


def test_cuda_agrees_with_the_cpu(cuda):
    layer, x = layers.PooledLinear(16, 64).double(), torch.randn(4, 200, 16, dtype=torch.float64)
    torch.testing.assert_close(copy.deepcopy(layer).to(cuda)(x.to(cuda)).cpu(), layer(x))


@pytest.mark.parametrize(
    ("shape", "outputs"),
    [((3, 2048, 17), 15), ((3, 1001, 131), 70), ((2, 9001, 64), 128)],
    ids=["convolution", "kernel", "kernel, on huge pages"],
)
def test_every_route_equals_a_linear_map(shape, outputs):
    assert_equal_to_plain(layers.Linear(shape[-1], outputs), torch.randn(shape), tolerance=1e-4)


def test_a_linear_map_has_second_derivatives():
    layer, x = layers.Linear(128, 128), torch.randn(1024, 128, requires_grad=True)
    results = []
    for form in (layer.plain, layer):
        (slope,) = torch.autograd.grad(form(x).tanh().sum(), x, create_graph=True)
        results.append(torch.autograd.grad(slope.square().mean(), layer.weight)[0])
    torch.testing.assert_close(*results)

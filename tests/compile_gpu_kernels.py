"""Compile the Triton kernels for a compute capability, without a GPU: `python FILE 75`."""

import pkgutil
import sys
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from course_lib.ops.kernels import gpu
from course_lib.ops.kernels.gpu import grid, influence, neighbors, normalization, probe, sampling


def call_every_launcher(dtype, channel_count):
    """Nothing is launched, so the tensors' values do not matter."""
    probe.launch_probe("cpu")
    precision = torch.promote_types(dtype, torch.float32)
    points, lengths = torch.ones(2, 1100, 3, dtype=precision), torch.ones(2, dtype=torch.long)
    sampling.continue_sampling(points, points[..., 0], lengths[:, None])
    grid.sum_by_cell(points, points, lengths)
    for cloud in (points, points.new_ones(2, 200, 16)):
        neighbors.find_neighbors(cloud, cloud, lengths, 4, 0.5)

    x = torch.ones(800, channel_count, dtype=dtype, requires_grad=True)
    vector = points.new_ones(channel_count)
    sources, mask = torch.zeros(800, 4, dtype=torch.long), torch.ones(800, 4, dtype=torch.bool)
    geometry = (points[0, :800], points[0], points[0, :15], sources, mask, 0.1)
    influence.AggregateKernelPoints.apply(x, geometry, dtype).sum().backward()
    state = normalization.NormState(vector, vector, lengths, 0.1, 1e-5, 0.2, True)
    for edges in (normalization.Edges(x, 100), normalization.Edges(x, 4, sources, x, mask)):
        for pool in (False, True):
            arguments = (x, edges.b, vector, vector, edges, state, pool, dtype)
            normalization.NormalizeEdges.apply(*arguments).sum().backward()


def main(capability):
    target = GPUTarget("cuda", capability, 32)
    driver = SimpleNamespace(
        get_current_target=lambda: target,
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
    )
    triton.runtime.driver.set_active(driver)
    compiled_modules, run = set(), triton.JITFunction.run

    def compile_only(kernel, *args, **kwargs):
        compiled_modules.add(kernel.fn.__module__.rpartition(".")[2])
        return run(kernel, *args, **kwargs | {"warmup": True})

    with mock.patch.object(triton.JITFunction, "run", compile_only):
        call_every_launcher(torch.bfloat16 if capability >= 80 else torch.float16, 16)
        call_every_launcher(torch.float64, 1)
    for module in pkgutil.iter_modules(gpu.__path__):
        members = vars(import_module(f"{gpu.__name__}.{module.name}")).values()
        has_kernel = any(isinstance(member, triton.JITFunction) for member in members)
        assert module.name in compiled_modules or not has_kernel, module.name


if __name__ == "__main__":
    main(int(sys.argv[1]))

"""On a GPU: a training step against `yardstick.py`, and the Triton kernels against torch.

Both networks take a forward and a backward pass under bfloat16 autocast, replayed from a CUDA
graph. The yardstick also gets cuDNN's autotuner.
"""

from collections.abc import Callable
from functools import partial
from unittest import mock

import torch
from timing import machine, race
from torch import Tensor, nn
from training_step import NETWORKS

from course_lib import data, models, ops
from course_lib.ops.kernels import gpu


def run_step(model: nn.Module, points: Tensor) -> None:
    model.zero_grad()
    labels = torch.arange(len(points), device=points.device) % 2
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.cross_entropy(model(points), labels)
    loss.backward()


def capture_graph(work: Callable[[], object]) -> Callable[[], None]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph.replay


def run_without_triton(work: Callable[[], object]) -> None:
    with mock.patch.object(gpu, "is_supported", lambda tensor: False):
        work()


def print_comparison(name: str, ours: Callable[[], object], peer: Callable[[], object]) -> None:
    fast, slow = race({"ours": ours, "peer": peer}, rounds=1).values()
    print(f"| {name} | {fast * 1e3:.2f} ms | {slow * 1e3:.2f} ms | {slow / fast:.1f} |", flush=True)


def main() -> None:
    torch.backends.cudnn.benchmark = True
    shapes = data.load("shapes", "smoke").train.points.cuda()
    print(machine(), "\n\n| Step | Ours | Yardstick | Ratio |\n|---|---|---|---|")
    for name, builders in NETWORKS.items():
        for cloud_count, point_count in ((16, 1024), (64, 1024), (4, 512)):
            points = shapes[:cloud_count, :point_count].contiguous()
            steps = [partial(run_step, build(40).cuda(), points) for build in builders]
            print_comparison(f"{name}, {cloud_count} × {point_count:,}", *map(capture_graph, steps))

    a, b, scan = shapes[:16], shapes[16:32], torch.rand(1, 100_000, 3, device="cuda")
    features = torch.randn(16, 1024, 64, device="cuda")
    operations = {
        "Sample 512 of 16 × 1,024": partial(ops.farthest_point_sample, a, 512),
        "Sample 1,024 of 100,000": partial(ops.farthest_point_sample, scan, 1024),
        "20 nearest, 16 × 1,024": partial(ops.knn, a, a, 20),
        "The same among 64 features": partial(ops.knn, features, features, 20),
        "16 nearest, 100,000": partial(ops.knn, scan, scan, 16),
        "Ball, 512 centres in 16 × 1,024": partial(ops.ball_query, a[:, :512], a, 0.2, 32),
        "Grid subsampling, 16 × 1,024": partial(ops.grid_subsample, a, 0.04),
        "Grid subsampling, 100,000": partial(ops.grid_subsample, scan, 0.04),
        "Chamfer, 16 × 1,024": partial(ops.chamfer_distance, a, b),
        "KPConv step, 16 × 1,024": partial(run_step, models.KPConvClassifier(40).cuda(), a),
    }
    print("\n| Without a CUDA graph | Triton | torch | Ratio |\n|---|---|---|---|")
    for name, work in operations.items():
        print_comparison(name, work, partial(run_without_triton, work))


if __name__ == "__main__":
    main()

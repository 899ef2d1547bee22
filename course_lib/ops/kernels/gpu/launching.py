"""Launching a Triton kernel."""

from typing import Any


def launch_kernel(kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
    """Ask for fused multiply-adds explicitly: Triton 3.9 warns that its default will change."""
    kernel[grid](*arguments, **options, enable_fp_fusion=True)

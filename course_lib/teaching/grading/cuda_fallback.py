"""Running code that names a GPU on the CPU, since the sandbox has no GPU."""

import re
from typing import Any

import torch

GPU_PATTERN = re.compile(r"\b(?:cuda|mps)\b")


class _CpuFallback(torch.overrides.TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if function is torch.Tensor.cuda:
            return args[0].clone()
        if not any(map(_is_gpu, (*args, *kwargs.values()))):
            return function(*args, **kwargs)
        args = ["cpu" if _is_gpu(value) else value for value in args]
        kwargs = {key: "cpu" if _is_gpu(value) else value for key, value in kwargs.items()}
        result = function(*args, **kwargs)
        return result.clone() if function is torch.Tensor.to else result  # a transfer copies


def _is_gpu(value: Any) -> bool:
    return isinstance(value, str | torch.device) and bool(GPU_PATTERN.match(str(value)))


def enable_cpu_fallback() -> None:
    """Redirect every GPU device to the CPU for the rest of this process."""
    _CpuFallback().__enter__()
    torch.cuda.synchronize = torch.cuda.set_device = torch.set_default_device = _ignore_call


def _ignore_call(*arguments: Any, **options: Any) -> None:
    pass

"""Muon (Jordan et al., 2024), which gets further than Adam in the few epochs a CPU can afford."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from ..layers.conv_block import CPU_HAS_BFLOAT16
from .devices import has_native_bfloat16


class Muon(torch.optim.Optimizer):
    """Momentum with all singular values set to 1 for the hidden matrices, and Adam for the rest.

    The step is scaled to Adam's usual size, so one learning rate serves both. Only the hidden
    matrices decay. torch has a Muon too, but always in bfloat16, which most CPUs must emulate.
    """

    # GradScaler then sets `grad_scale` and `found_inf`, instead of reading them back from the GPU.
    _step_supports_amp_scaling = True

    def __init__(self, model: nn.Module, learning_rate: float, weight_decay: float) -> None:
        tables = {layer.weight for layer in model.modules() if isinstance(layer, nn.Embedding)}
        matrices = [p for p in model.parameters() if p.ndim > 1 and p not in tables][:-1]
        hidden = {p for p in matrices if min(p.flatten(1).shape) >= 16}
        groups = [
            {"params": [p for p in model.parameters() if (p in hidden) == kind]}
            for kind in (True, False)
        ]
        super().__init__(groups, {"lr": learning_rate, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        hidden, rest = self.param_groups
        scale, found_inf = (getattr(self, name, None) for name in ("grad_scale", "found_inf"))
        is_finite = 1 if found_inf is None else (found_inf == 0).float()  # 0 skips the step
        rate, blend = hidden["lr"] * is_finite, 0.05 * is_finite
        decay = 1 - rate * hidden["weight_decay"]
        for weight in (p for p in hidden["params"] if p.grad is not None):
            state = self.state[weight]
            state.update(state or {"momentum": torch.zeros_like(weight)})
            gradient = weight.grad if scale is None else (weight.grad / scale).nan_to_num_(0, 0, 0)
            ahead = gradient.lerp(state["momentum"].lerp_(gradient, blend), 0.95).flatten(1)
            update, gain = orthogonalised(ahead).reshape_as(weight), 0.2 * max(ahead.shape) ** 0.5
            if isinstance(rate, Tensor):
                weight.mul_(decay).addcmul_(update, rate, value=-gain)
            else:
                weight.mul_(decay).sub_(update, alpha=rate * gain)

        others = [p for p in rest["params"] if p.grad is not None]
        for p in (p for p in others if not self.state[p]):
            count = p.new_zeros((), dtype=torch.float32)
            self.state[p].update(mean=torch.zeros_like(p), square=torch.zeros_like(p), count=count)
        means, squares, steps = (
            [self.state[p][key] for p in others] for key in ("mean", "square", "count")
        )
        settings: dict[str, Any] = {
            "beta1": 0.9,
            "beta2": 0.999,
            "eps": 1e-8,
            "weight_decay": 0,
            "lr": rest["lr"],
            "grad_scale": scale,
            "found_inf": found_inf,
        }
        gradients = [p.grad for p in others]
        adamw(
            others,
            gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            amsgrad=False,
            maximize=False,
            **settings,
        )


def orthogonalised(matrix: Tensor) -> Tensor:
    """The matrix with its singular values brought near 1, by five Newton-Schulz steps."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    x = x.bfloat16() if (has_native_bfloat16() if x.is_cuda else CPU_HAS_BFLOAT16) else x
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x

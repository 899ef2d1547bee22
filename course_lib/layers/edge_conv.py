"""EdgeConv, the layer of DGCNN (Wang et al., 2019)."""

import torch
from torch import Tensor, nn

from .. import ops
from ..ops.validation import compute_range, should_check_values
from .edge_mlp import EdgeMLP
from .graph import Graph
from .linear import Linear, linear
from .precision import disable_autocast

# What an edge j → i is given: each part is so much of x_j plus so much of x_i.
EDGE_FUNCTIONS = {
    "own": ((0, 1),),
    "neighbour": ((1, 0),),
    "difference": ((1, -1),),
    "own and difference": ((0, 1), (1, -1)),
}


class EdgeConv(nn.Module):
    """`x` `(B, N, inputs)` -> `(B, M, last)`: max over j of mlp([x_i, x_j - x_i]).

    `neighbours` `(B, M, k)` are rows of `x`, as from `ops.knn`. The targets x_i are `x` itself,
    or `own` `(B, M, inputs)` if it is given. `edge` names one of `EDGE_FUNCTIONS`.
    """

    coefficients: Tensor

    def __init__(self, inputs: int, *widths: int, edge: str = "own and difference") -> None:
        super().__init__()
        if edge not in EDGE_FUNCTIONS:
            raise ValueError(f"edge must be one of {list(EDGE_FUNCTIONS)}, not {edge!r}.")
        self.parts = EDGE_FUNCTIONS[edge]
        self.register_buffer("coefficients", torch.tensor(self.parts).float(), persistent=False)
        self.first = Linear(len(self.parts) * inputs, widths[0], bias=False)
        self.rest = EdgeMLP(*widths, slope=0.2)

    def plain(self, x: Tensor, neighbours: Tensor, own: Tensor | None = None) -> Tensor:
        x_j, x_i = ops.gather(x, neighbours), (x if own is None else own)[:, :, None]
        edges = torch.cat([of_j * x_j + of_i * x_i for of_j, of_i in self.parts], -1)
        pooled = self.rest.on_edges(
            self.first(edges).flatten(0, 2), Graph.of(neighbours, x.shape[1])
        )
        return pooled.view(*neighbours.shape[:2], -1)

    def forward(self, x: Tensor, neighbours: Tensor, own: Tensor | None = None) -> Tensor:
        low, high = compute_range(neighbours) if should_check_values(neighbours) else (0, 0)
        if low < 0 or high >= x.shape[1]:
            raise ValueError(f"The neighbours must be rows of x, from 0 to {x.shape[1] - 1}.")
        blocks = self.first.weight.unflatten(1, (len(self.parts), -1))  # (D, parts, C)
        with disable_autocast(x):
            of_j, of_i = torch.einsum("dpc,pe->edc", blocks, self.coefficients)
            x = x.to(blocks.dtype)
            a, b = linear(x, of_j), linear(x if own is None else own.to(x.dtype), of_i)
        pooled = self.rest(a.flatten(0, 1), b.flatten(0, 1), Graph.of(neighbours, x.shape[1]))
        return pooled.view(*neighbours.shape[:2], -1)

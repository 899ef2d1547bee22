"""Switching a network to the plain form of its fused layers, to compare the two."""

import copy

from torch import nn


def plain_twin[Network: nn.Module](network: Network) -> Network:
    """A copy of `network`, with the same weights, in which every layer runs its `plain` method."""
    twin = copy.deepcopy(network)
    for layer in twin.modules():
        if hasattr(type(layer), "plain"):
            vars(layer)["forward"] = layer.plain
    return twin

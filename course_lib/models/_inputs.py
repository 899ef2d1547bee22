"""The checks that every point network makes of its input."""

import functools
from collections.abc import Callable

from torch import Tensor

from ..ops.validation import require_finite, trust_values


def require_clouds(points: Tensor, channels: int) -> None:
    """Refuse anything but a batch `(B, N, channels)` that has points."""
    if points.ndim != 3 or points.shape[2] != channels or points.numel() == 0:
        raise ValueError(
            f"The network takes clouds shaped (B, N, {channels}) with at least one point, "
            f"not {tuple(points.shape)}."
        )


def validate_once[**Parameters, Result](
    forward: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """On a GPU, check the values of the clouds that `forward` receives, and none inside it."""

    @functools.wraps(forward)
    def validated(*arguments: Parameters.args, **options: Parameters.kwargs) -> Result:
        for cloud in (*arguments, *options.values()):
            if isinstance(cloud, Tensor) and cloud.ndim == 3 and cloud.numel() and not cloud.is_cpu:
                require_finite(cloud, "points")
        with trust_values():
            return forward(*arguments, **options)

    return validated

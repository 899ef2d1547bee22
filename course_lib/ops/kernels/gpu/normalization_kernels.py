"""The four kernels behind `normalization`: two passes forward, and two backward.

All read the same kind of input, a `(T, k, C)` tensor of edges that may never be stored:

    y[t, j] = a[sources[t, j]] + b[t], where mask[t, j]

Without `sources`, row `t * k + j` of `a` is read. `b` and `mask` are optional too. A program takes
one block of channels, and every `num_programs(0)`-th block of targets. The first kernel of each
pair stores its sums as `partials` `(program, quantity, C)`, and the second adds these up.
`statistics` `(4, C)` has the rows named below, and the precision of all arithmetic.
"""

import triton
import triton.language as tl

MEAN, INVERSE_STD, EDGE_COUNT, ORIGIN = (tl.constexpr(row) for row in range(4))
CHANNELS = tl.constexpr(64)  # a tile has TARGETS × SLOTS × CHANNELS entries
_UNSPECIALIZED = ["target_count", "k", "partial_count", "training"]


@triton.jit
def _load_edges(
    edges: tl.tuple,
    targets: tl.tensor,
    slots: tl.tensor,
    channels: tl.tensor,
    channel_count: int,
    target_count: int,
    k: int,
    dtype: tl.constexpr,
) -> tl.tuple:
    """Return a tile of y, its rows of `a`, and which of its entries exist."""
    a, sources, b, mask = edges
    rows = targets * k + slots
    is_edge = (targets < target_count) & (slots < k)
    if mask is not None:
        is_edge &= tl.load(mask + rows, is_edge, 0) != 0
    if sources is not None:
        rows = tl.load(sources + rows, is_edge, 0)
    is_channel = channels < channel_count
    y = tl.load(a + rows * channel_count + channels, is_edge & is_channel, 0).to(dtype)
    if b is not None:
        is_target = (targets < target_count) & is_channel
        y += tl.load(b + targets * channel_count + channels, is_target, 0).to(dtype)
    return y, rows, is_edge & is_channel


@triton.jit
def _get_tile_indices(TARGETS: tl.constexpr, SLOTS: tl.constexpr) -> tl.tuple:
    """Return the offsets of a tile's targets and slots, and its channels, along three axes."""
    channels = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    targets, slots = tl.arange(0, TARGETS).to(tl.int64), tl.arange(0, SLOTS)
    return targets[:, None, None], slots[None, :, None], channels[None, None, :]


@triton.jit
def _load_row(vector: tl.tensor, row: int, channels: tl.tensor, channel_count: int) -> tl.tensor:
    return tl.load(vector + row * channel_count + channels, channels < channel_count, 0)


@triton.jit
def _store_row(
    vector: tl.tensor, row: int, value: tl.tensor, channels: tl.tensor, channel_count: int
) -> None:
    tl.store(vector + row * channel_count + channels, value, channels < channel_count)


@triton.jit
def _store_partial(
    partials: tl.tensor, quantity: int, tile: tl.tensor, channels: tl.tensor, channel_count: int
) -> None:
    total = tl.sum(tl.sum(tile, 1, keep_dims=True), 0, keep_dims=True)
    _store_row(partials, tl.program_id(0) * 3 + quantity, total, channels, channel_count)


@triton.jit
def _add_partials(
    partials: tl.tensor, partial_count: int, channels: tl.tensor, channel_count: int
) -> tl.tuple:
    """Return the totals of the three quantities."""
    offsets = tl.arange(0, 32)[:, None, None]
    first = tl.zeros([32, 1, CHANNELS], partials.dtype.element_ty)
    second, third = first, first
    for start in range(0, partial_count, 32):
        pointers = partials + (start + offsets) * 3 * channel_count + channels
        valid = (start + offsets < partial_count) & (channels < channel_count)
        first += tl.load(pointers, valid, 0)
        second += tl.load(pointers + channel_count, valid, 0)
        third += tl.load(pointers + 2 * channel_count, valid, 0)
    return (
        tl.sum(first, 0, keep_dims=True),
        tl.sum(second, 0, keep_dims=True),
        tl.sum(third, 0, keep_dims=True),
    )


@triton.jit
def _load_affine(
    statistics: tl.tensor, weight: tl.tensor, bias: tl.tensor, channels: tl.tensor, count: int
) -> tl.tuple:
    """Return the mean, the inverse standard deviation, and BatchNorm's weight and bias."""
    return (
        _load_row(statistics, MEAN, channels, count),
        _load_row(statistics, INVERSE_STD, channels, count),
        _load_row(weight, 0, channels, count),
        _load_row(bias, 0, channels, count),
    )


@triton.jit
def _backpropagate_activation(
    y: tl.tensor, grad: tl.tensor, affine: tl.tuple, slope: tl.tensor
) -> tl.tensor:
    """Return the gradient at BatchNorm's output, from `grad` at the activation's output."""
    mean, inverse_std, weight, bias = affine
    grad = grad.to(y.dtype)
    return tl.where((y - mean) * (inverse_std * weight) + bias > 0, grad, grad * slope)


@triton.jit(do_not_specialize=_UNSPECIALIZED)
def reduce_edges(
    edges: tl.tuple,
    weight: tl.tensor,
    batch_count: tl.tensor,
    statistics: tl.tensor,
    partials: tl.tensor,
    extremes: tl.tensor,
    winners: tl.tensor,
    has_edge: tl.tensor,
    channel_count: int,
    target_count: int,
    k: int,
    training: int,
    TARGETS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """Sum 1, y and y² about an origin. With `extremes`, also find each target's winning edge.

    The winner has the largest y, or the smallest where `weight` is negative.
    """
    dtype: tl.constexpr = statistics.dtype.element_ty
    infinity: tl.constexpr = float("inf")
    target_offsets, slot_offsets, channels = _get_tile_indices(TARGETS, SLOTS)
    sizes = (channels, channel_count, target_count, k)
    zero = tl.zeros([1, 1, 1], tl.int64)
    origin, _, _ = _load_edges(edges, zero, zero, *sizes, dtype)  # avoids cancellation in y²
    sign = tl.where(_load_row(weight, 0, channels, channel_count) < 0, -1.0, 1.0)
    total = tl.zeros([TARGETS, SLOTS, CHANNELS], dtype)
    total_square, count = total, total
    for start in range(tl.program_id(0) * TARGETS, target_count, tl.num_programs(0) * TARGETS):
        targets = start + target_offsets
        best = tl.full([TARGETS, SLOTS, CHANNELS], -infinity, dtype)
        best_slot = tl.full([TARGETS, SLOTS, CHANNELS], k, tl.int32)
        for first_slot in range(0, k, SLOTS):
            slots = first_slot + slot_offsets
            y, _rows, valid = _load_edges(edges, targets, slots, *sizes, dtype)
            centered = tl.where(valid, y - origin, 0)
            total += centered
            total_square += centered * centered
            count += valid.to(dtype)
            if extremes is not None:
                score = tl.where(y == y, sign * y, infinity)  # NaN wins, and is restored below
                is_better = valid & (score > best)
                best = tl.where(is_better, score, best)
                best_slot = tl.where(is_better, slots, best_slot)
        if extremes is not None:
            maximum = tl.max(best, 1, keep_dims=True)
            winner = tl.min(tl.where(best == maximum, best_slot, k), 1, keep_dims=True)
            extreme = sign * tl.where(maximum < infinity, maximum, float("nan"))
            is_stored = (targets < target_count) & (channels < channel_count)
            tl.store(extremes + targets * channel_count + channels, extreme, is_stored)
            tl.store(winners + targets * channel_count + channels, winner, is_stored)
            if has_edge is not None:
                tl.store(has_edge + targets + channels, winner < k, is_stored & (channels == 0))
    _store_partial(partials, 0, total, channels, channel_count)
    _store_partial(partials, 1, total_square, channels, channel_count)
    _store_partial(partials, 2, count, channels, channel_count)
    if tl.program_id(0) == 0:
        _store_row(statistics, ORIGIN, origin, channels, channel_count)
        if tl.program_id(1) == 0:
            tl.store(batch_count, tl.load(batch_count) + 1, training != 0)


@triton.jit(do_not_specialize=_UNSPECIALIZED)
def activate_edges(
    edges: tl.tuple,
    weight: tl.tensor,
    bias: tl.tensor,
    running_mean: tl.tensor,
    running_variance: tl.tensor,
    batch_count: tl.tensor,
    statistics: tl.tensor,
    partials: tl.tensor,
    output: tl.tensor,
    momentum: tl.float64,
    epsilon: tl.float64,
    negative_slope: tl.float64,
    channel_count: int,
    target_count: int,
    k: int,
    partial_count: int,
    training: int,
    TARGETS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """Finish the statistics, and store BatchNorm and ReLU of y; 0 where there is no edge.

    A negative `momentum` asks for the cumulative average, as `None` does in torch.
    """
    dtype: tl.constexpr = statistics.dtype.element_ty
    target_offsets, slot_offsets, channels = _get_tile_indices(TARGETS, SLOTS)
    sizes = (channels, channel_count, target_count, k)
    row = (channels, channel_count)
    if training != 0:
        total, total_square, count = _add_partials(partials, partial_count, *row)
        count = tl.maximum(count, 1)
        offset = total / count
        mean = _load_row(statistics, ORIGIN, *row) + offset
        variance = tl.maximum(total_square / count - offset * offset, 0)
        if tl.program_id(0) == 0:
            rate = tl.full([], momentum, dtype)
            rate = tl.where(rate < 0, 1 / tl.load(batch_count).to(dtype), rate)
            unbiased = variance * count / tl.maximum(count - 1, 1)
            old_mean, old = _load_row(running_mean, 0, *row), _load_row(running_variance, 0, *row)
            tl.debug_barrier()  # every thread has read them
            _store_row(running_mean, 0, old_mean + rate * (mean - old_mean), *row)
            _store_row(running_variance, 0, old + rate * (unbiased - old), *row)
            _store_row(statistics, EDGE_COUNT, count, *row)
    else:
        mean = _load_row(running_mean, 0, *row).to(dtype)
        variance = _load_row(running_variance, 0, *row).to(dtype)
    variance = tl.where(channels < channel_count, variance, 1)
    inverse_std = 1 / tl.sqrt(variance + tl.full([], epsilon, dtype))
    if tl.program_id(0) == 0:
        _store_row(statistics, MEAN, mean, *row)
        _store_row(statistics, INVERSE_STD, inverse_std, *row)
    scale, shift = inverse_std * _load_row(weight, 0, *row), _load_row(bias, 0, *row)
    slope = tl.full([], negative_slope, dtype)
    for start in range(tl.program_id(0) * TARGETS, target_count, tl.num_programs(0) * TARGETS):
        targets = start + target_offsets
        for first_slot in range(0, k, SLOTS):
            slots = first_slot + slot_offsets
            y, _, valid = _load_edges(edges, targets, slots, *sizes, dtype)
            z = tl.where(valid, y - mean, 0) * scale + shift
            z = tl.where(valid, tl.where(z > 0, z, z * slope), 0)
            is_stored = (targets < target_count) & (slots < k) & (channels < channel_count)
            tl.store(output + (targets * k + slots) * channel_count + channels, z, is_stored)


@triton.jit(do_not_specialize=_UNSPECIALIZED)
def reduce_gradients(
    edges: tl.tuple,
    weight: tl.tensor,
    bias: tl.tensor,
    statistics: tl.tensor,
    grad_output: tl.tensor,
    partials: tl.tensor,
    negative_slope: tl.float64,
    channel_count: int,
    target_count: int,
    k: int,
    TARGETS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """Sum the gradients of BatchNorm's bias and weight over the edges that were activated."""
    dtype: tl.constexpr = statistics.dtype.element_ty
    target_offsets, slot_offsets, channels = _get_tile_indices(TARGETS, SLOTS)
    sizes = (channels, channel_count, target_count, k)
    affine = _load_affine(statistics, weight, bias, channels, channel_count)
    slope = tl.full([], negative_slope, dtype)
    grad_bias = tl.zeros([TARGETS, SLOTS, CHANNELS], dtype)
    grad_weight = grad_bias
    for start in range(tl.program_id(0) * TARGETS, target_count, tl.num_programs(0) * TARGETS):
        targets = start + target_offsets
        for first_slot in range(0, k, SLOTS):
            slots = first_slot + slot_offsets
            y, _, valid = _load_edges(edges, targets, slots, *sizes, dtype)
            grad = tl.load(grad_output + (targets * k + slots) * channel_count + channels, valid, 0)
            grad = _backpropagate_activation(y, grad, affine, slope)
            grad_bias += grad
            grad_weight += grad * (y - affine[0]) * affine[1]
    _store_partial(partials, 0, grad_bias, channels, channel_count)
    _store_partial(partials, 1, grad_weight, channels, channel_count)


@triton.jit(do_not_specialize=_UNSPECIALIZED)
def backpropagate_edges(
    edges: tl.tuple,
    weight: tl.tensor,
    bias: tl.tensor,
    statistics: tl.tensor,
    partials: tl.tensor,
    winners: tl.tensor,
    grad_output: tl.tensor,
    grad_a: tl.tensor,
    grad_b: tl.tensor,
    grad_weight: tl.tensor,
    grad_bias: tl.tensor,
    negative_slope: tl.float64,
    channel_count: int,
    target_count: int,
    k: int,
    partial_count: int,
    training: int,
    TARGETS: tl.constexpr,
    SLOTS: tl.constexpr,
) -> None:
    """Store the gradients of a and b. With `winners`, only those edges reached the output."""
    dtype: tl.constexpr = statistics.dtype.element_ty
    target_offsets, slot_offsets, channels = _get_tile_indices(TARGETS, SLOTS)
    sizes = (channels, channel_count, target_count, k)
    row = (channels, channel_count)
    affine = _load_affine(statistics, weight, bias, *row)
    slope = tl.full([], negative_slope, dtype)
    total_bias, total_weight, _unused = _add_partials(partials, partial_count, *row)
    if tl.program_id(0) == 0:
        _store_row(grad_bias, 0, total_bias, *row)
        _store_row(grad_weight, 0, total_weight, *row)
    # In training, every edge also gets a gradient through the batch's mean and variance.
    share = tl.where(training != 0, 1 / tl.maximum(_load_row(statistics, EDGE_COUNT, *row), 1), 0)
    through_mean, through_variance = share * total_bias, share * total_weight * affine[1]
    for start in range(tl.program_id(0) * TARGETS, target_count, tl.num_programs(0) * TARGETS):
        targets = start + target_offsets
        by_target = targets * channel_count + channels
        is_target = (targets < target_count) & (channels < channel_count)
        if winners is not None:
            winner = tl.load(winners + by_target, is_target, 0)
            grad_pooled = tl.load(grad_output + by_target, is_target, 0).to(dtype)
        total = tl.zeros([TARGETS, SLOTS, CHANNELS], dtype)
        for first_slot in range(0, k, SLOTS):
            slots = first_slot + slot_offsets
            y, rows, valid = _load_edges(edges, targets, slots, *sizes, dtype)
            by_edge = (targets * k + slots) * channel_count + channels
            if winners is not None:
                grad = tl.where(slots == winner, grad_pooled, 0)
            else:
                grad = tl.load(grad_output + by_edge, valid, 0).to(dtype)
            grad = _backpropagate_activation(y, grad, affine, slope)
            grad -= through_mean + (y - affine[0]) * through_variance
            grad = tl.where(valid, grad * (affine[1] * affine[2]), 0)
            total += grad
            if edges[1] is None:
                tl.store(grad_a + by_edge, grad, is_target & (slots < k))
            else:
                tl.atomic_add(grad_a + rows * channel_count + channels, grad, valid, sem="relaxed")
        if grad_b is not None:
            tl.store(grad_b + by_target, tl.sum(total, 1, keep_dims=True), is_target)

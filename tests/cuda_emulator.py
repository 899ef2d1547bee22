"""CUDA's device rules on a CPU, so that every machine tests the code that a GPU runs.

A tensor "on the GPU" is a CPU tensor whose storage is marked. The emulator raises where CUDA would,
applies CUDA's autocast as a T4 does (float16), and counts launches and synchronizations. Triton's
kernels run in its interpreter. It emulates no streams, no CUDA graphs and no timing.
"""

from collections import Counter
from contextlib import ExitStack, contextmanager
from functools import partial
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from course_lib.ops.kernels import gpu
from course_lib.training import cuda_graphs

DEVICE = torch.device("cuda", 0)

# From the "CUDA op-specific behavior" section of the torch.amp documentation.
_HALF_PRECISION = {
    *("linear", "matmul", "__matmul__", "__rmatmul__", "mm", "bmm", "mv", "einsum"),
    *("addmm", "baddbmm", "scaled_dot_product_attention"),
    *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)),
}
_FULL_PRECISION = {
    *("sum", "prod", "cumsum", "cumprod", "logsumexp", "norm", "normalize", "cdist"),
    *("linalg_vector_norm", "cosine_similarity", "layer_norm", "group_norm", "interpolate"),
    *("exp", "log", "log1p", "log2", "pow", "__pow__", "square", "rsqrt", "reciprocal", "tan"),
    *("softmax", "log_softmax", "softplus", "cross_entropy", "nll_loss", "kl_div"),
    *("l1_loss", "mse_loss", "smooth_l1_loss", "binary_cross_entropy_with_logits"),
    *("avg_pool3d", "adaptive_avg_pool3d"),  # CUDA has these in half precision, and the CPU not
}
_WIDEST_PRECISION = {"addcmul", "addcdiv", "atan2", "cross", "dot", "grid_sample", "scatter_add"}
_FOLLOWS_FIRST_ARGUMENT = {"copy_", "view_as", "expand_as", "reshape_as", "new_tensor"}
_IGNORES_DEVICES = {
    *("__set__", "__deepcopy__", "__reduce_ex__", "_parse_to", "device", "result_type"),
    *("_has_compatible_shallow_copy_type", "is_set_to", "register_hook"),
}
_SYNCHRONIZING = {
    *("_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount"),
    *("_unique2", "unique_dim", "unique_consecutive", "_linalg_check_errors"),
}
_WITHOUT_LAUNCH = {"empty", "empty_like", "new_empty", "empty_strided", "_unsafe_view", "detach"}


def is_on_gpu(tensor):
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "is_emulated")


def _mark(tensor):
    if tensor.layout == torch.strided:
        tensor.untyped_storage().is_emulated = True
    return tensor


def _list_tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _names_gpu(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _cast(value, convert):
    def cast_tensor(tensor):
        is_eligible = tensor.dtype in (torch.float16, torch.bfloat16, torch.float32)
        return convert(tensor) if is_eligible else tensor

    return tree_map_only(torch.Tensor, cast_tensor, value)


class _OperationCounter(TorchDispatchMode):
    """Counts the ATen operations behind one torch call. Each is about one CUDA launch."""

    def __init__(self, counts):
        super().__init__()
        self.counts = counts

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        self.counts["launches"] += not (operation.is_view or name in _WITHOUT_LAUNCH)
        self.counts["synchronizations"] += (
            name in _SYNCHRONIZING
            or (name == "index" and any(t.dtype == torch.bool for t in _list_tensors(args[1])))
            or (name == "repeat_interleave" and kwargs.get("output_size") is None)
        )
        return operation(*args, **kwargs)


class CudaEmulator(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.counts, self._is_counting = Counter(), False

    @contextmanager
    def count(self):
        """Yield the numbers of `launches` and `synchronizations` within the block."""
        self.counts, self._is_counting = Counter(), True
        try:
            yield self.counts
        finally:
            self.counts, self._is_counting = Counter(), False

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            return self._get_attribute(function, args[0])
        if name in _IGNORES_DEVICES:
            result = function(*args, **kwargs)
            return _mark(result) if name == "__deepcopy__" and is_on_gpu(args[0]) else result
        if function is torch.autograd.grad:  # each gradient is on the device of its input
            pairs = zip(function(*args, **kwargs), _list_tensors(args[1]), strict=True)
            return tuple(_mark(g) if g is not None and is_on_gpu(x) else g for g, x in pairs)
        if name in ("to", "cpu", "cuda"):
            return self._transfer(name, *args, **kwargs)
        if kwargs.get("device") is not None:
            return self._create(function, name, args, kwargs)
        if not any(map(is_on_gpu, _list_tensors(args, kwargs))):
            return function(*args, **kwargs)
        self._check_call(name, args, kwargs)
        if name in _FOLLOWS_FIRST_ARGUMENT and not is_on_gpu(args[0]):
            self.counts["synchronizations"] += name == "copy_"
            return function(*args, **kwargs)
        self.counts["synchronizations"] += name in ("tolist", "new_tensor")
        return self._run_on_gpu(self._apply_autocast(function, name), args, kwargs)

    def _get_attribute(self, getter, tensor):
        name, value = getattr(getter.__self__, "__name__", ""), getter(tensor)
        if not is_on_gpu(tensor):
            return value
        emulated = {"device": DEVICE, "is_cuda": True, "is_cpu": False}
        return _mark(value) if isinstance(value, torch.Tensor) else emulated.get(name, value)

    def _transfer(self, name, tensor, *args, **kwargs):
        if name != "to":
            args, kwargs = (name,), {}
        if args and isinstance(args[0], torch.Tensor):
            args = (DEVICE if is_on_gpu(args[0]) else "cpu", args[0].dtype, *args[1:])
        copy = kwargs.pop("copy", False)
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = is_on_gpu(tensor) if device is None else _names_gpu(device)
        crosses = to_gpu != is_on_gpu(tensor)
        self.counts["synchronizations"] += crosses and not non_blocking
        options = {"dtype": dtype, "copy": copy or crosses}
        options["memory_format"] = layout or torch.preserve_format
        return self._run_on_gpu(tensor.to, (), options) if to_gpu else tensor.to(**options)

    def _create(self, function, name, args, kwargs):
        to_gpu = _names_gpu(kwargs["device"])
        if to_gpu and kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if name in ("tensor", "as_tensor", "asarray"):  # from existing data, so a transfer
            device = kwargs.pop("device")
            is_kept = name != "tensor" and isinstance(args[0], torch.Tensor)
            created = args[0].to(kwargs.get("dtype")) if is_kept else function(*args, **kwargs)
            created = _mark(created) if is_kept and is_on_gpu(args[0]) else created
            return self._transfer("to", created, device)
        if not to_gpu:
            return function(*args, **kwargs)
        return self._run_on_gpu(function, args, kwargs | {"device": "cpu"})

    def _check_call(self, name, args, kwargs):
        if name in ("numpy", "__array__"):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        if kwargs.get("generator") is not None:
            raise RuntimeError("Expected a 'cuda' device type for generator but found 'cpu'")
        if name == "binary_cross_entropy" and torch.is_autocast_enabled("cuda"):
            raise RuntimeError("binary_cross_entropy is unsafe to autocast")
        tensors = _list_tensors(args, kwargs)
        if name in _HALF_PRECISION and not all(t.is_floating_point() for t in tensors):
            raise RuntimeError(f"{name} is not implemented for integers on CUDA")
        if name in ("__getitem__", "__setitem__"):  # a GPU tensor accepts indices from the CPU
            indices = [index for index in _list_tensors(args[1]) if index.ndim]
            if not is_on_gpu(args[0]) and any(map(is_on_gpu, indices)):
                raise RuntimeError("indices should be on the same device as the indexed tensor")
            self.counts["synchronizations"] += sum(not is_on_gpu(index) for index in indices)
            tensors = _list_tensors(args[0], args[2:]) if indices else []
        if name not in _FOLLOWS_FIRST_ARGUMENT:
            operands = [t for t in tensors if t.ndim or name in ("cat", "stack")]
            if len({*map(is_on_gpu, operands)}) > 1:
                raise RuntimeError(f"Expected all tensors to be on the same device in {name}")

    def _apply_autocast(self, function, name):
        if not torch.is_autocast_enabled("cuda"):
            return function
        half = torch.get_autocast_dtype("cuda")

        def call(*args, **kwargs):
            if name in _HALF_PRECISION:  # rounded as on a GPU, but multiplied in fast float32
                args, kwargs = _cast((args, kwargs), lambda t: t.to(half).float())
                return _cast(function(*args, **kwargs), lambda t: t.to(half))
            is_wide = any(t.dtype == torch.float32 for t in _list_tensors(args))
            if name in _FULL_PRECISION or (name in _WIDEST_PRECISION and is_wide):
                args, kwargs = _cast((args, kwargs), torch.Tensor.float)
            return function(*args, **kwargs)

        return call

    def _run_on_gpu(self, function, args, kwargs):
        with _OperationCounter(self.counts) if self._is_counting else ExitStack():
            result = function(*args, **kwargs)
        inputs = _list_tensors(args, kwargs)
        for tensor in _list_tensors(result):
            if not any(tensor is given for given in inputs):
                _mark(tensor)
        return result

    def run_triton_kernel(self, launch, executor, *args, **kwargs):
        self.counts["launches"] += 1
        with torch._C.DisableTorchFunction(), torch.utils._python_dispatch._disable_current_modes():
            return launch(executor, *args, **kwargs)


@contextmanager
def emulate_cuda(use_triton=False):
    """Yield the active `CudaEmulator`. Without `use_triton` it is a GPU that lacks Triton."""
    emulator = CudaEmulator()
    fork_rng, grad_scaler = torch.random.fork_rng, torch.amp.GradScaler
    replacements = [
        (torch.cuda, "is_available", lambda: True),
        (torch.cuda, "current_device", lambda: 0),
        (torch.cuda, "synchronize", lambda device=None: None),
        (torch.cuda, "is_current_stream_capturing", lambda: False),
        (torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation),
        (torch.cuda, "mem_get_info", lambda device=None: (15 << 30, 15 << 30)),
        (torch.accelerator, "current_accelerator", lambda check_available=False: None),
        (torch.backends.cudnn, "is_acceptable", lambda tensor: False),
        (torch.random, "fork_rng", lambda devices=None, **options: fork_rng([], **options)),
        (torch.amp, "GradScaler", partial(grad_scaler, "cuda")),
        (cuda_graphs, "is_replayable", lambda task: False),
        (gpu, "_can_launch_kernels", lambda: use_triton),
    ]
    if use_triton:
        from triton.runtime.interpreter import GridExecutor

        launch = GridExecutor.__call__
        run = lambda *args, **kwargs: emulator.run_triton_kernel(launch, *args, **kwargs)  # noqa: E731
        replacements.append((GridExecutor, "__call__", run))
    with ExitStack() as stack:
        for replacement in replacements:
            stack.enter_context(mock.patch.object(*replacement))
        yield stack.enter_context(emulator)

"""The private parts of PyTorch's Python that memfit uses, with `values/dispatcher.py`.

`missing` checks them all at start-up.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType
from typing import Any, TypeVar, cast

import torch

from . import imports, native, patches, process, releases

_Function = TypeVar("_Function", bound=Callable[..., Any])

_HAS_STRATEGIES = releases.of(torch.__version__) >= (2, 7)
_FOR_SKIPPING = (
    ("set_code_exec_strategy", "_FrameAction.SKIP", "_FrameExecStrategy")
    if _HAS_STRATEGIES
    else ("skip_code", "skip_code_recursive_flag")
)
_NEEDED = (
    *(f"_C._dynamo.eval_frame.{name}" for name in _FOR_SKIPPING),
    "_C._current_graph_task_id",
    "_C._functorch.is_functorch_wrapped_tensor",
    "_C._is_tracing",
    "_C.DisableTorchFunction",
    "autograd._engine_run_backward",
    "cuda._lazy_call",
    "nn.Module._apply",
    "utils._python_dispatch.is_traceable_wrapper_subclass",
    "utils.data._utils.worker._worker_loop",
)
_NEEDED_TO_PREDICT = (
    "_C._dynamo.eval_frame.get_eval_frame_callback",
    "_C._dispatch_find_schema_or_throw",
    "_C._dispatch_get_registrations_for_dispatch_key",
    "_C._dispatch_get_all_op_names",
    "_C._dispatch_has_backend_fallback",
    "_C._dispatch_has_computed_kernel_for_dispatch_key",
    "_C._dispatch_has_kernel",
    "_C._dispatch_has_kernel_for_dispatch_key",
    "_C._dispatch_keyset_full_after",
    "_C._dispatch_library",
    "_C._dispatch_tls_set_dispatch_key_included",
    "_C._DispatchOperatorHandle.redispatch_boxed",
    "_C._ExcludeDispatchKeyGuard",
    "_C._ForceDispatchKeyGuard",
    "_C._parse_dispatch_key",
    "_C._should_allow_numbers_as_tensors",
    "_C._storage_address",
    "_C._DisableAutocast",
    "_C._DisableFuncTorch",
    "_C._DisableTorchDispatch",
    "_ops.key_extractor",
    "library._impls",
    "utils.data.dataloader._BaseDataLoaderIter._next_index",
    "utils.data.dataloader._BaseDataLoaderIter._reset",
)
_NEEDED_BY_ENGINE = (
    (
        *("_C._swap_tensor_impl", "_C._group_tensors_by_device_and_dtype"),
        *("_C._EnableTorchFunction", "_C._autograd._push_saved_tensors_default_hooks"),
        "Tensor._reduce_ex_internal",
    )
    if native.TRACING
    else ("_C._cuda_getArchFlags",)
)

_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
# Where a tensor keeps its data. The tracer has its own, as meta tensors have no address.
address_of: Callable[[torch.Tensor], int] = torch.Tensor.data_ptr


def missing() -> str | None:
    for path in _NEEDED + (() if native.MEASURING else _NEEDED_TO_PREDICT + _NEEDED_BY_ENGINE):
        try:
            functools.reduce(getattr, path.split("."), torch)
        except AttributeError:
            return f"torch.{path}"
    return None


def architectures() -> str:
    """Only once CUDA starts: after this call, no forked child can use it."""
    return torch._C._cuda_getArchFlags() or ""


def when_cuda_starts(callback: Callable[[], None]) -> None:
    torch.cuda._lazy_call(callback)


def never_compiled(function: _Function, *, callees: bool) -> _Function:
    """Keeps torch.compile from starting a graph in `function`, and perhaps in what it calls."""
    if native.TRACING:  # Nothing is compiled there.
        return function
    frames: Any = torch._C._dynamo.eval_frame
    if _HAS_STRATEGIES:
        skip, default = frames._FrameAction.SKIP, frames._FrameAction.DEFAULT
        strategy = frames._FrameExecStrategy(skip, skip if callees else default)
        frames.set_code_exec_strategy(function.__code__, strategy)
    elif callees:
        _skipped_with_callees().add(function.__code__)
    else:
        frames.skip_code(function.__code__)
    return function


@functools.cache
def _skipped_with_callees() -> set[CodeType]:
    """In torch 2.6, only the callback that is to compile a frame can have its callees skipped."""
    codes: set[CodeType] = set()
    frames: Any = torch._C._dynamo.eval_frame
    name = "torch._dynamo.convert_frame"

    def convert(original: Any, callback: Any, frame: Any, *args: Any) -> Any:
        is_ours = frame.f_code in codes
        return frames.skip_code_recursive_flag if is_ours else original(callback, frame, *args)

    imports.around(
        name, lambda: patches.intercept(sys.modules[name].CatchErrorsWrapper, "__call__", convert)
    )
    return codes


def helper(function: _Function) -> _Function:
    """For memfit's own work in the job's calls: never compiled, and no danger to a real job."""
    return cast(_Function, never_compiled(process.catching_faults(function), callees=True))


def compiler_callback() -> Callable[[], Any]:
    """A function whose result is true while a function under torch.compile is running."""
    frames: Any = torch._C._dynamo.eval_frame

    def swap_twice() -> Any:
        frames.set_eval_frame(callback := frames.set_eval_frame(None))
        return callback

    # In torch 2.6 the getter gives away a reference that it does not own, which in time crashes
    # Python. It is known to be sound from 2.9 on.
    if releases.of(torch.__version__) < (2, 9):
        return never_compiled(swap_twice, callees=False)
    return cast(Callable[[], Any], frames.get_eval_frame_callback)


def is_compiled(function: Any) -> bool:
    """Whether torch.compile made it, or the module that it wraps as DDP does."""
    if isinstance(function, torch.nn.Module):
        state = function.__dict__
        inner = state.get("_modules", {})
        has_compiled = "_orig_mod" in inner or state.get("_compiled_call_impl") is not None
        return has_compiled or ("module" in inner and is_compiled(inner["module"]))
    return type(function) is FunctionType and "_torchdynamo_orig_callable" in vars(function)


def break_graph() -> None:
    torch._dynamo.graph_break()


def wrap(owner: Any, name: str, wrapper: Callable[[Any], Any]) -> None:
    """As `patches.wrap`, for a function that compiled code may call."""
    patches.wrap(owner, name, lambda original: never_compiled(wrapper(original), callees=False))


def wrap_on_import(module: str, name: str, wrapper: Callable[[Any], Any]) -> None:
    """Wraps a private function once its module is imported, or reports that it is missing."""

    def attach() -> None:
        if patches.probe(sys.modules[module], name, loss=b"not_followed_library"):
            wrap(sys.modules[module], name, wrapper)

    imports.around(module, after=attach)


def wrap_backward(wrapper: Callable[[Any], Any]) -> None:
    """`Tensor.backward`, `autograd.backward` and `autograd.grad` all come through here."""
    wrap(torch.autograd, "_engine_run_backward", wrapper)


def wrap_module_conversion(wrapper: Callable[[Any], Any]) -> None:
    """`to`, `cuda`, `half` and the rest, once for each submodule."""
    wrap(torch.nn.Module, "_apply", wrapper)


def wrap_loader_worker(wrapper: Callable[[Any], Any]) -> None:
    """The main function of a DataLoader's worker process."""
    wrap(torch.utils.data._utils.worker, "_worker_loop", wrapper)


def wrap_loader_iterator(name: str, wrapper: Callable[[Any], Any]) -> None:
    """A method of what `iter` gives for a DataLoader, with workers or without."""
    wrap(torch.utils.data.dataloader._BaseDataLoaderIter, name, wrapper)


def is_in_backward() -> bool:
    return torch._C._current_graph_task_id() != -1


def is_tracing() -> bool:
    return bool(torch._C._is_tracing())


def holds_plain_values(tensor: torch.Tensor) -> bool:
    """Whether its elements can be read, with no trace left in a graph or a transform."""
    is_dense = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)
    is_recorded = tensor.requires_grad or is_tracing()
    return is_dense and not (is_recorded or torch._C._functorch.is_functorch_wrapped_tensor(tensor))


def is_watched(tensor: torch.Tensor) -> bool:
    if native.MEASURING:
        return tensor.is_cpu or tensor.is_cuda or tensor.is_mps or tensor.is_xpu
    if not native.TRACING:
        return tensor.is_cuda
    with torch._C.DisableTorchFunction():  # To a script, they pass for the target's.
        return tensor.is_meta


def own_tensors(module: torch.nn.Module) -> tuple[list[Any], list[Any]]:
    """Parameters and buffers, without running any method that the job may have overridden."""
    state = module.__dict__
    return list(state.get("_parameters", {}).values()), list(state.get("_buffers", {}).values())


def submodules(root: torch.nn.Module) -> Iterator[torch.nn.Module]:
    pending, seen = [root], {id(root)}
    while pending:
        module = pending.pop()
        yield module
        for child in module.__dict__.get("_modules", {}).values():
            if child is not None and id(child) not in seen:
                seen.add(id(child))
                pending.append(child)


def addresses(
    values: list[Any], is_watched: Callable[[torch.Tensor], bool] = is_watched
) -> list[int]:
    """Where the device tensors among `values` keep their data."""
    found = []
    with torch._C.DisableTorchFunction():
        for value in values:
            is_plain = type(value) in _PLAIN_TENSORS
            if not (is_plain or isinstance(value, torch.Tensor)) or not is_watched(value):
                continue
            if not is_plain and torch.utils._python_dispatch.is_traceable_wrapper_subclass(value):
                found += addresses(
                    [getattr(value, name) for name in value.__tensor_flatten__()[0]], is_watched
                )
            elif is_plain or not _is_fake(value):
                try:
                    found.append(address_of(value))
                except RuntimeError:  # Sparse, or wrapped by torch.func: it has no storage.
                    continue
    return found


def _is_fake(tensor: torch.Tensor) -> bool:
    fake = sys.modules.get("torch._subclasses.fake_tensor")
    return fake is not None and isinstance(tensor, fake.FakeTensor)

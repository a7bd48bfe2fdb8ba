"""Tells the recording which blocks are parameters, gradients, optimizer state and inputs."""

import weakref
from collections.abc import Iterable, Mapping
from typing import Any

import torch

from . import internals, native
from .native import Category

# Bounds the search for tensors in arguments, which may be any of the job's objects.
_DEPTH = 3
_ITEMS = 256
_SHAPES = 4

_called: "weakref.WeakValueDictionary[int, torch.nn.Module]" = weakref.WeakValueDictionary()


def watch() -> None:
    """Parameters are named as they reach the device, since the job may never call its model."""

    def converting(convert: Any) -> Any:
        def convert_watched(module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
            try:
                return convert(module, *args, **kwargs)
            finally:
                if not torch.compiler.is_compiling():
                    _name_modules([module])

        return convert_watched

    def registered(module: torch.nn.Module, name: str, parameter: Any) -> None:
        if not torch.compiler.is_compiling():
            _name(Category.PARAMETERS, [parameter])

    def restoring(restore: Any) -> Any:
        def restore_watched(module: torch.nn.Module, state: Any) -> None:
            restore(module, state)  # `copy.deepcopy` and `pickle`.
            _name_modules([module])

        return restore_watched

    internals.wrap_module_conversion(converting)
    internals.wrap(torch.nn.Module, "__setstate__", restoring)
    torch.nn.modules.module.register_module_parameter_registration_hook(
        internals.never_compiled(registered, callees=True)
    )
    internals.never_compiled(_name_modules, callees=True)


def name_model(root: torch.nn.Module) -> bool:
    """Returns whether the module is a model: a loss or a transform has no parameters."""
    _called[id(root)] = root
    parameters = _name_modules(internals.submodules(root))
    native.parameters_called(internals.addresses(parameters))
    return any(parameter is not None for parameter in parameters)


def name_inputs(arguments: Any) -> str:
    """Returns their shapes."""
    leaves = _leaves(arguments, _DEPTH + 1)
    _name(Category.INPUTS, leaves)
    dense = (t for t in leaves if type(t) is torch.Tensor and t.is_cuda and not t.is_nested)
    shapes = dict.fromkeys("x".join(map(str, tensor.shape)) for tensor in dense if tensor.dim())
    return " ".join(list(shapes)[:_SHAPES])


def name_gradients() -> None:
    modules = {
        id(part): part for root in list(_called.values()) for part in internals.submodules(root)
    }
    _name_gradients(p for module in modules.values() for p in internals.own_tensors(module)[0])


def name_optimizer(optimizer: torch.optim.Optimizer) -> None:
    parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
    _name(Category.OPTIMIZER, [x for state in optimizer.state.values() for x in _leaves(state, 2)])
    _name(Category.PARAMETERS, parameters)
    _name_gradients(parameters)


def _name_gradients(parameters: Iterable[Any]) -> None:
    leaves = (p for p in parameters if isinstance(p, torch.Tensor) and p.is_leaf)
    _name(Category.GRADIENTS, [parameter.grad for parameter in leaves])


def _name_modules(modules: Iterable[torch.nn.Module]) -> list[Any]:
    """Returns their parameters."""
    parameters, buffers = [], []
    for module in modules:
        own_parameters, own_buffers = internals.own_tensors(module)
        parameters += own_parameters
        buffers += own_buffers
    _name(Category.OTHER, buffers)
    _name(Category.PARAMETERS, parameters)
    return parameters


def _name(category: Category, values: list[Any]) -> None:
    if found := internals.addresses(values):
        native.label(category, found)


def _leaves(value: Any, depth: int) -> list[Any]:
    if isinstance(value, Mapping):
        value = list(value.values()) if len(value) <= _ITEMS else []
    if depth > 0 and isinstance(value, list | tuple):
        return [leaf for item in value[:_ITEMS] for leaf in _leaves(item, depth - 1)]
    return [value]

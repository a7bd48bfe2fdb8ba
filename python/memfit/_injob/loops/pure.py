"""The functions that a forecast may call, since their results follow from their arguments alone."""

from typing import Any

EXTREMES = ("min", "max")
ARITHMETIC = (*EXTREMES, "int", "float", "bool", "abs", "round", "pow", "divmod")
REDUCTIONS = ("sum", "any", "all")
BUILTINS = {
    *ARITHMETIC,
    *REDUCTIONS,
    *("len", "range", "zip", "enumerate", "reversed", "sorted", "list", "tuple", "set", "str"),
    *("filter", "map"),
}
# Of numbers, strings, lists, dicts and NumPy's arrays.
METHODS = {
    *REDUCTIONS,
    *("get", "keys", "values", "items", "index", "count", "startswith", "endswith", "bit_length"),
    *("min", "max", "argmin", "argmax", "searchsorted", "nonzero", "item", "tolist", "clip"),
}
_NUMPY = {
    *METHODS,
    *("interp", "digitize", "isin", "where", "array", "asarray", "round", "cumsum", "prod"),
    *("count_nonzero", "flatnonzero", "int32", "int64", "float32", "float64"),
}


def is_pure(function: Any) -> bool:
    if type(function).__name__ == "ufunc":
        return True
    module = getattr(function, "__module__", None) if callable(function) else None
    if type(module) is not str:
        return False
    is_numpys = module.partition(".")[0] == "numpy" and "random" not in module
    return module in ("math", "_bisect", "_operator") or (
        is_numpys and getattr(function, "__name__", "") in _NUMPY
    )

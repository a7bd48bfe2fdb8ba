"""The buffers of cuDNN's recurrent networks and of cuSOLVER, for shapes drawn at random."""

import ctypes
import random
from collections.abc import Callable
from functools import partial

import torch
from torch import nn

from probes.gauges import requests

_CASES = 150


def recurrent(seed: int) -> object:
    draw, readings = random.Random(seed), []
    while len(readings) < _CASES:
        case = {
            "kind": draw.choice(["LSTM", "LSTM", "GRU", "GRU", "RNN"]),
            "type": draw.choice(["float32", "float32", "float16"]),
            "length": draw.choice([1, 16, 35, 70, 128, 200, 400, 1000]),
            "batch": draw.choice([1, 8, 20, 32, 64, 128, 512]),
            "inputs": draw.choice([10, 40, 80, 128, 300, 512, 1024]),
            "hidden": draw.choice([64, 128, 200, 256, 512, 650, 1024, 2048]),
            "layers": draw.choice([1, 1, 2, 2, 3, 5]),
            "both_ways": draw.random() < 0.4,
            "dropout": draw.choice([0, 0.25]),
        }
        case["dropout"] *= case["layers"] > 1
        projects = case["kind"] == "LSTM" and draw.random() < 0.15
        case["projection"] = case["hidden"] // 2 * projects
        if case["length"] * case["batch"] * case["hidden"] * case["layers"] < 1 << 26:
            readings.append(case | _forward_requests(case))
    return readings


def _forward_requests(case: dict) -> dict[str, object]:
    on_card = {"device": "cuda", "dtype": getattr(torch, case["type"])}
    options = {"dropout": case["dropout"], "bidirectional": case["both_ways"]} | on_card
    options |= {"proj_size": case["projection"]} if case["projection"] else {}
    module = getattr(nn, case["kind"])(case["inputs"], case["hidden"], case["layers"], **options)
    forward = partial(module, torch.zeros(case["length"], case["batch"], case["inputs"], **on_card))
    with torch.no_grad():
        forward()  # This makes the dropout state, which stays.
        training = requests(forward)
        module.eval()
        return {"training": training, "inference": requests(forward)}


def solver() -> object:
    """Asks the library itself, since each release of PyTorch picks other routines."""
    torch.linalg.qr(torch.ones(8, 8, device="cuda"))
    ctypes.CDLL("libcusolver.so.12", ctypes.RTLD_GLOBAL)
    library = ctypes.CDLL(None)  # Its symbols as PyTorch finds them.
    handle, general, jacobi, null = (ctypes.c_void_p() for _ in range(4))
    library.cusolverDnCreate(ctypes.byref(handle))
    library.cusolverDnCreateParams(ctypes.byref(general))
    library.cusolverDnCreateGesvdjInfo(ctypes.byref(jacobi))
    wide, single, vectors, lower = ctypes.c_int64, 0, 1, 0

    def classic(name: str, *arguments: object, last: tuple[object, ...] = ()) -> int | None:
        count, query = ctypes.c_int(), getattr(library, f"cusolverDnS{name}_bufferSize")
        return None if query(handle, *arguments, ctypes.byref(count), *last) else 4 * count.value

    def generic(name: str, *arguments: object, last: tuple[object, ...] = ()) -> int | None:
        sizes = ctypes.c_size_t(), ctypes.c_size_t()
        query = getattr(library, f"cusolverDnX{name}_bufferSize")
        failed = query(handle, general, *arguments, *map(ctypes.byref, sizes), *last)
        return None if failed else sizes[0].value

    draw, readings = random.Random(0), []
    for _ in range(_CASES):
        m, n = (round(2 ** draw.uniform(2, 14)) for _ in range(2))
        rank, batch = min(m, n), draw.choice([1, 1, 8, 100])
        square = (wide(n), single, null, wide(n))
        eigen = (vectors, lower, *square, single, null, single)
        sizes = {
            "getrf": classic("getrf", m, n, null, m),
            "potrf": generic("potrf", lower, *square, single),
            "geqrf": generic(
                "geqrf", wide(m), wide(n), single, null, wide(m), single, null, single
            ),
            "orgqr": classic("orgqr", m, rank, rank, null, m, null),
            "ormqr": classic("ormqr", 0, 1, m, n, rank, null, m, null, null, m),
            "syevd": generic("syevd", *eigen),
            "syevBatched": generic("syevBatched", *eigen, last=(wide(batch),)),
            "gesvdj": classic(
                "gesvdj", vectors, 1, m, n, null, m, null, null, m, null, n, last=(jacobi,)
            ),
        }
        readings.append({"rows": m, "columns": n, "batch": batch, "bytes": sizes})
    return readings


PROBES: dict[str, Callable[[], object]] = {
    **{f"recurrent:{seed}": partial(recurrent, seed) for seed in range(4)},
    "solver": solver,
}

"""The jobs of benchmarks/verdicts with every step, for the predictions that skip most steps."""

import importlib
import random
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from probes.gauges import peaks

_JOBS = Path(__file__).parents[2] / "verdicts" / "jobs"


def run(name: str) -> object:
    sys.argv[1:] = []
    sys.path.insert(0, str(_JOBS))
    random.seed(0)
    torch.manual_seed(0)
    importlib.import_module(name)
    return peaks() | {"peak_requested": torch.cuda.memory_stats()["requested_bytes.all.peak"]}


PROBES: dict[str, Callable[[], object]] = {
    path.stem: partial(run, path.stem)
    for path in sorted(_JOBS.glob("*.py"))
    if path.stem != "common"
}

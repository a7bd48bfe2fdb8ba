"""Plain training loops, which use nothing of memfit. The tracer is held to their peaks.

As a script, `training.py SCALE MODEL:PRECISION:OPTIMIZER...` runs each case on `cuda`.
"""

import gc
import itertools
import json
import sys

import torch
import torch._dynamo  # In torch 2.6, its first import fails under `torch.device("meta")`.
from architectures import BUILDERS

PRECISIONS = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}
OPTIMIZERS = {
    "sgd": lambda parameters: torch.optim.SGD(parameters, momentum=0.9),
    "adamw": torch.optim.AdamW,
    "inference": lambda parameters: None,
}


def build(case, scale, device="meta"):
    """The model, its inputs, its optimizer and autocast's type."""
    name, precision, optimizer = case.split(":")
    with torch.device("meta"):
        model, inputs = BUILDERS[name](scale)
    if device != "meta":
        _materialise(model, device, {})
        inputs = {key: value.to(device, copy=True) for key, value in inputs.items()}
    return model, inputs, OPTIMIZERS[optimizer](model.parameters()), PRECISIONS[precision]


def _materialise(module, device, made):
    """In the order of `.to()`. `to_empty` would untie the weights."""
    for child in module.children():
        _materialise(child, device, made)
    for name, old in list(module.named_parameters(recurse=False)):
        if old not in made:
            values = torch.full_like(old, 0.01, device=device)
            made[old] = torch.nn.Parameter(values, old.requires_grad)
        setattr(module, name, made[old])
    for name, old in list(module.named_buffers(recurse=False)):
        setattr(module, name, torch.zeros_like(old, device=device))


def run(model, inputs, optimizer, dtype, device, steps):
    model.train(optimizer is not None)
    for _ in range(steps):
        if optimizer is None:
            with torch.no_grad(), torch.autocast(device, dtype, dtype is not None):
                model(**inputs)
            continue
        optimizer.zero_grad()
        with torch.autocast(device, dtype, dtype is not None):
            loss = model(**inputs).loss
        loss.backward()
        optimizer.step()
        del loss


def peaks_on_cpu(case, scale):
    """From the profiler's record of every allocation. The CPU's allocator keeps no reserve."""
    cpu = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=cpu, profile_memory=True) as profile:
        run(*build(case, scale, "cpu"), "cpu", steps=2)
    events = [e for e in profile.profiler.kineto_results.events() if e.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    peak = max(itertools.accumulate(changes))
    return peak, peak


def peaks_on_cuda(case, scale):
    run(*build(case, scale, "cuda"), "cuda", steps=6)
    peaks = torch.cuda.max_memory_allocated(), torch.cuda.max_memory_reserved()
    gc.collect()
    torch._C._cuda_clearCublasWorkspaces()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    return peaks


if __name__ == "__main__":
    print(json.dumps({case: peaks_on_cuda(case, int(sys.argv[1])) for case in sys.argv[2:]}))

"""Sets the shape tracer against the virtual GPU, or against a real run on the CPU."""

import argparse
import itertools
import json
import subprocess
import sys
import time

import training
import transformers
from architectures import BUILDERS, MAIN

import memfit

# In percent: of allocated memory, and of reserved memory.
GPU_TARGETS, CPU_TARGETS = (0.1, 0.5), (5, 5)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--device", default="a100-80gb", help="an NVIDIA card, or cpu")
    add("--scale", type=int, choices=(1, 2, 4, 8), default=1, help="divides the models' sizes")
    add("--models", nargs="+", choices=BUILDERS, default=list(MAIN))
    add("--precisions", nargs="+", choices=training.PRECISIONS, default=["fp32", "bf16"])
    add("--optimizers", nargs="+", choices=training.OPTIMIZERS, default=["sgd", "adamw"])
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    choices = itertools.product(arguments.models, arguments.precisions, arguments.optimizers)
    cases, device, scale = list(map(":".join, choices)), arguments.device, arguments.scale

    if device == "cpu":
        targets, peaks = CPU_TARGETS, {case: training.peaks_on_cpu(case, scale) for case in cases}
    else:
        targets, peaks = GPU_TARGETS, peaks_on_virtual_gpu(cases, device, scale)
    print("| Case | Allocated MiB | Error | Reserved MiB | Error | Tracer's CPU s | Result |")
    print("|---|--:|--:|--:|--:|--:|---|")
    hits = sum(compare(case, scale, device, peaks[case], targets) for case in cases)
    return int(hits < len(cases))


def peaks_on_virtual_gpu(cases, card, scale):
    predict = [sys.executable, "-m", "memfit", "predict", "--gpu", card, "--steps", "all"]
    command = [*predict, "--", sys.executable, training.__file__, str(scale), *cases]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def compare(case, scale, device, peaks, targets):
    model, inputs, optimizer, dtype = training.build(case, scale)
    start = time.process_time()
    estimate = memfit.estimate_memory(
        model, inputs, optimizer, autocast=dtype, device=device, engine="tracer"
    )
    seconds = time.process_time() - start
    traced = estimate.peak_allocated_bytes, estimate.peak_reserved_bytes
    errors = [100 * (ours / theirs - 1) for ours, theirs in zip(traced, peaks, strict=True)]
    on_target = all(abs(error) <= target for error, target in zip(errors, targets, strict=True))
    cells = [f"{p / (1 << 20):,.1f} | {e:+.2f}%" for p, e in zip(peaks, errors, strict=True)]
    print(f"| {case} | {' | '.join(cells)} | {seconds:.1f} | {'ok' if on_target else 'MISS'} |")
    return on_target


if __name__ == "__main__":
    sys.exit(main())

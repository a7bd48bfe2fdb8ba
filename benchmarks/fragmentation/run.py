"""The need after skipped sizes against that with `--steps all` (docs/internals/loops.md).

Fails if the second exceeds the first by more than the margin with which cards are named.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

JOB = Path(__file__).with_name("job.py")
KINDS = ("language_model", "encoder", "images", "inference")
SEEDS = range(8)
MARGIN = 1.1


class Ratios(NamedTuple):
    """Over the allocated peak."""

    reserved: float
    needed: float


def predict(steps: str, kind: str, seed: int) -> Ratios:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--gpu", "h200", "--steps", steps, "--json", f"{folder}/report.json"]
        subprocess.run(
            [sys.executable, "-m", "memfit", "predict", *options, JOB, kind, str(seed)],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
        )
        device = json.loads(Path(folder, "report.json").read_text())["devices"][0]
    reserved, allocated = device["peak_reserved_bytes"], device["peak_allocated_bytes"]
    needed = reserved - (device["spare_cache_bytes"] or 0)
    return Ratios(reserved / allocated, needed / allocated)


def main() -> int:
    print("| Job | Seed | Reserve | Need with `all` | Need by default | |")
    print("|---|--:|--:|--:|--:|---|")
    too_low = 0
    for kind in KINDS:
        for seed in SEEDS:
            default, whole = predict("auto", kind, seed), predict("all", kind, seed)
            too_low += (is_low := whole.needed > MARGIN * default.needed)
            print(
                f"| {kind} | {seed} | {whole.reserved:.2f} | {whole.needed:.2f} "
                f"| {default.needed:.2f} | {'TOO LOW' * is_low} |",
                flush=True,
            )
    return int(too_low > 0)


if __name__ == "__main__":
    sys.exit(main())

"""What `memfit model` adds to the report."""

from collections.abc import Iterator
from typing import Any

from memfit._report.terminal import Section
from memfit._report.text import grid, printable, size


def sections(report: dict[str, Any]) -> Iterator[Section]:
    model = report["model"]
    if model["architecture"] is None:
        return
    rows = [("Model", printable(f"{model['architecture']}, {model['parameters']:,} parameters"))]
    job = [model["mode"] if model["mode"] != "load" else "loading alone", model["precision"]]
    if model["mode"] == "training":
        job += [model["optimizer"], *(["checkpointing"] if model["checkpointing"] else [])]
    if model["parallel"]:
        job.append(f"{model['parallel'].upper()} on {model['world_size']:,} cards")
    rows.append(("Job", ", ".join(job)))
    if model["lora_rank"]:
        trained = model["trainable_parameters"]
        rows.append(
            ("LoRA", f"rank {model['lora_rank']}" + f", {trained:,} parameters" * bool(trained))
        )
    if shapes := model["input_shapes"]:
        described = (f"{name} {'x'.join(map(str, shape))}" for name, shape in shapes.items())
        rows.append(("Batch", ", ".join(described) + ", on each card" * bool(model["parallel"])))
    if model["kv_cache_bytes"]:
        rows.append(("KV cache", f"{size(model['kv_cache_bytes'])}, counted under activations"))
    rows.append(("Engine", report["engine"]))
    yield ["What was run", grid(rows, "left", "left")]

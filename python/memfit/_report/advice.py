"""Advice in words, for the terminal and the page."""

import shlex

from rich.console import RenderableType

from memfit._report import owners, ranks
from memfit._report.schema import Advice, Change, Report, known
from memfit._report.text import counted, grid, place, printable, size

_SHOWN = 5
_SHOWN_IN_BRIEF = 3
# A job that fits hears only of savings of at least this share, and of none if it has this much of
# its card to spare.
_NOTABLE = 0.05
_PLENTY = 0.25
_UNUSED = "no backward pass uses its graph"
_WHEN = {
    "before_first_step": "before the first step, if no step uses it",
    "before_backward": "before backward(), if only the loss uses it",
    "after_step": "at the end of each iteration, if the next does not use it",
}
# Why attention was written out, and what would give it a fused kernel.
_FUSED = {
    "switched_off": ("the fused kernels are switched off", "switch them on again"),
    "bfloat16": (
        "this card has no fused kernel for bfloat16",
        "use float16, or a card from Ampere on, such as l4",
    ),
    "float64": ("no fused kernel takes float64", "use float32"),
    "dimensions": (
        "fused kernels take four dimensions",
        "shape its inputs as (batch, heads, length, width)",
    ),
    "grouped_heads": (
        "only flash attention takes enable_gqa, on Ampere or later, in a half type, without a mask",
        "repeat the keys and values for each head",
    ),
    "broadcast": ("fused kernels do not broadcast", "expand() the keys and values"),
    "head_width": ("the heads' width is not aligned", "make it a multiple of 8"),
    "strides": ("an input's last dimension is strided", "make its inputs contiguous()"),
}
_FUSED_OTHERWISE = ("no fused kernel takes its inputs", "ask sdpa_kernel() for one, which says why")


def worth_offering(report: Report) -> list[Advice]:
    entries = report["advice"]
    if not entries or report["verdict"] != "fits" or report["tight"]:
        return entries
    fullest = ranks.fullest(report)
    capacity = fullest["capacity_bytes"]
    reserved = (fullest["peak_reserved_bytes"] or 0) - (fullest["spare_cache_bytes"] or 0)
    if capacity and (ranks.needed(fullest) or reserved) <= (1 - _PLENTY) * capacity:
        return []
    least = _NOTABLE * reserved
    return [e for e in entries if max(e["saving_bytes"], e["allocated_saving_bytes"]) >= least]


def find(report: Report, kind: str) -> Advice | None:
    return next((entry for entry in report["advice"] if entry["kind"] == kind), None)


def section(
    report: Report, *, verbose: bool, confirmation: str | None = None
) -> list[RenderableType]:
    """Empty where there is nothing worth saying. `confirmation` is the command that checks a
    smaller batch."""
    entries = worth_offering(report)
    if not entries:
        return []
    if not verbose:  # What is not enough is worth a line only if nothing is.
        entries = [e for e in entries if e["fixes"] or e["stops_growth"]] or entries[:2]
    rows = []
    for number, entry in enumerate(entries[: _SHOWN if verbose else _SHOWN_IN_BRIEF], 1):
        lines = describe(entry, confirmation)
        rows.append((f"{number}.", ("\n" if verbose else ". ").join(lines)))
        if confirmation and entry["kind"] == "batch":
            rows.append(("", confirmation))
    steps = entries[0]["steps"]
    replayed = f"the {counted(steps, 'step')} seen" if steps else "the recording"
    return [f"What would help (modelled, by replaying {replayed})", grid(rows, "right", "left")]


def describe_pool(entry: Advice) -> str:
    name = printable(known(entry["detail"])).replace(",", ", ")
    return (
        f"pool ({name}) of the CUDA graph at {place(entry)} keeps {size(entry['saving_bytes'])} "
        "that no other code can use, even with expandable segments"
    )


def describe(entry: Advice, confirmation: str | None = None) -> tuple[str, str]:
    """What to do, and what comes of it."""
    parts = "; ".join(map(_action, entry["parts"]))
    action = f"together: {parts}" if entry["kind"] == "combination" else _action(entry)
    outcome = _outcome(entry)
    if entry["kind"] == "batch":
        flag = f" --largest batch=1..{entry['present_batch']}"
        outcome += ". Confirm with" + (":" if confirmation else flag)
    return action[0].upper() + action[1:], outcome


def _action(entry: Change) -> str:
    match entry["kind"]:
        case "set_device":
            return f"call torch.cuda.set_device(local_rank) before {place(entry)}"
        case "no_grad" if entry["detail"]:
            held = owners.variable(entry["detail"])
            return f"use detach() on what {place(entry)} keeps in {held}: {_UNUSED}"
        case "no_grad":
            return f"run {place(entry)} under torch.no_grad(): {_UNUSED}"
        case "garbage":
            return (
                f"break the reference cycle through the {printable(known(entry['detail']))} that "
                "you have dropped, or call gc.collect() after dropping it"
            )
        case "traceback":
            return _drop_exception(known(entry["detail"]))
        case "empty_cache":
            return (
                f"call torch.cuda.empty_cache() before {place(entry)}, or leave the library room "
                "with torch.cuda.set_per_process_memory_fraction()"
            )
        case "private_pool":
            return (
                f"once done with the CUDA graph at {place(entry)}, copy out its results and delete "
                "it, or do without it"
            )
        case "attention":
            why, cure = _FUSED.get(entry["detail"] or "", _FUSED_OTHERWISE)
            return f"attention at {place(entry)} writes out its scores, as {why}: {cure}"
        case "batch":
            return f"use a batch of {entry['batch']:,} in place of {entry['present_batch']:,}"
        case "allocator_settings":
            return f"set PYTORCH_CUDA_ALLOC_CONF={shlex.quote(printable(known(entry['settings'])))}"
        case "foreach":
            return "give the optimizer foreach=False"
        case "fused":
            return "give the optimizer fused=True"
        case "zero_grad":
            return "call zero_grad() straight after the optimizer's step"
        case "free" if entry["detail"]:
            held = owners.variable(entry["detail"])
            return f"keep what {place(entry)} makes out of {held}, or move it to the CPU"
        case "free":
            return f"free what {place(entry)} makes {_WHEN[known(entry['when'])]}"
        case "checkpointing":
            return "use activation checkpointing"
    return f"run it on {entry['card']}, which may choose other kernels"


def _drop_exception(name: str) -> str:
    why = "its traceback holds the tensors of a failed attempt"
    if name == "sys.last_traceback":
        return f"set sys.last_traceback, sys.last_value and sys.last_exc to None: {why}"
    if " " in name:
        return f"leave the except block before trying again: {why}"
    return f"drop the exception in {owners.variable(name)} before trying again: {why}"


def _outcome(entry: Advice) -> str:
    if entry["stops_growth"]:
        return "Stops that growth, unless the job needs what it keeps"
    cut_short = entry["basis"] == "lower-bound"
    least = "at least " if entry["bound"] or cut_short else ""
    if not least and entry["kind"] in ("attention", "batch", "no_grad"):
        least = "about "
    if entry["peak_total_bytes"] is not None:
        figure = f"needs {least}{size(entry['peak_total_bytes'])}"
    elif entry["peak_reserved_bytes"] is not None:
        figure = f"reserves {least}{size(entry['peak_reserved_bytes'])}"
    else:
        figure = f"allocates {least}{size(entry['peak_allocated_bytes'])}"
    return f"{_result(entry)} {_gain(entry)}{figure}"


def _result(entry: Advice) -> str:
    if entry["kind"] in ("batch", "no_grad") and entry["verdict"] == "fits":
        return "Should fit: it"
    if entry["fixes"] and entry["verdict"] == "fits":
        return "Fits: it"
    if entry["fixes"]:
        cut_short = entry["basis"] == "lower-bound"
        return "Gets past the failed request: it" if cut_short else "May fit: it"
    return {"oom": "Not enough: it", "grows": "Still grows: it"}.get(entry["verdict"] or "", "It")


def _gain(entry: Advice) -> str:
    saved, freed = entry["saving_bytes"], entry["allocated_saving_bytes"]
    most = "at most " if entry["bound"] else ""
    if entry["kind"] == "card":
        least = known(entry["peak_reserved_bytes"]) / 100
        if freed > saved / 2 > least:
            return f"saves {size(saved)} with that card's kernels, and "
        return f"gives up {size(saved)} of cache, and " if saved > least else ""
    if max(saved, freed) <= 0:
        return ""
    if saved < freed / 2:
        return f"frees {most}{size(freed)} at the peak but keeps it as cache, and "
    return f"saves {most}{size(saved)}, and "

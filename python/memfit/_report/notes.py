"""What a reader must know before relying on a report."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from memfit._report import coverage, ranks
from memfit._report.text import counted, is_real, places, printable, size

_PLACES_SHOWN = 3
_NOTABLE_CACHE = 1 << 30
_WARNINGS = {
    "device_read": "An operator or a library read back values that memfit does not have{at}, and "
    "got zeros. If sizes depend on them, these figures may be far too low.",
    "sizes_by_memory": "The job sizes itself from the card's memory{at}. These figures hold for "
    "this card when it is empty, and say nothing of another.",
    "other_kernels": "The job ran on a card of another generation. Cards before Ampere lack "
    "bfloat16 and flash attention, so its requests may differ widely. `memfit predict` can tell.",
    "not_quantised": "The configuration is of a quantised model, and these figures are for "
    "unquantised weights.",
    "history_incomplete": "The snapshot's history does not lead to its final state, so events are "
    "missing and the peak may be wrong.",
    "unknown_events": "The snapshot has events of a kind that this memfit does not know. Upgrade "
    "memfit.",
}
_NOTES = {
    "invented_value": "Assumed: the job read stand-in values from the GPU{at}. If it decides "
    "anything by them, the real run may differ.",
    "bulk_read": "Assumed: large tensors that the job copied from the GPU{at} were zeros.",
    "data_order": "Assumed: the order of the data does not matter. Initialising the weights was "
    "skipped, so the random numbers{at} differ from the real run's.",
    "loop_left": "Assumed: a loop{at} ends at some time. It showed nothing new and no end that "
    "memfit could foresee, so it was left, and the real run has another number of steps.",
    "reads_free_memory": "The job read how much memory the card has{at}. If it sizes anything by "
    "that, its need depends on the card.",
    # Only recordings in format 1 hold these two.
    "early_evaluation": "Trainer's first evaluation was brought forward, to be seen. The real run "
    "reaches it at a later step.",
    "early_save": "Trainer's first save was brought forward, to be seen.",
    "no_hub_kernels": "Assumed: the model{at} runs without the kernels that Transformers asked the "
    "Hub for and did not get. With them it may need less.",
    "managed_memory": "Managed memory{at} is not counted: the driver pages it out when it must.",
    "cuda_graph": "The driver's own memory for CUDA graphs{at} is not counted.",
    "workspace_dropped": "An operator had no room for its workspace, and ran without it.",
    "no_compiler": "With no C compiler or Python.h here, eager operators did not use Triton.",
    "peers_mirrored": "Assumed: the other ranks send what this one sends{at}.",
    "gloo_silent": "Assumed: collectives through gloo return this rank's own values.",
    "device_check": "Assumed: the code{at} asked which device a tensor is on, and took its path "
    "for other devices than the target.",
    "not_compiled": "The tracer ran torch.compile's code eagerly. Compiled code mostly needs less.",
    "recurrent": "The recurrent layer{at} was traced one position at a time. The target's fused "
    "kernel keeps other buffers.",
    "unknown_scratch": "Scratch memory of the kernels{at} is not counted: the tracer has no rule "
    "for them.",
    "not_sent": "The model could not run on the virtual GPU, so the tracer was used.",
    "starts_mid_run": "The snapshot's history begins in mid-run, so an earlier peak may have been "
    "higher. Blocks from before it may have no line.",
    "inferred_roles": "A snapshot does not say what a tensor is for: categories and steps are "
    "inferred from its stacks.",
    "no_history": "The snapshot has no history, only the moment it was taken. Call "
    "torch.cuda.memory._record_memory_history() first.",
}


def warnings(report: dict[str, Any]) -> Iterator[str]:
    """Reasons why the figures may be badly wrong."""
    yield from _assumptions(report, _WARNINGS)
    covered = report["coverage"]
    if report["verdict"] in ("fits", "grows") and covered["step_kind"] == "optimizer":
        if report["steps"] == 0:
            yield "The job has an optimizer, but it never stepped. Training needs more."
        elif not covered["backward_seen"]:
            yield "The job has an optimizer, but ran no backward pass. Training needs more."
    if report["world_size"] > 1 and not is_real(report) and not report["job"]["process_group"]:
        yield "The job made no process group, so it ran as it would on one card."


def notes(report: dict[str, Any]) -> Iterator[str]:
    yield from coverage.notes(report)
    if (unseen := report["world_size"] - report["ranks_seen"]) > 0:
        others = f"the other {counted(unseen, 'rank')}"
        yield (
            f"There is no recording of {others}."
            if is_real(report)
            else f"Assumed: {others} need no more than rank {report['rank']}, the one that ran."
        )
    job = report["job"]
    setup = [f"torch {report['torch_version']}"] if report["torch_version"] else []
    if job["attention"]:
        setup.append(f"{' and '.join(job['attention'])} attention")
    if job["allocator_settings"] is not None:
        setup.append(f"allocator settings {job['allocator_settings'] or 'default'}")
    if setup:
        yield printable(f"{'Ran with' if is_real(report) else 'Holds for'} {', '.join(setup)}.")
    for device in report["devices"]:
        if device["modelled_bytes"]:
            yield (
                f"{size(device['modelled_bytes'])} of the peak is modelled: buffers whose size "
                "only NVIDIA's libraries know."
            )
    if report["shares_host_memory"]:
        yield "This card shares its memory with the host, whose own use is not counted."
    if report["engine"] == "measured":
        yield from _about_measuring(report)
    yield from _assumptions(report, _NOTES)


def _about_measuring(report: dict[str, Any]) -> Iterator[str]:
    job, fullest = report["job"], ranks.fullest(report)
    if job["sampled"]:
        yield printable(
            f"On {' and '.join(job['sampled'])}, PyTorch shows memfit its totals and not its "
            "blocks, so the peak has no categories or lines."
        )
    if others := job["other_workers"]:
        yield f"Of {others + 1} processes that worked side by side, this is the one that took most."
    if any(device["kind"] == "cpu" for device in report["devices"]):
        yield (
            "On the CPU, memory that PyTorch did not allocate (NumPy, shared memory, mapped files) "
            "is in the rest of the process."
        )
    cache = fullest["peak_reserved_bytes"] - fullest["peak_allocated_bytes"]
    if not report["growth"] and cache > max(fullest["peak_allocated_bytes"], _NOTABLE_CACHE):
        yield f"{size(cache)} of the reserve is cache, not a leak: live tensors do not grow."


def _assumptions(report: dict[str, Any], messages: dict[str, str]) -> Iterator[str]:
    by_kind = defaultdict(list)
    for assumption in sorted(report["assumptions"], key=lambda entry: -entry["count"]):
        by_kind[assumption["kind"]].append(assumption)
    covered = report["coverage"]
    if covered["stopped_by"] == "settled" and not covered["reserve_is_lower_bound"]:  # One shape.
        by_kind.pop("data_order", None)
    if "sizes_by_memory" in by_kind:  # Its warning says more.
        by_kind.pop("reads_free_memory", None)
    for kind, message in messages.items():
        if kind in by_kind:
            known = [entry for entry in by_kind[kind] if entry["file"]]
            yield message.format(at=f" at {places(known, _PLACES_SHOWN)}" if known else "")

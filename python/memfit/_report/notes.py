"""What a reader must know before relying on a report."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from memfit._report import ranks
from memfit._report.text import counted, is_real, place, printable, size

_PLACES_SHOWN = 3
_NOTABLE_CACHE = 1 << 30
_WARNINGS = {
    "device_read": "An operator or a library read back values that memfit does not have{at}, and "
    "got zeros. If sizes depend on them, these figures may be far too low.",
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
_STEP_KINDS = {
    "optimizer": "an optimizer step",
    "backward": "a backward pass",
    "forward": "a forward call",
}


def warnings(report: dict[str, Any]) -> Iterator[str]:
    """Reasons why the figures may be badly wrong."""
    yield from _assumptions(report, _WARNINGS)
    coverage = report["coverage"]
    if report["verdict"] in ("fits", "grows") and coverage["step_kind"] == "optimizer":
        if report["steps"] == 0:
            yield "The job has an optimizer, but it never stepped. Training needs more."
        elif not coverage["backward_seen"]:
            yield "The job has an optimizer, but ran no backward pass. Training needs more."
    if report["world_size"] > 1 and not is_real(report) and not report["job"]["process_group"]:
        yield "The job made no process group, so it ran as it would on one card."
    if report["verdict"] == "fits" and coverage["stopped_by"] == "limit":
        yield (
            f"Stopped at the limit of {counted(report['steps'], 'step')}, and later steps may need "
            "more. --steps all runs the job to its end."
        )


def notes(report: dict[str, Any]) -> Iterator[str]:
    yield _coverage(report)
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


def _coverage(report: dict[str, Any]) -> str:
    coverage, steps = report["coverage"], report["steps"]
    if (oom := report["oom"]) and oom["needed_bytes"] and oom["requested_bytes"]:
        return f"The figures are from a run without a limit, up to step {oom['step'] + 1:,}."
    text = f"Covered {counted(steps, 'step')}"
    if "model" in report:
        return text + ("; memory had settled." if coverage["stopped_by"] == "settled" else ".")
    if report["engine"] == "snapshot":
        return f"{text} of the snapshot's history."
    if steps:
        text += f" (a step ends with {_STEP_KINDS[coverage['step_kind']]})"
    where = f" at {place(coverage['stopped_at'])}" if coverage["stopped_at"] else ""
    text += {
        "end": ", to the job's own end.",
        "settled": f". Memory had settled, so the job was stopped{where}; nothing later was run.",
        "limit": f", until the job was stopped{where}.",
        "oom": ", until memory ran out.",
        "error": ", until the job failed.",
        "overflow": ", until its growth was seen to fill the card.",
    }[coverage["stopped_by"]]
    if coverage["stopped_by"] != "end" and coverage["backward_seen"]:
        text += "" if coverage["evaluation_seen"] else " No evaluation was seen."
    return text


def _assumptions(report: dict[str, Any], messages: dict[str, str]) -> Iterator[str]:
    by_kind = defaultdict(list)
    for assumption in sorted(report["assumptions"], key=lambda entry: -entry["count"]):
        by_kind[assumption["kind"]].append(assumption)
    if report["coverage"]["stopped_by"] == "settled":  # Every batch had the same shape.
        by_kind.pop("data_order", None)
    for kind, message in messages.items():
        if kind in by_kind:
            places = [place(entry) for entry in by_kind[kind] if entry["file"]]
            hidden = len(places) - _PLACES_SHOWN
            listed = ", ".join(places[:_PLACES_SHOWN]) + (
                f" and {hidden} more" if hidden > 0 else ""
            )
            yield message.format(at=f" at {listed}" if places else "")

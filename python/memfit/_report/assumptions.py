"""The words for each kind of assumption in src/recording/assumptions.hpp."""

from collections import defaultdict
from collections.abc import Iterator

from memfit._report.schema import Report
from memfit._report.text import places, printable

_PLACES_SHOWN = 3
_STAND_IN = "Assumed: the real machine has {}. A stand-in made its allocations{{at}}."
WARNINGS = {
    "device_read": "An operator or a library read back values that memfit does not have{at}, and "
    "got zeros. If sizes depend on them, these figures may be far too low.",
    "extension_result": "The job read back integers{at} after another library's kernel had made "
    "some: {details}. They were stand-ins. If sizes depend on them, these figures may be far too "
    "low.",
    "sizes_by_memory": "The job sizes itself from the card's memory{at}. These figures hold for "
    "this card when it is empty, and say nothing of another.",
    "cudnn_benchmark": "torch.backends.cudnn.benchmark is on{at}. A real card then tries "
    "convolution engines whose workspaces can take all free memory, at each new shape. The job "
    "still fits, but its peak can be twice this, and others on the card may be starved.",
    "one_stream": "The job uses several streams{at}, and the tracer takes them for one. Each "
    "really has a cache of its own, so the reserve may be higher.",
    "largest_buffer": "A tensor{at} is too large for one of Metal's buffers, which hold three "
    "quarters of the working set at most.",
    "metal_graphs": "The model{at} keeps getting inputs of new shapes. Metal compiles and keeps a "
    "graph for each, which is not counted here, and has been seen to add gigabytes over a few "
    "hundred shapes. Pad the inputs to a few sizes.",
    "process_ended": "The job ended one of its processes that used the GPU. On a real card that "
    "process may get further, and need more.",
    "ranks_not_started": "The job sends to or receives from more ranks{at} than memfit starts. If "
    "those are stages of a pipeline, they may need more than the ranks that ran.",
    "warm_cache": "This is the job's second start, which loads its compiled graphs from the cache. "
    "Its first start fits.",
    "cold_cache_only": "The job compiles, and its second start could not be predicted. With a "
    "warm cache it may need more.",
    "other_kernels": "The job ran on a card of another generation. Cards before Ampere lack "
    "bfloat16 and flash attention, so its requests may differ widely. `memfit predict` can tell.",
    "not_followed_generation": "memfit cannot follow `generate` in this release of Transformers. "
    "Its tokens may all run, and its cache may pass for a leak.",
    "not_followed_triton": "memfit cannot see this release of Triton launch its kernels. If the "
    "job decides anything by what they write, the real run may differ.",
    "unpacked_by_transformers": "These figures are for weights that stay packed, as in vLLM. "
    "Transformers unpacks this format to 16 bits on this card, and then needs that much more.",
    "stand_in_lacks": "The job imported a part of flash-attn, xformers or apex{at} that memfit's "
    "stand-in lacks. The real run may take another path from there.",
    "untested_torch": "memfit was not tested with this release of PyTorch. Its kernels or its "
    "allocator may need other amounts than these.",
    "untested_server": "memfit was not tested with this release of the inference engine, which "
    "may size its cache in a way that memfit misreads.",
    "without_deep_gemm": "These figures are for VLLM_USE_DEEP_GEMM=0. With a CUDA compiler, the "
    "real server may pick DeepGEMM for 8-bit floats, which has other buffers.",
    "history_incomplete": "The snapshot's history does not lead to its final state, so events are "
    "missing and the peak may be wrong.",
    "unknown_events": "The snapshot has events of a kind that this memfit does not know. Upgrade "
    "memfit.",
}
NOTES = {
    "invented_value": "Assumed: the job read stand-in values from the GPU{at}. If it decides "
    "anything by them, the real run may differ.",
    "bulk_read": "Assumed: large tensors that the job copied from the GPU{at} were zeros.",
    "data_order": "Assumed: the order of the data does not matter. Initialising the weights was "
    "skipped, so the random numbers{at} differ from the real run's.",
    "cards_added": "Assumed: the machine has the card that the job picks with "
    "CUDA_VISIBLE_DEVICES. --gpus says how many it has.",
    "loop_left": "Assumed: a loop{at} ends at some time. It showed nothing new and no end that "
    "memfit could foresee, so it was left, and the real run has another number of steps.",
    "no_hidden_stage": "Assumed: no stage is hidden in the iterations that were skipped{at}. "
    "memfit follows the job's own code and data, and can miss what a library or another thread "
    "does later by its own state. --steps all runs every step.",
    "reads_free_memory": "The job read how much memory the card has{at}. If it sizes anything by "
    "that, its need depends on the card.",
    # Only recordings in format 1 hold these four.
    "not_quantised": "The model is quantised, and these figures are for unquantised weights.",
    "cuda_graph": "The driver's own memory for CUDA graphs{at} is not counted.",
    "early_evaluation": "Trainer's first evaluation was brought forward, to be seen. The real run "
    "reaches it at a later step.",
    "early_save": "Trainer's first save was brought forward, to be seen.",
    "packed_weights": "Assumed: quantised layers keep their weights packed, and unpack one layer "
    "at a time. Their own library was not run.",
    "stand_in_flash_attn": _STAND_IN.format("flash-attn 2.8"),
    "stand_in_flash_attn_3": _STAND_IN.format("flash-attn 3"),
    "stand_in_xformers": _STAND_IN.format("xformers"),
    "stand_in_apex": _STAND_IN.format("apex"),
    "stand_in_deepspeed": _STAND_IN.format("DeepSpeed's compiled optimizer"),
    "stand_in_flashinfer": "Assumed: the real server can compile or download FlashInfer's kernels.",
    "without_package": "The job looked for flash-attn, xformers or apex{at}, and did not find it "
    "here. If the real machine has it, name it in MEMFIT_STAND_INS, as in "
    "MEMFIT_STAND_INS=flash-attn.",
    "no_hub_kernels": "Assumed: the model{at} runs without the kernels that Transformers asked the "
    "Hub for and did not get. With them it may need less.",
    "not_followed_hub": "memfit cannot adapt this release of huggingface_hub, so any weights were "
    "downloaded in full.",
    "not_followed_library": "A library{at} lacks a private function that memfit adapts. The "
    "prediction may be slower, or fail where the real job would not.",
    "managed_memory": "Managed memory{at} is not counted: the driver pages it out when it must.",
    "workspace_dropped": "An operator had no room for its workspace, and ran without it.",
    "no_compiler": "With no C compiler or Python.h here, eager operators did not use Triton.",
    "peers_mirrored": "Assumed: the other ranks send what this one sends{at}.",
    "gloo_silent": "Assumed: collectives through gloo return this rank's own values.",
    "device_check": "Assumed: the code{at} asked which device a tensor is on, and took its path "
    "for other devices than the target.",
    "host_tensors_only": "Of the RAM that the job takes beside the target's, only Python with "
    "PyTorch and its CPU tensors count. NumPy arrays, other objects and loaders' workers do not.",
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
# The notes that hardly ever change a verdict, in the few words of the short report.
_ROUTINE = {
    "no_hidden_stage": "no later stage hidden in a library or thread",
    "invented_value": "stand-in values",
    "bulk_read": "zeros in large copies",
    "data_order": "any order of the data",
    "early_evaluation": "an early evaluation",
    "early_save": "an early save",
    "no_hub_kernels": "no Hub kernels",
    "stand_in_flashinfer": "FlashInfer's kernels",
    "not_followed_hub": "full downloads",
    "not_followed_library": "a library left unadapted",
    "workspace_dropped": "a workspace dropped",
    "no_compiler": "no eager Triton",
    "peers_mirrored": "ranks that send alike",
    "gloo_silent": "silent gloo",
    "not_compiled": "compiled code run eagerly",
    "not_sent": "the tracer in place of the virtual GPU",
    "inferred_roles": "categories inferred from stacks",
}


def warnings(report: Report) -> Iterator[str]:
    yield from _assumptions(report, WARNINGS)
    unlisted = {entry["kind"] for entry in report["assumptions"]} - WARNINGS.keys() - NOTES.keys()
    for kind in sorted(unlisted):
        yield f"A later memfit recorded the assumption {printable(kind)}. Upgrade to read it."


def notes(report: Report) -> Iterator[str]:
    return _assumptions(report, NOTES)


def bearing_on_verdict(report: Report) -> Iterator[str]:
    return _assumptions(report, {k: text for k, text in NOTES.items() if k not in _ROUTINE})


def routine(report: Report) -> list[str]:
    return list(_assumptions(report, _ROUTINE))


def _assumptions(report: Report, messages: dict[str, str]) -> Iterator[str]:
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
            details = sorted({printable(e["detail"]) for e in by_kind[kind] if "detail" in e})
            at = f" at {places(known, _PLACES_SHOWN)}" if known else ""
            yield message.format(at=at, details=", ".join(details))

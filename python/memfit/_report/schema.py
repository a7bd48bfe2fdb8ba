"""The report's types. Their keys are public: add to them, and never rename or remove one.

docs/reference/json.md says what each means, and `make generate` turns them into a JSON schema.
"""

from typing import Literal, TypedDict, TypeVar

_Value = TypeVar("_Value")

Verdict = Literal["fits", "oom", "grows", "unknown"]
Basis = Literal["predicted", "modelled", "measured", "lower-bound"]
Phase = Literal["setup", "forward", "backward", "optimizer", "between"]
Moment = Literal["now", "peak", "peak_reserved", "oom"]


def known(value: _Value | None) -> _Value:
    """For a part that the rest of the report implies, as the verdict `oom` implies `oom`."""
    assert value is not None
    return value


class Place(TypedDict):
    file: str | None
    line: int | None
    function: str | None


class HostHolder(Place):
    category: str
    bytes: int
    blocks: int


class LibraryLine(Place):
    bytes: int


class Holder(HostHolder):
    in_libraries: list[LibraryLine]


class Keeper(Place):
    name: str
    scope: str | None
    hold: Literal["reference", "graph", "exception", "garbage"]
    category: str
    bytes: int
    blocks: int


class ModuleShare(TypedDict):
    name: str
    category: str
    bytes: int


class Peak(Place):
    in_library: Place | None
    step: int
    phase: Phase
    input_shapes: list[list[int]]


class _SnapshotEnds(TypedDict, total=False):
    start_allocated_bytes: int
    start_reserved_bytes: int
    end_allocated_bytes: int
    end_reserved_bytes: int
    end_holders: list[Holder]


class DeviceFacts(_SnapshotEnds):
    name: str | None
    index: int
    kind: Literal["cuda", "rocm", "xpu", "mps", "cpu"]
    rank: int
    basis: Basis
    capacity_bytes: int | None
    peak_reserved_lagging_bytes: int | None
    communication_bytes: int | None
    overhead_bytes: int | None
    overhead_range_bytes: list[int] | None
    between_steps_bytes: int | None
    peak_allocated_warm_bytes: int | None
    peak_reserved_warm_bytes: int | None
    peak_total_bytes: int | None
    spare_cache_bytes: int | None
    headroom_bytes: int | None
    streams: int | None
    holders: list[Holder]
    keepers: list[Keeper]
    modules: list[ModuleShare]


class Device(DeviceFacts):
    peak: Peak | None
    peak_allocated_bytes: int | None
    peak_reserved_bytes: int | None
    outside_allocator_bytes: int | None
    other_ranks_bytes: int | None
    projected_bytes: int | None
    host_share_bytes: int | None
    overhead_growth_bytes: int | None
    modelled_bytes: int | None
    at_peak: dict[str, int | None]
    category_peaks: dict[str, int | None]


class DeviceWithPeak(DeviceFacts):
    """A `Device` whose `peak` is known has all of these."""

    peak: Peak
    peak_allocated_bytes: int
    peak_reserved_bytes: int
    outside_allocator_bytes: int
    other_ranks_bytes: int
    projected_bytes: int
    host_share_bytes: int
    overhead_growth_bytes: int
    modelled_bytes: int
    at_peak: dict[str, int]
    category_peaks: dict[str, int]


class HostGrowth(TypedDict):
    category: str
    from_bytes: int
    to_bytes: int


class Host(Place):
    rank: int
    basis: Basis
    peak_bytes: int
    node_bytes: int | None
    ranks_in_node: int
    capacity_bytes: int | None
    tight: bool
    step: int | None
    at_peak: dict[str, int]
    holders: list[HostHolder]
    growth: list[HostGrowth]


class Reasoned(Place):
    reason: str


class SampledData(Place):
    batches_seen: int
    batches: int


class CaughtError(Place):
    detail: str


class Coverage(TypedDict):
    complete: bool
    reasons: list[str]
    stopped_by: Literal["end", "settled", "limit", "oom", "error", "overflow"]
    stopped_at: Place | None
    step_kind: Literal["forward", "backward", "optimizer"]
    backward_seen: bool
    evaluation_seen: bool
    steps_run: int | None
    steps_skipped: int
    iterations_skipped: int
    steps_planned: int | None
    steps_planned_is_lower_bound: bool
    reserve_is_lower_bound: bool
    projected_growth_bytes: int
    unreached: list[Reasoned]
    doubts: list[Reasoned]
    sampled_data: list[SampledData]
    caught_errors: list[CaughtError]
    budget_seconds: float | None
    skipping_suspected: bool
    skipping_failed: bool


class Problem(Place):
    kind: str
    detail: str
    rank: int | None


class Failure(Place):
    device: int
    step: int | None
    phase: Phase | None
    requested_bytes: int | None


class SurvivedOom(Failure):
    count: int


class _OfALog(TypedDict, total=False):
    free_bytes: int | None
    allowed_bytes: int | None
    needed_at_least_bytes: int | None
    limited_by: (
        Literal[
            "card",
            "fragmentation",
            "other_processes",
            "own_limit",
            "driver",
            "private_pool",
            "block_size",
        ]
        | None
    )
    reported_by: str
    certain: bool
    warning: bool
    private_pool_bytes: int | None
    stray_context_bytes: list[int]
    outside_allocator_bytes: int | None
    process_bytes: int | None
    longest_sequence: int | None


class Oom(Failure, _OfALog):
    rank: int
    allocated_bytes: int | None
    reserved_bytes: int | None
    needed_bytes: int | None
    needed_is_lower_bound: bool
    later_live_bytes: int | None
    cause: Literal["capacity", "fragmentation", "outside_allocator", "private_pool", "host"] | None
    in_library: Place | None
    keepers: list[Keeper]
    own_limit: bool
    caught: bool
    smallest_card: str | None
    survived: list[SurvivedOom]
    unlimited_coverage: Coverage | None


class Growth(Place):
    basis: Basis
    rank: int
    bytes_per_step: int | None
    oom_at_step: int | None
    keeper: Keeper | None


class Serving(TypedDict):
    engine: str
    version: str
    basis: Basis
    stage: Literal["configured", "starting", "started", "loaded"]
    refusal: str | None
    kv_cache_tokens: int | None
    kv_cache_tokens_range: list[int] | None
    kv_cache_tokens_cold: int | None
    kv_cache_tokens_warm: int | None
    kv_cache_bytes: int | None
    max_concurrency: float | None
    max_model_len: int | None
    max_num_seqs: int | None
    max_num_batched_tokens: int | None
    weights_bytes: int | None
    activations_bytes: int | None
    graphs_bytes: int | None
    driver_bytes: int | None


class _Detail(TypedDict, total=False):
    detail: str


class Assumption(Place, _Detail):
    kind: str
    count: int


class CardFit(TypedDict):
    id: str
    basis: Basis
    capacity_bytes: int
    headroom_bytes: int
    tight: bool
    complete: bool


class OtherKernels(TypedDict):
    card: str
    complete: bool
    peak_allocated_bytes: int | None
    peak_reserved_bytes: int | None
    peak_total_bytes: int | None
    needed_bytes: int | None


class Processes(TypedDict):
    count: int
    at_once: int
    command: str


class Job(TypedDict):
    python: str | None
    cuda_version: str | None
    architectures: str | None
    allocator_settings: str | None
    process_group: str | None
    sampled: list[str]
    other_workers: int
    attention: list[str]
    several_streams: bool
    capability: int | None
    several_cards: bool
    sizes_by_memory: bool
    devices_hidden_by: str | None
    processes: Processes | None


class Change(Place):
    kind: str
    settings: str | None
    card: str | None
    when: Literal["before_first_step", "before_backward", "after_step"] | None
    detail: str | None
    batch: int | None
    present_batch: int | None


class Advice(Change):
    parts: list[Change]
    basis: Basis
    bound: bool
    verdict: Verdict | None
    fixes: bool
    stops_growth: bool
    steps: int
    saving_bytes: int
    allocated_saving_bytes: int
    peak_allocated_bytes: int
    peak_reserved_bytes: int | None
    peak_total_bytes: int | None


class _Note(TypedDict, total=False):
    note: str


class LedgerRow(_Note):
    kind: str
    bytes: int | None
    basis: Basis


class Account(TypedDict):
    device: str
    rank: int
    moment: Moment


class Ledger(Account):
    capacity_bytes: int | None
    rows: list[LedgerRow]


class PinnedSegment(TypedDict):
    segment_bytes: int
    live_bytes: int
    stranded_bytes: int
    holders: list[Holder]


class Fragmentation(Account):
    segments: int
    stranded_bytes: int
    largest_free_bytes: int
    pinned: list[PinnedSegment]


class _OfSeveralMessages(TypedDict, total=False):
    ooms: list[Oom]
    messages: int


class Findings(_OfSeveralMessages):
    """What the analysis gives (src/analysis/report.hpp)."""

    schema: int
    verdict: Verdict
    engine: Literal["virtual-gpu", "tracer", "measured", "snapshot"]
    card: str | None
    shares_host_memory: bool | None
    tight: bool
    torch_version: str | None
    steps: int | None
    coverage: Coverage
    problem: Problem | None
    rank: int
    world_size: int
    ranks_seen: int
    devices: list[Device]
    groups: list[list[int]]
    host: Host | None
    oom: Oom | None
    growth: Growth | None
    serving: Serving | None
    assumptions: list[Assumption]
    cards: list[CardFit]
    cards_not_tried: list[str]
    other_kernels: OtherKernels | None
    job: Job
    advice: list[Advice]
    ledgers: list[Ledger]
    fragmentation: list[Fragmentation]


class Write(TypedDict):
    path: str
    kind: Literal["created", "modified", "deleted"]
    size_bytes: int | None


class Refusal(TypedDict):
    kind: str
    address: str
    count: int


class WeightlessFile(TypedDict):
    repo: str
    file: str
    size_bytes: int
    real_bytes: int


class Probe(TypedDict):
    value: int
    verdict: str
    tight: bool


class Largest(TypedDict):
    name: str
    value: int | None
    value_not_tight: int | None
    complete: bool
    range: list[int]
    runs: list[Probe]


class Cell(TypedDict):
    card: str | None
    values: dict[str, int | str | None]
    verdict: Verdict
    tight: bool
    complete: bool
    peak_total_bytes: int | None
    needed_bytes: int | None
    peak_reserved_bytes: int | None
    kv_cache_tokens: int | None
    remarks: list[str]
    reported: bool


class CardCount(TypedDict):
    id: str
    basis: Basis
    count: int | None
    headroom_bytes: int | None
    tight: bool


class BuiltModel(TypedDict):
    architecture: str | None
    parameters: int | None
    trainable_parameters: int | None
    precision: str | None
    seq: int | None
    input_shapes: dict[str, list[int]] | None
    kv_cache_bytes: int | None
    layers: int | None
    width: int | None
    vocabulary: int | None
    components: dict[str, int] | None
    unused_keys: dict[str, str] | None
    weights_bytes: int | None
    quantization: str | None
    quantized_parameters: int | None


class Alternative(TypedDict):
    options: list[str]
    peak_total_bytes: int
    host_bytes: int | None
    tight: bool


class Model(BuiltModel):
    source: str
    mode: str
    batch: int | None
    optimizer: str | None
    checkpointing: bool
    lora_rank: int | None
    world_size: int | None
    parallel: str | None
    accumulate: int
    loss: str | None
    offload: str | None
    alternatives: list[Alternative]
    cards_needed: list[CardCount] | None


class Source(TypedDict):
    name: str
    kind: Literal["recording", "snapshot", "log"]


class Side(TypedDict):
    name: str
    verdict: str
    basis: Basis
    peak_allocated_bytes: int
    peak_reserved_bytes: int | None
    peak_total_bytes: int | None
    capacity_bytes: int | None
    at_peak: dict[str, int | None]


class LineChange(Place):
    before_bytes: int
    after_bytes: int


class Comparison(TypedDict):
    before: Side
    after: Side
    lines: list[LineChange]


class _OfOneVerb(TypedDict, total=False):
    model: Model
    source: Source
    comparison: Comparison | None


class Additions(_OfOneVerb, total=False):
    """What only a launcher or a verb knows."""

    writes: list[Write]
    guard_weaknesses: list[str]
    network_refusals: list[Refusal]
    weightless_files: list[WeightlessFile]
    largest: Largest | None
    sweep: list[Cell]


class Report(Findings, _OfOneVerb):
    writes: list[Write]
    guard_weaknesses: list[str]
    network_refusals: list[Refusal]
    weightless_files: list[WeightlessFile]
    largest: Largest | None
    sweep: list[Cell]

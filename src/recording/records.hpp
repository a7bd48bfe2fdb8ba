// What a recording holds. The order of enumerators, of fields and of the alternatives in `Record`
// is the file format: only ever append (docs/reference/recording.md).
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <variant>

namespace memfit {

using Bytes = std::uint64_t;
using Address = std::uint64_t;
using StackId = std::uint32_t;   // 0 is the empty stack.
using ModuleId = std::uint32_t;  // 0 is none.
using Position = std::uint64_t;  // How many records come before this point.

inline constexpr Bytes kMiB = Bytes{1} << 20;
inline constexpr std::uint32_t kMaxDevices = 64;
/// The CPU's index in a measured job, where it may stand beside cuda:0.
inline constexpr std::uint32_t kCpuDevice = kMaxDevices - 1;

/// `inference` is a forward call with gradients off.
enum class Phase : std::uint8_t { none, forward, inference, backward, optimizer, count };

enum class Category : std::uint8_t {
  parameters,
  gradients,
  optimizer,
  activations,
  inputs,
  temporaries,
  workspace,
  other,
  count
};

enum class DeviceKind : std::uint8_t { cuda, rocm, xpu, mps, cpu, count };

/// Whose code a frame is in, from the most to the least useful to point at.
enum class Origin : std::uint8_t { user, library, framework, count };

/// What ends a step, from the weakest to the strongest sign of an iteration.
enum class StepKind : std::uint8_t { forward, backward, optimizer, count };

enum class StopReason : std::uint8_t {
  end,
  settled,
  step_limit,
  no_progress,  // The job kept running without completing a step.
  repeated_oom,
  unsupported,
  write_failed,
  time_budget,
  overflow,  // Follows a `record::Overflow`.
  count
};

/// Why a line that could use the device has not run.
enum class Unreached : std::uint8_t {
  ahead,      // The job has not got there yet. It matters only if the job is cut short.
  undecided,  // Its condition could not be evaluated ahead, and may hold in the real run.
  abandoned,  // An exception left the code around it.
  count
};

/// Why the skipped iterations of a loop may need more than those that ran.
enum class Doubt : std::uint8_t {
  unforeseen_sizes,  // Sizes vary, for no reason that memfit can follow.
  unread_data,       // Batches vary in size, and some were never looked at.
  fragmentation,     // Sizes vary, and the fit is close enough for the cache to decide it.
  missed_peak,       // The loop ended before the iteration that was to pass a skipped one's peak.
  count
};

/// The least room in which skipped sizes raise no doubt. With more of a device allocated than four
/// fifths, the way that the cache is cut up can decide the fit.
constexpr Bytes room_beyond_doubt(Bytes allocated) { return allocated + allocated / 4; }
constexpr bool is_close(Bytes allocated, Bytes room) { return room < room_beyond_doubt(allocated); }

/// What makes CUDA's driver, its libraries or NCCL take memory (src/models/driver.hpp).
enum class Resource : std::uint8_t {
  kernels,  // 1 once any has been launched.
  cublas_handles,
  cudnn_handles,
  cufft,
  cusolver_handles,
  streams,
  graphs,
  graph_kernels,
  eager_loading,    // 1 under CUDA_MODULE_LOADING=EAGER.
  nccl_kernels,     // 1 once any communicator has been used.
  nccl_lone_ranks,  // Communicators of one rank.
  nccl_rings,       // Communicators of several, that have run a collective.
  nccl_nvls_ranks,  // The ranks of those in this machine, where there are more than two.
  nccl_local_peers,
  nccl_remote_peers,
  nccl_networks,  // Communicators that send to a peer on another machine.
  count
};

/// What host RAM is for.
enum class HostPart : std::uint8_t {
  tensors,
  pinned,
  projected,  // The tensors that skipped iterations would have kept.
  driver,
  process,  // All else in the process: Python, libraries, small tensors, NumPy's arrays.
  workers,
  queues,  // Shared memory, through which a loader's workers hand over batches.
  count
};

/// How a variable keeps a block alive.
enum class Hold : std::uint8_t {
  reference,
  graph,      // A tensor's autograd graph has saved it for a backward pass.
  exception,  // It belongs to a frame in the traceback of a stored exception.
  garbage,    // Only a reference cycle does, which the garbage collector will free.
  count
};

#define MEMFIT_FIELDS(...)                        \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }

namespace record {

struct Property {
  std::string key;
  std::string value;
  MEMFIT_FIELDS(key, value)
};

/// A later record for the same index replaces this one.
struct Device {
  std::uint32_t index = 0;
  std::string name;
  std::optional<Bytes> total;
  std::optional<Bytes> overhead;  // What the process most likely takes beside its segments.
  std::optional<Bytes> overhead_high;
  bool limited = true;  // False where the job was let past `total`.
  DeviceKind kind = DeviceKind::cuda;
  std::string uuid;
  std::optional<Bytes> overhead_low;  // Empty if it is `overhead`.
  std::optional<Bytes> pool;          // The RAM that an integrated card shares with its host.
  MEMFIT_FIELDS(index, name, total, overhead, overhead_high, limited, kind, uuid, overhead_low,
                pool)
};

/// Functions are numbered from 0 in the order of their records.
struct Function {
  std::string file;
  std::string name;
  Origin origin = Origin::user;
  MEMFIT_FIELDS(file, name, origin)
};

/// One frame on top of an earlier stack. Stacks are numbered from 1 in the order of their records.
struct Stack {
  StackId caller = 0;
  std::uint32_t function = 0;
  std::uint32_t line = 0;
  MEMFIT_FIELDS(caller, function, line)
};

struct Allocation {
  std::uint32_t device = 0;
  Address address = 0;
  Bytes size = 0;  // The block, as `memory_allocated` counts it.
  Bytes requested = 0;
  std::uint64_t stream = 0;
  StackId stack = 0;
  Phase phase = Phase::none;
  ModuleId module = 0;  // The one that was running.
  MEMFIT_FIELDS(device, address, size, requested, stream, stack, phase, module)
};

struct Free {
  Address address = 0;
  MEMFIT_FIELDS(address)
};

/// PyTorch's `memory_reserved` has changed.
struct Reserved {
  std::uint32_t device = 0;
  Bytes size = 0;
  MEMFIT_FIELDS(device, size)
};

/// The driver handed out or took back memory, for PyTorch's allocator or anyone else.
struct Segment {
  std::uint32_t device = 0;
  Address address = 0;  // 0 for physical memory that is mapped separately.
  Bytes size = 0;
  bool released = false;
  MEMFIT_FIELDS(device, address, size, released)
};

/// What a live block is for. It holds for the block's whole life.
struct Label {
  Address address = 0;
  Category category = Category::other;
  bool modelled = false;  // Its size came from memfit's model of a vendor library.
  ModuleId module = 0;    // Whose parameter it is or serves.
  MEMFIT_FIELDS(address, category, modelled, module)
};

struct PhaseBegin {
  Phase phase = Phase::none;
  std::string input_shapes;  // Of a model's call, as in "8x1024 8"; otherwise empty.
  MEMFIT_FIELDS(phase, input_shapes)
};

struct PhaseEnd {
  Phase phase = Phase::none;
  MEMFIT_FIELDS(phase)
};

/// Steps are of this kind from here on, and those counted so far are void.
struct StepsRestart {
  StepKind kind = StepKind::forward;
  MEMFIT_FIELDS(kind)
};

/// With several optimizers the end of a step is only known later, so it carries its position.
struct StepEnd {
  Position position = 0;
  MEMFIT_FIELDS(position)
};

struct OutOfMemory {
  std::uint32_t device = 0;
  Bytes requested = 0;
  StackId stack = 0;
  Phase phase = Phase::none;
  bool refused_by_driver = true;   // False when the job set itself a lower limit.
  bool outside_allocator = false;  // A library asked the driver, so no cache was freed for it.
  MEMFIT_FIELDS(device, requested, stack, phase, refused_by_driver, outside_allocator)
};

/// The latest failure was an optional workspace, and the operator ran without it.
struct OutOfMemoryRetracted {
  MEMFIT_FIELDS()
};

/// memfit could not follow the job from here on.
struct Gap {
  std::string kind;
  std::string detail;
  MEMFIT_FIELDS(kind, detail)
};

struct Assumption {
  std::string kind;  // A detail may follow, after a space.
  StackId stack = 0;
  MEMFIT_FIELDS(kind, stack)
};

/// An exception that the job did not catch.
struct Failure {
  std::string type;
  std::string message;
  StackId stack = 0;
  MEMFIT_FIELDS(type, message, stack)
};

/// Nothing but `Exit` follows.
struct Stop {
  StopReason reason = StopReason::end;
  StackId stack = 0;
  MEMFIT_FIELDS(reason, stack)
};

struct Exit {
  std::uint32_t status = 0;
  MEMFIT_FIELDS(status)
};

/// Steps whose events were dropped to keep the file small. They end here.
struct SkippedSteps {
  std::uint64_t count = 0;
  MEMFIT_FIELDS(count)
};

/// How one device stood in the latest `SkippedSteps`.
struct SkippedLevels {
  std::uint32_t device = 0;
  Bytes lowest = 0;  // Allocated, at the end of a step.
  Bytes highest = 0;
  Bytes peak_reserved = 0;
  MEMFIT_FIELDS(device, lowest, highest, peak_reserved)
};

/// Iterations of a predicted job's loop that were not run, since they could show nothing new.
struct SkippedIterations {
  std::uint64_t steps = 0;  // They count among the job's own. An evaluation loop has none.
  std::uint64_t iterations = 0;
  bool varied = false;  // They had other sizes, or kept tensors, so the reserve could differ.
  StackId loop = 0;
  MEMFIT_FIELDS(steps, iterations, varied, loop)
};

/// What skipped iterations would have kept on a device, and the process does not hold. It replaces
/// the device's earlier figure.
struct ProjectedGrowth {
  std::uint32_t device = 0;
  Bytes size = 0;
  MEMFIT_FIELDS(device, size)
};

/// Growth will fill the device at this step, which the job's loops do reach.
struct Overflow {
  std::uint32_t device = 0;
  std::uint64_t step = 0;
  Bytes per_step = 0;
  StackId stack = 0;  // Allocates most of what is kept.
  MEMFIT_FIELDS(device, step, per_step, stack)
};

/// How many steps the whole job has at least, as far as its loops tell. The last record holds.
struct PlannedSteps {
  std::uint64_t count = 0;
  bool whole = false;  // Every enclosing loop has a known length.
  MEMFIT_FIELDS(count, whole)
};

/// A line of the user's that could use the device. A later record for the stack replaces this one.
struct UnreachedLine {
  StackId stack = 0;
  Unreached reason = Unreached::ahead;
  MEMFIT_FIELDS(stack, reason)
};

/// An `UnreachedLine` has run after all.
struct ReachedLine {
  StackId stack = 0;
  MEMFIT_FIELDS(stack)
};

struct DoubtfulLoop {
  StackId loop = 0;
  Doubt doubt = Doubt::unforeseen_sizes;
  MEMFIT_FIELDS(loop, doubt)
};

/// A data loader whose batches were not all looked at. A later record for the stack replaces it.
struct SampledData {
  StackId stack = 0;
  std::uint64_t seen = 0;  // Batches, of `total`.
  std::uint64_t total = 0;
  MEMFIT_FIELDS(stack, seen, total)
};

/// An exception that left work undone. If no `Failure` follows, the job caught it.
struct Raised {
  std::string type;
  std::string message;
  StackId stack = 0;
  MEMFIT_FIELDS(type, message, stack)
};

/// The most of a resource that the process has had on a device so far.
struct DriverUse {
  std::uint32_t device = 0;
  Resource resource = Resource::kernels;
  std::uint64_t count = 0;
  MEMFIT_FIELDS(device, resource, count)
};

/// Host RAM whose size is known without touching it. A later record for the address replaces this
/// one, and frees it if its size is 0.
struct HostBlock {
  Address address = 0;
  Bytes size = 0;
  HostPart part = HostPart::tensors;
  StackId stack = 0;
  MEMFIT_FIELDS(address, size, part, stack)
};

/// The host RAM that the system shows, apart from any `HostBlock`. Shared pages count once.
struct HostSample {
  Bytes process = 0;
  Bytes workers = 0;  // Its descendants.
  Bytes queues = 0;
  /// The job's other processes: all of them if it was measured, or else those that started this.
  Bytes others = 0;
  bool stepping = false;  // A measured job has finished its first steps.
  MEMFIT_FIELDS(process, workers, queues, others, stepping)
};

/// A part of a model, with repeats folded. Modules are numbered from 1 in the order of their
/// records.
struct Module {
  std::string model;     // The class of the outermost module.
  std::string path;      // Within that, as in "layers.*.mlp".
  bool is_head = false;  // The model's last linear layer.
  MEMFIT_FIELDS(model, path, is_head)
};

/// A variable, container or attribute of the job's. The `Kept` records after it are its blocks.
struct Keeper {
  std::string name;
  std::string scope;  // The function whose local variable it starts at. Empty for a global.
  Hold hold = Hold::reference;
  StackId stack = 0;  // The line that adds to it, if there is one.
  MEMFIT_FIELDS(name, scope, hold, stack)
};

/// A live block that the latest `Keeper` holds. It replaces an earlier record for that block.
struct Kept {
  Address address = 0;
  MEMFIT_FIELDS(address)
};

}  // namespace record

#undef MEMFIT_FIELDS

using Record =
    std::variant<record::Property, record::Device, record::Function, record::Stack,
                 record::Allocation, record::Free, record::Reserved, record::Segment, record::Label,
                 record::PhaseBegin, record::PhaseEnd, record::StepsRestart, record::StepEnd,
                 record::OutOfMemory, record::OutOfMemoryRetracted, record::Gap, record::Assumption,
                 record::Failure, record::Stop, record::Exit, record::SkippedSteps,
                 record::SkippedLevels, record::SkippedIterations, record::ProjectedGrowth,
                 record::Overflow, record::PlannedSteps, record::UnreachedLine, record::ReachedLine,
                 record::DoubtfulLoop, record::SampledData, record::Raised, record::DriverUse,
                 record::HostBlock, record::HostSample, record::Module, record::Keeper,
                 record::Kept>;

}  // namespace memfit

// One device's requests, held in memory so that they can be replayed many times.
#pragma once

#include <limits>
#include <vector>

#include "analysis/timeline/timeline.hpp"

namespace memfit::advice {

using TensorId = std::uint32_t;
/// A point in a trace: the number of allocations and frees before it.
using Moment = std::uint32_t;
inline constexpr Moment kNever = std::numeric_limits<Moment>::max();

struct Tensor {
  Bytes requested = 0;
  StackId stack = 0;
  Moment birth = 0;
  Moment death = kNever;
  std::uint16_t stream = 0;
  Category category = Category::other;
  /// It is a module's buffer, or a model was called with it in a later step than its own.
  bool still_used = false;
  std::optional<std::uint32_t> keeper;  // By the last census that reached it.
  Moment kept_since = 0;                // The first census at which that keeper had it.
};

/// An outermost forward call, backward pass or optimizer step.
struct Span {
  Phase phase = Phase::none;
  Moment begin = 0;
  Moment end = kNever;
  std::uint64_t batch = 0;  // The first dimension of the latest call's first input.
};

struct Trace {
  /// The trace ends at `Timeline::leading_failure`, or after 2^32 records. Throws RecordingError.
  static Trace read(const Timeline& timeline, std::uint32_t device);

  /// Adds a step like the last, if the trace ends with a step that can follow itself.
  void repeat_last_step();

  std::vector<Tensor> tensors;
  std::vector<TensorId> events;  // The tensor that is allocated or freed at each moment.
  std::vector<Span> spans;
  std::vector<Moment> step_ends;
  std::vector<std::uint64_t> step_numbers;  // The job's own, for each of `step_ends`.
  std::vector<Moment> cache_emptied;        // The job's own calls of `empty_cache()`.
  bool cut_short = false;                   // The last event is a request that failed.
  bool whole = true;         // It begins with an empty device, and leaves nothing out.
  bool may_swap = true;      // A real Mac goes past its capacity, and the tracer's does not.
  bool recomputes = false;   // A backward pass calls a module.
  Bytes peak_allocated = 0;  // These two are as recorded, not replayed.
  Bytes peak_reserved = 0;
  /// What the process held and what was free when a request failed, if that is on record.
  std::optional<Bytes> room_at_failure;
  Bytes outside = 0;  // The most that code other than PyTorch's allocator held.
  /// The peak reserve by the last time that such code, or the driver, took more. PyTorch frees no
  /// cache for their requests.
  Bytes reserved_before_outside = 0;
  bool skipped_other_sizes = false;
};

}  // namespace memfit::advice

#pragma once

#include "analysis/advice/trace.hpp"
#include "models/allocator/allocator.hpp"

namespace memfit::advice {

/// A request that a change to the job would add. New tensors are numbered after the trace's.
struct Insertion {
  Moment moment = 0;
  TensorId tensor = 0;
  Bytes size = 0;  // 0 frees the tensor, if it is live.
  std::uint16_t stream = 0;
};

/// How a change to the job alters its trace.
struct Edit {
  std::vector<TensorId> dropped;    // Tensors whose recorded allocation is left out.
  std::vector<Insertion> inserted;  // Insertions at the same moment keep this order.
};

using Edits = std::vector<const Edit*>;

struct Outcome {
  bool out_of_memory = false;
  allocator::Totals totals;
  std::vector<StepSample> steps;
  /// The least room for which a replay can vouch. Skipped sizes may fragment the cache where those
  /// that ran did not, as when a small block pins the segment of an earlier, large temporary.
  Bytes least_room = 0;
};

/// Stops at the first request that fails. Throws SettingsError.
Outcome replay(const Trace& trace, const Edits& edits, const allocator::Options& options);

}  // namespace memfit::advice

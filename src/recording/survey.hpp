#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "recording/records.hpp"

namespace memfit {

/// What `condense` must know before it copies a recording.
struct Survey {
  static constexpr Position kNone = ~Position{0};

  /// Throws RecordingError.
  static Survey read(const std::string& path);

  /// For each record, the one that pairs with it or replaces it, or `kNone`.
  std::vector<Position> partners;
  /// Whose steps are worth keeping: peaks and failed requests.
  std::vector<Position> highlights;
  /// Single records that a figure of the report rests on.
  std::vector<Position> landmarks;
  /// For each `StepEnd`, the step's end and how each device stood.
  std::vector<Position> step_ends;
  std::vector<std::vector<record::SkippedLevels>> step_levels;
  std::uint64_t steps = 0;  // With those that were skipped before.
};

}  // namespace memfit

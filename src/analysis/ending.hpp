#pragma once

#include <optional>

#include "analysis/report.hpp"
#include "analysis/verdict.hpp"

namespace memfit {

/// Which process a run is about, and how it ended.
struct Ending {
  Timeline timeline;
  StoppedBy stopped_by = StoppedBy::error;
  std::optional<Problem> problem;
  /// Whether what was recorded holds as far as it goes, problem or not.
  bool followed = true;
};

Ending find_ending(const Run& run);

}  // namespace memfit

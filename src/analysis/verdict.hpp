#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/report.hpp"
#include "catalogue/catalogue.hpp"

namespace memfit {

/// Growth that would take longer than this to exhaust the card does not change the verdict.
inline constexpr std::uint64_t kGrowthHorizon = 100'000;

/// One run of a job, as its launcher saw it.
struct Run {
  std::vector<std::string> recordings;  // One for each process, oldest first.
  std::optional<int> exit_code;
  std::optional<int> signal;
  /// What ended the run from outside: "timeout", "interrupted", "disk_full", "launch" or "hang".
  std::optional<Problem> cut_short;
  std::vector<std::uint32_t> bystanders;  // Ranks that failed only because another had.
  bool saved = false;                     // There are files, and no launcher to ask.
};

/// `second` is the same job on the same card again: with no limit if `run` ran out of memory, and
/// otherwise with lagging events. Throws RecordingError.
Report judge(const Run& run, const std::optional<Run>& second, const Catalogue& catalogue);

}  // namespace memfit

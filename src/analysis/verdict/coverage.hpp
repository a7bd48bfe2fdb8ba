// How much of a job a run has seen. docs/reference/report.md describes it as users see it.
#pragma once

#include <array>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/timeline/stack_table.hpp"

namespace memfit {

struct Job;

enum class StoppedBy : std::uint8_t { end, settled, limit, oom, error, overflow };

/// Why the job may need more than was seen.
enum class Shortfall : std::uint8_t {
  step_limit,
  time_budget,
  timeout,
  interrupted,
  error,
  oom,
  overflow,
  stopped_early,  // A recording in format 1, from when memfit stopped a job once its steps
                  // repeated.
  snapshot,       // It holds a part of a job's history, and does not say which.
  caught_error,   // The job caught an error, and never called its model again.
  unreached,
  doubt,
  projected_growth,  // It fits, but not with room for copies of it.
};

inline constexpr std::array kShortfallNames = {
    "step_limit", "time_budget", "timeout",         "interrupted", "error",
    "oom",        "overflow",    "stopped_early",   "snapshot",    "caught_error",
    "unreached",  "doubt",       "projected_growth"};

struct UnreachedReport {
  std::optional<Location> location;
  Unreached reason = Unreached::ahead;
};

struct DoubtReport {
  std::optional<Location> location;
  Doubt doubt = Doubt::unforeseen_sizes;
};

struct SampleReport {
  std::optional<Location> location;
  std::uint64_t seen = 0;
  std::uint64_t total = 0;
};

/// An exception that left work undone, and that the job caught.
struct CaughtError {
  std::optional<Location> location;
  std::string detail;
};

/// The counts are those of the rank that the report leads with, and the lists those of all ranks.
struct Coverage {
  std::set<Shortfall> shortfalls;
  StoppedBy stopped_by = StoppedBy::error;
  std::optional<Location> stopped_at;
  StepKind step_kind = StepKind::forward;
  bool backward_seen = false;
  bool evaluation_seen = false;
  std::uint64_t steps_run = 0;
  std::uint64_t steps_skipped = 0;
  std::uint64_t iterations_skipped = 0;
  std::optional<record::PlannedSteps> planned;
  bool reserve_is_lower_bound = false;  // Skipped iterations had other sizes than those that ran.
  Bytes projected_growth = 0;           // The most on any device.
  std::vector<UnreachedReport> unreached;
  std::vector<DoubtReport> doubts;
  std::vector<SampleReport> sampled_data;
  std::vector<CaughtError> caught_errors;
  std::optional<double> budget_seconds;
  bool skipping_suspected = false;  // The job failed in a way that skipping can cause.
  bool skipping_failed = false;  // It was rerun with every iteration, for that or for a close fit.

  [[nodiscard]] bool complete() const { return shortfalls.empty(); }
};

Coverage coverage_of(const Job& job);

}  // namespace memfit

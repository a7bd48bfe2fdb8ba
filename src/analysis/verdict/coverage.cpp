#include "analysis/verdict/coverage.hpp"

#include <algorithm>
#include <map>

#include "analysis/verdict/device_reports.hpp"

namespace memfit {
namespace {

using Place = std::optional<Location>;

Shortfall limit_of(const RankOutcome& rank) {
  if (rank.timeline.stopped_for(StopReason::time_budget)) {
    return Shortfall::time_budget;
  }
  if (rank.problem && rank.problem->kind == "timeout") {
    return Shortfall::timeout;
  }
  return rank.problem && rank.problem->kind == "interrupted" ? Shortfall::interrupted
                                                             : Shortfall::step_limit;
}

std::optional<Shortfall> cut_short_by(const RankOutcome& rank) {
  const Engine engine = engine_of(rank.timeline);
  switch (rank.stopped_by) {
    case StoppedBy::end:
      if (engine == Engine::snapshot) {
        return Shortfall::snapshot;
      }
      return rank.problem ? std::optional(Shortfall::error) : std::nullopt;
    case StoppedBy::settled:
      if (engine == Engine::virtual_gpu && rank.timeline.format_version == 1) {
        return Shortfall::stopped_early;
      }
      return rank.problem ? std::optional(Shortfall::error) : std::nullopt;
    case StoppedBy::limit:
      return limit_of(rank);
    case StoppedBy::oom:
      return Shortfall::oom;
    case StoppedBy::overflow:
      return Shortfall::overflow;
    default:
      return Shortfall::error;
  }
}

// The lines that could use the device and never ran. `Unreached::ahead` counts only if the job was
// cut short, since a job that ended without such a line never takes it.
std::vector<UnreachedReport> unreached_lines(const Job& job) {
  std::map<Place, Unreached> lines;
  for (const RankOutcome& rank : job.ranks) {
    for (const auto& [stack, reason] : rank.timeline.unreached) {
      if (reason != Unreached::ahead || rank.stopped_by != StoppedBy::end) {
        Unreached& strongest = lines[rank.timeline.stacks.locate(stack)];
        strongest = std::max(strongest, reason);
      }
    }
  }
  std::vector<UnreachedReport> found;
  found.reserve(lines.size());
  for (const auto& [place, reason] : lines) {
    found.push_back({place, reason});
  }
  return found;
}

// Ranks run the same lines, so each finding is listed once.
template <typename Item, typename Key>
void add_once(std::vector<Item>& items, Item item, Key Item::* key) {
  if (std::ranges::none_of(items, [&](const Item& old) {
        return old.location == item.location && old.*key == item.*key;
      })) {
    items.push_back(std::move(item));
  }
}

void add_caught_errors(Coverage& coverage, const Timeline& process) {
  constexpr std::size_t kMostListed = 20;  // A job may fail on each batch, with a new message.
  const std::optional<record::Failure>& fatal = process.failure;
  for (const record::Raised& raised : process.raised) {
    const bool caught = !fatal || fatal->type != raised.type || fatal->message != raised.message;
    if (caught && coverage.caught_errors.size() < kMostListed) {
      add_once(coverage.caught_errors,
               {process.stacks.locate(raised.stack), error_text(raised.type, raised.message)},
               &CaughtError::detail);
    }
  }
}

void add_rank(Coverage& coverage, const RankOutcome& rank) {
  const Timeline& process = rank.timeline;
  if (const std::optional<Shortfall> shortfall = cut_short_by(rank)) {
    coverage.shortfalls.insert(*shortfall);
  }
  if (process.idle_since_raised && rank.stopped_by == StoppedBy::end) {
    coverage.shortfalls.insert(Shortfall::caught_error);
  }
  coverage.backward_seen |= process.backward_seen;
  coverage.evaluation_seen |= process.evaluation_seen;
  coverage.reserve_is_lower_bound |= process.skipped_other_sizes;
  for (const auto& [index, device] : process.devices) {
    for (const Projection& projection : device.projections) {
      coverage.projected_growth = std::max(coverage.projected_growth, projection.size);
    }
  }
  for (const auto& [loop, doubt] : process.doubts) {
    add_once(coverage.doubts, {process.stacks.locate(loop), doubt}, &DoubtReport::doubt);
  }
  for (const auto& [stack, data] : process.sampled_data) {
    if (data.seen < data.total) {
      add_once(coverage.sampled_data, {process.stacks.locate(stack), data.seen, data.total},
               &SampleReport::total);
    }
  }
  add_caught_errors(coverage, process);
}

// Where the job stopped. One that was ended from outside records no stack, so its last request's is
// used.
Place stopping_place(const RankOutcome& rank) {
  const Timeline& process = rank.timeline;
  const Place stated = process.stop ? process.stacks.locate(process.stop->stack) : std::nullopt;
  return stated || rank.stopped_by != StoppedBy::limit ? stated
                                                       : process.stacks.locate(process.last_stack);
}

// A plan extends the job's rate of steps so far, so a job that steps more often later overruns it.
std::optional<record::PlannedSteps> planned_steps(const RankOutcome& rank) {
  const Timeline& process = rank.timeline;
  if (!process.planned || process.planned->count >= process.steps()) {
    return process.planned;
  }
  return record::PlannedSteps{process.steps(), process.planned->whole && !cut_short_by(rank)};
}

}  // namespace

Coverage coverage_of(const Job& job) {
  const RankOutcome& lead = job.leading();
  Coverage coverage{.stopped_by = lead.stopped_by,
                    .stopped_at = stopping_place(lead),
                    .step_kind = lead.timeline.step_kind,
                    .steps_run = lead.timeline.step_ends.size(),
                    .steps_skipped = lead.timeline.steps_skipped(),
                    .iterations_skipped = lead.timeline.iterations_skipped,
                    .planned = planned_steps(lead),
                    .unreached = unreached_lines(job)};
  for (const RankOutcome& rank : job.ranks) {
    add_rank(coverage, rank);
  }
  if (!lead.problem && !lead.ran_out()) {
    for (const CaughtError& error : job.failed_commands) {
      add_once(coverage.caught_errors, error, &CaughtError::detail);
      coverage.shortfalls.insert(Shortfall::error);
    }
  }
  if (!coverage.unreached.empty()) {
    coverage.shortfalls.insert(Shortfall::unreached);
  }
  if (!coverage.doubts.empty()) {
    coverage.shortfalls.insert(Shortfall::doubt);
  }
  return coverage;
}

}  // namespace memfit

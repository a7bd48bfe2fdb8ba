#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "analysis/report.hpp"
#include "recording/process_log.hpp"

namespace memfit {

/// One run of a job, as its launcher saw it.
struct Run {
  std::vector<std::string> recordings;  // One for each process, oldest first.
  std::optional<int> exit_code;
  std::optional<int> signal;
  /// What ended the run from outside: "timeout", "interrupted", "disk_full", "launch" or "hang".
  std::optional<Problem> cut_short;
  std::vector<std::uint32_t> bystanders;  // Ranks that failed only because another had.
  bool saved = false;                     // There are files, and no launcher to ask.
  std::optional<int> capability;          // Of the card, 80 for 8.0.
  double stepping_seconds = 0;      // From the end of the job's first step to that of its last.
  bool compiled = false;            // It has left something in the compiler's cache.
  std::shared_ptr<const Run> warm;  // The same job, started again on that cache.
  std::string process_log;          // Of a predicted job.
};

/// One process of a job, and how it ended. Outside a process group, its rank is 0.
struct RankOutcome {
  Timeline timeline;
  std::uint32_t rank = 0;
  std::uint32_t turn = 0;  // How many processes of that rank have started before it.
  Lifetime life;
  std::map<std::uint32_t, Bytes> others;  // What other processes take beside each device's peak.
  StoppedBy stopped_by = StoppedBy::error;
  std::optional<Problem> problem;
  /// Whether what was recorded holds as far as it goes, problem or not.
  bool followed = true;

  [[nodiscard]] bool ran_out() const { return followed && !timeline.failed_requests.empty(); }
  [[nodiscard]] Bytes others_on(const DeviceTimeline& device) const {
    return others.contains(device.card.index) ? others.at(device.card.index) : 0;
  }
};

/// The same process in another run of the job, or null.
const RankOutcome* find_process(const std::vector<RankOutcome>& processes, std::uint32_t rank,
                                std::uint32_t turn);

struct Job {
  std::vector<RankOutcome> ranks;    // In order, and never empty.
  std::size_t lead = 0;              // The one that failed first, or else the one that takes most.
  std::vector<std::string> workers;  // The recordings of all but the processes that only served.
  /// Of a compiled job: the ranks of its second start, unless that is the one that ran out.
  std::vector<RankOutcome> warm_ranks;
  /// Of commands that failed before they had used a card, in a job that went on.
  std::vector<CaughtError> failed_commands;
  std::optional<ServingReport> server;       // The inference engine that it starts.
  std::optional<ServingReport> warm_server;  // The same, in its second start.
  /// Its cache has filled a card, in which the sizes that it skipped might not have found room.
  bool cache_may_decide = false;

  [[nodiscard]] const RankOutcome& leading() const { return ranks[lead]; }
  [[nodiscard]] std::size_t count_ranks() const;
  [[nodiscard]] bool uses_several_cards() const;
  /// Whether it was seen to size its requests by the card's memory.
  [[nodiscard]] bool sizes_by_memory() const;
};

/// An exception as Python prints it.
std::string error_text(const std::string& type, const std::string& message);

/// These two throw RecordingError.
Job find_job(const Run& run);
/// Whether a job that has compiled came through, and so might still fail on its second start.
bool wants_warm_start(const Run& run);

}  // namespace memfit

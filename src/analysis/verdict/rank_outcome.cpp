#include "analysis/verdict/rank_outcome.hpp"

#include <algorithm>
#include <filesystem>
#include <functional>
#include <set>

#include "analysis/timeline/workers.hpp"
#include "analysis/verdict/device_reports.hpp"
#include "analysis/verdict/pressure.hpp"
#include "analysis/verdict/serving.hpp"
#include "analysis/verdict/sharing.hpp"
#include "recording/assumptions.hpp"

namespace memfit {
namespace {

// Workers and helpers import torch too. The job is the process that took device memory.
Timeline main_process(std::vector<Timeline> processes) {
  const auto rank = [](const Timeline& process) {
    // A launcher's error only says that its child has failed.
    const bool tells_why = process.failure && process.failure->type != "CalledProcessError";
    return std::tuple(process.used_device(), process.gap.has_value(), !process.step_ends.empty(),
                      process.failure.has_value(), tells_why,
                      process.properties.contains("hidden_by"));
  };
  return processes.empty() ? Timeline{} : std::move(*std::ranges::max_element(processes, {}, rank));
}

std::optional<std::uint32_t> rank_of(const Timeline& process) {
  return number(process.property("rank"));
}

// Of the processes on the fullest card, the one that takes most of it is the greatest.
std::pair<Bytes, Bytes> most_taken(const RankOutcome& process) {
  std::pair<Bytes, Bytes> most;
  for (const auto& [index, device] : process.timeline.devices) {
    most = std::max(most, {total_on_card(process, device), device.peak_taken});
  }
  return most;
}

// Why the recording itself cannot be believed.
std::optional<Problem> lost_track(const Timeline& job, std::ptrdiff_t device_users) {
  const auto first_failure = job.failed_requests.begin();
  if (job.gap && (job.failed_requests.empty() || job.gap->second < first_failure->event.position)) {
    return Problem{job.gap->first.kind, job.gap->first.detail,
                   job.failure ? job.stacks.locate(job.failure->stack) : std::nullopt};
  }
  if (device_users > 1) {
    return Problem{"several_processes", std::to_string(device_users)};
  }
  return std::nullopt;
}

// Why a job that memfit did not stop has not come to a proper end.
std::optional<Problem> failed(const Timeline& job, const Run& run) {
  if (job.stopped_for(StopReason::write_failed)) {
    return Problem{"disk_full"};
  }
  // A hang is the effect of a rank's exception, not its cause, so the exception is reported.
  if (run.cut_short && !(run.cut_short->kind == "hang" && job.failure)) {
    return run.cut_short;
  }
  if (job.failure && (job.used_device() || run.exit_code != 0)) {
    const bool no_torch = job.failure->message.starts_with("No module named 'torch'");
    return Problem{no_torch ? "no_torch" : "exception",
                   error_text(job.failure->type, job.failure->message),
                   job.stacks.locate(job.failure->stack)};
  }
  if (run.signal) {
    return Problem{"signal", std::to_string(*run.signal)};
  }
  // A wrapper script may hide how the process that matters ended.
  const std::uint32_t own_status = job.used_device() ? job.exit_status.value_or(0) : 0;
  if (const int code = run.exit_code.value_or(0); code != 0 || own_status != 0) {
    return Problem{"exit", std::to_string(code != 0 ? code : static_cast<int>(own_status))};
  }
  if ((run.saved || job.used_device() || job.properties.contains("rank")) && !job.exit_status) {
    return Problem{run.saved ? "cut_short" : "vanished"};
  }
  return std::nullopt;
}

std::optional<StoppedBy> stopped_by_memfit(const Timeline& job) {
  switch (job.stop ? job.stop->reason : StopReason::end) {
    case StopReason::settled:
      return StoppedBy::settled;
    case StopReason::step_limit:
    case StopReason::no_progress:
    case StopReason::time_budget:
      return StoppedBy::limit;
    case StopReason::overflow:
      return StoppedBy::overflow;
    case StopReason::repeated_oom:
      return StoppedBy::oom;
    default:
      return std::nullopt;
  }
}

StoppedBy stopped_by(const Problem& problem, const Timeline& job) {
  if (problem.kind == "timeout" || problem.kind == "interrupted") {
    return StoppedBy::limit;
  }
  const bool ran_out_in_last_step =
      !job.failed_requests.empty() &&
      job.step_at(job.failed_requests.back().event.position) > job.steps();
  return ran_out_in_last_step ? StoppedBy::oom : StoppedBy::error;
}

std::optional<Problem> nothing_to_report(const Timeline& job) {
  if (job.stopped_for(StopReason::no_progress)) {
    return Problem{"no_progress", "", job.stacks.locate(job.stop->stack)};
  }
  const bool stepped_on_device = job.steps() > 0 && job.phases_used_device;
  if (!job.raised.empty() && !stepped_on_device && job.failed_requests.empty()) {
    const record::Raised& last = job.raised.back();
    return Problem{"swallowed_error", error_text(last.type, last.message),
                   job.stacks.locate(last.stack)};
  }
  if (!job.used_device()) {
    return Problem{"no_gpu_use"};
  }
  if (job.stopped_for(StopReason::time_budget) && job.steps() == 0) {
    return Problem{"time_budget"};
  }
  const bool through_pytorch = std::ranges::any_of(
      job.devices, [](const auto& entry) { return entry.second.peak_allocated > 0; });
  if (!through_pytorch && job.failed_requests.empty()) {
    return Problem{"other_allocator"};
  }
  const bool is_script = engine_of(job) == Engine::virtual_gpu ||
                         (engine_of(job) == Engine::tracer && job.properties.contains("script"));
  if (is_script && job.phases_seen && !job.phases_used_device && job.failed_requests.empty()) {
    return Problem{"model_on_cpu"};
  }
  return std::nullopt;
}

RankOutcome find_outcome(std::vector<Timeline> processes, const Run& run) {
  const auto device_users = std::ranges::count_if(processes, &Timeline::used_device);
  RankOutcome outcome{.timeline = main_process(std::move(processes))};
  const Timeline& job = outcome.timeline;
  outcome.rank = rank_of(job).value_or(0);

  outcome.problem = lost_track(job, device_users);
  if (outcome.problem) {
    outcome.followed = false;
    return outcome;
  }
  if (const std::optional<StoppedBy> stopped = stopped_by_memfit(job)) {
    outcome.stopped_by = *stopped;
  } else {
    outcome.problem = failed(job, run);
    outcome.stopped_by = outcome.problem ? stopped_by(*outcome.problem, job) : StoppedBy::end;
  }
  if (!outcome.problem) {
    outcome.problem = nothing_to_report(job);
  }
  return outcome;
}

// A sort key for a rank's failure: the lower it is, the likelier that it caused the others. One
// failure brings the other ranks down, with errors of their own.
auto blame(const RankOutcome& outcome, const Run& run) {
  enum Reason : std::uint8_t {
    lost,
    ran_out,
    overflowed,
    survived,
    died,
    raised,
    awaited,
    brought_down,
    fine
  };
  const Timeline& job = outcome.timeline;
  const auto reason = [&] {
    if (!outcome.followed) {
      return lost;
    }
    if (outcome.ran_out()) {
      return job.ended_out_of_memory() ? ran_out : survived;
    }
    if (job.overflow) {
      return overflowed;
    }
    if (!outcome.problem) {
      return fine;
    }
    if (run.cut_short && outcome.problem->kind == run.cut_short->kind) {
      return run.cut_short->rank == outcome.rank ? awaited : brought_down;
    }
    if (std::ranges::count(run.bystanders, outcome.rank) > 0) {
      return brought_down;
    }
    return job.failure ? raised : died;
  }();
  const std::uint64_t when = outcome.ran_out() ? job.step_at(job.leading_failure()->event.position)
                             : reason == overflowed ? job.overflow->step
                             : reason == raised     ? number(job.property("ended_at")).value_or(0)
                                                    : 0;
  const auto [total, own] = most_taken(outcome);
  return std::tuple(reason, when, -static_cast<std::int64_t>(total),
                    -static_cast<std::int64_t>(own));
}

bool has_card(const Timeline& process) { return !process.devices.empty() || process.gap; }

// As `Pool.terminate` does, and Python with its daemons. Killed ranks are brought down by a
// failure.
void excuse_kill(RankOutcome& process) {
  if (process.life.ended_by_job && !rank_of(process.timeline) && process.problem &&
      process.problem->kind == "vanished") {
    process.problem.reset();
    process.stopped_by = StoppedBy::end;
    ++process.timeline.assumptions[{Assumed("process_ended"), 0}];
  }
}

// An outcome for each process with a card, where their lifetimes are known, and at least one for
// each rank.
std::vector<RankOutcome> find_ranks(std::vector<Timeline> processes, const Run& run) {
  std::map<std::uint32_t, std::vector<Timeline>> by_rank;
  for (Timeline& process : processes) {
    if (rank_of(process) || (!run.process_log.empty() && has_card(process))) {
      by_rank[rank_of(process).value_or(0)].push_back(std::move(process));
    }
  }
  // The launcher's exit code is no one rank's.
  const Run of_one{.cut_short = run.cut_short, .saved = run.saved};
  std::map<std::string, Lifetime> lives = ProcessLog(run.process_log).read();
  std::vector<RankOutcome> ranks;
  for (auto& [rank, its_processes] : by_rank) {
    if (run.process_log.empty() || std::ranges::none_of(its_processes, has_card)) {
      ranks.push_back(find_outcome(std::move(its_processes), of_one));
      continue;
    }
    std::erase_if(its_processes, std::not_fn(has_card));
    for (std::uint32_t turn = 0; Timeline& process : its_processes) {
      RankOutcome& outcome = ranks.emplace_back(find_outcome({std::move(process)}, of_one));
      outcome.turn = turn++;
      outcome.life = lives[std::filesystem::path(outcome.timeline.path).filename()];
      excuse_kill(outcome);
    }
  }
  add_up_shared_cards(ranks);
  // A rank may serve the others from the CPU.
  const auto is_idle = [](const RankOutcome& rank) {
    return rank.problem &&
           (rank.problem->kind == "no_gpu_use" || rank.problem->kind == "model_on_cpu");
  };
  if (!std::ranges::all_of(ranks, is_idle)) {
    for (RankOutcome& rank : ranks) {
      rank.problem = is_idle(rank) ? std::nullopt : rank.problem;
    }
  }
  return ranks;
}

bool has_ranks(const std::vector<Timeline>& processes, const Run& run) {
  if (!run.process_log.empty() && std::ranges::count_if(processes, has_card) > 1) {
    return true;
  }
  std::set<std::uint32_t> ranks;
  for (const Timeline& process : processes) {
    if (rank_of(process)) {
      ranks.insert(*rank_of(process));
    } else if (process.used_device()) {
      return false;
    }
  }
  return ranks.size() > 1;
}

// A shell goes on after a command that has failed, and what that would have needed is not known.
// `python -c` is left out, since scripts try imports with it.
std::vector<CaughtError> failed_commands(const std::vector<Timeline>& processes) {
  std::vector<CaughtError> errors;
  for (const Timeline& process : processes) {
    if (has_card(process) || process.was_measured() || process.exit_status.value_or(0) == 0 ||
        process.property("script") == "-c") {
      continue;
    }
    errors.push_back(process.failure
                         ? CaughtError{process.stacks.locate(process.failure->stack),
                                       error_text(process.failure->type, process.failure->message)}
                         : CaughtError{std::nullopt, "exit code " +
                                                         std::to_string(*process.exit_status) +
                                                         " from " + process.property("script")});
  }
  return errors;
}

}  // namespace

std::string error_text(const std::string& type, const std::string& message) {
  return type + (message.empty() ? "" : ": ") + message;
}

const RankOutcome* find_process(const std::vector<RankOutcome>& processes, std::uint32_t rank,
                                std::uint32_t turn) {
  const auto found = std::ranges::find_if(processes, [&](const RankOutcome& process) {
    return process.rank == rank && process.turn == turn;
  });
  return found == processes.end() ? nullptr : &*found;
}

std::size_t Job::count_ranks() const { return std::ranges::count(ranks, 0U, &RankOutcome::turn); }

bool Job::uses_several_cards() const {
  std::set<std::pair<std::string, std::uint32_t>> cards;
  for (const RankOutcome& process : ranks) {
    for (const auto& [index, device] : process.timeline.devices) {
      if (device.peak_taken > 0 && device.card.kind != DeviceKind::cpu) {
        cards.emplace(device.card.uuid, index);
      }
    }
  }
  return count_ranks() > 1 || cards.size() > 1 ||
         number(leading().timeline.property("world_size")) > 1U;
}

bool Job::sizes_by_memory() const {
  return server || std::ranges::any_of(ranks, [](const RankOutcome& rank) {
           return rank.timeline.assumed("sizes_by_memory");
         });
}

namespace {

Job find_start(const Run& run) {
  std::vector<Timeline> processes;
  std::ranges::transform(run.recordings, std::back_inserter(processes), Timeline::read);
  for (Timeline& process : processes) {
    if (run.capability) {
      process.properties["capability"] = {std::to_string(*run.capability)};
    }
  }
  processes = without_helpers(std::move(processes));
  Job job{.server = find_server(processes)};
  std::ranges::transform(processes, std::back_inserter(job.workers), &Timeline::path);
  processes = one_for_each_rank(std::move(processes));
  if (std::ranges::any_of(processes, &Timeline::used_device)) {
    job.failed_commands = failed_commands(processes);
  }
  if (!has_ranks(processes, run)) {
    job.ranks.push_back(find_outcome(std::move(processes), run));
    return job;
  }
  job.ranks = find_ranks(std::move(processes), run);
  const auto lead = std::ranges::min_element(
      job.ranks, {}, [&](const RankOutcome& rank) { return blame(rank, run); });
  job.lead = lead - job.ranks.begin();
  if (lead->problem) {
    const bool from_outside = run.cut_short && lead->problem->kind == run.cut_short->kind;
    lead->problem->rank = from_outside ? run.cut_short->rank : rank_of(lead->timeline);
  } else if (lead->stopped_by == StoppedBy::end && !run.saved) {
    lead->problem = failed(Timeline{}, run);  // The launcher's own failure.
    lead->stopped_by = lead->problem ? stopped_by(*lead->problem, lead->timeline) : StoppedBy::end;
  }
  return job;
}

bool came_through(const Job& job) { return !job.leading().ran_out() && !job.leading().problem; }

}  // namespace

bool wants_warm_start(const Run& run) { return run.compiled && came_through(find_start(run)); }

Job find_job(const Run& run) {
  Job cold = find_start(run);
  replay_under_pressure(cold);
  if (!run.compiled || !came_through(cold)) {
    return cold;
  }
  std::optional<Job> warm = run.warm ? std::optional(find_start(*run.warm)) : std::nullopt;
  if (warm && warm->leading().ran_out()) {
    ++warm->ranks[warm->lead].timeline.assumptions[{Assumed("warm_cache"), 0}];
    return std::move(*warm);
  }
  if (warm && !warm->leading().problem) {
    replay_under_pressure(*warm);
    cold.warm_ranks = std::move(warm->ranks);
    cold.warm_server = std::move(warm->server);
  } else {
    ++cold.ranks[cold.lead].timeline.assumptions[{Assumed("cold_cache_only"), 0}];
  }
  return cold;
}

}  // namespace memfit

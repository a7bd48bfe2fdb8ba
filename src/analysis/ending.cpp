#include "analysis/ending.hpp"

#include <algorithm>

namespace memfit {
namespace {

// Workers and helpers import torch too. The job is the process that took device memory.
Timeline main_process(std::vector<Timeline> processes) {
  const auto rank = [](const Timeline& process) {
    return std::tuple(process.used_device(), process.gap.has_value(), !process.step_ends.empty(),
                      process.failure.has_value(), process.properties.contains("hidden_by"));
  };
  return processes.empty() ? Timeline{} : std::move(*std::ranges::max_element(processes, {}, rank));
}

bool stopped_for(const Timeline& job, StopReason reason) {
  return job.stop && job.stop->reason == reason;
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
  if (stopped_for(job, StopReason::write_failed)) {
    return Problem{"disk_full"};
  }
  if (run.cut_short) {
    return run.cut_short;
  }
  if (job.failure && (job.used_device() || run.exit_code != 0)) {
    const bool no_torch = job.failure->message.starts_with("No module named 'torch'");
    return Problem{
        no_torch ? "no_torch" : "exception",
        job.failure->type + (job.failure->message.empty() ? "" : ": ") + job.failure->message,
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
  if (job.used_device() && !job.exit_status) {
    return Problem{"vanished"};
  }
  return std::nullopt;
}

std::optional<StoppedBy> stopped_by_memfit(const Timeline& job) {
  switch (job.stop ? job.stop->reason : StopReason::end) {
    case StopReason::settled:
      return StoppedBy::settled;
    case StopReason::step_limit:
    case StopReason::no_progress:
      return StoppedBy::limit;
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
      job.step_at(job.failed_requests.back().event.position) > job.step_ends.size();
  return ran_out_in_last_step ? StoppedBy::oom : StoppedBy::error;
}

std::optional<Problem> nothing_to_report(const Timeline& job) {
  if (stopped_for(job, StopReason::no_progress)) {
    return Problem{"no_progress", "", job.stacks.locate(job.stop->stack)};
  }
  if (!job.used_device()) {
    return Problem{"no_gpu_use"};
  }
  const bool through_pytorch = std::ranges::any_of(
      job.devices, [](const auto& entry) { return entry.second.peak_allocated > 0; });
  if (!through_pytorch && job.failed_requests.empty()) {
    return Problem{"other_allocator"};
  }
  return std::nullopt;
}

}  // namespace

Ending find_ending(const Run& run) {
  std::vector<Timeline> processes;
  std::ranges::transform(run.recordings, std::back_inserter(processes), Timeline::read);
  const auto device_users = std::ranges::count_if(processes, &Timeline::used_device);
  Ending ending{.timeline = main_process(std::move(processes))};
  const Timeline& job = ending.timeline;

  ending.problem = lost_track(job, device_users);
  if (ending.problem) {
    ending.followed = false;
    return ending;
  }
  if (const std::optional<StoppedBy> stopped = stopped_by_memfit(job)) {
    ending.stopped_by = *stopped;
  } else {
    ending.problem = failed(job, run);
    ending.stopped_by = ending.problem ? stopped_by(*ending.problem, job) : StoppedBy::end;
  }
  if (!ending.problem) {
    ending.problem = nothing_to_report(job);
  }
  return ending;
}

}  // namespace memfit

#include "analysis/timeline/timeline.hpp"

#include <algorithm>

namespace memfit {

std::uint64_t Timeline::step_at(Position position) const {
  const auto later = std::ranges::upper_bound(skips, position, {}, &Skip::position);
  const std::uint64_t skipped = later == skips.begin() ? 0 : std::prev(later)->steps_so_far;
  return std::ranges::upper_bound(step_ends, position) - step_ends.begin() + skipped + 1;
}

std::string Timeline::property(const std::string& key) const {
  const auto found = properties.find(key);
  return found == properties.end() ? "" : found->second.back();
}

bool Timeline::assumed(const std::string& kind) const {
  const auto found = assumptions.lower_bound({kind, 0});
  return found != assumptions.end() && found->first.first == kind;
}

bool Timeline::ended_out_of_memory() const {
  if (failed_requests.empty() || stopped_for(StopReason::repeated_oom)) {
    return !failed_requests.empty();
  }
  const bool failed = (!stop || stop->reason == StopReason::end) && (failure || exit_status != 0U);
  return failed && step_at(failed_requests.back().event.position) > steps();
}

const FailedRequest* Timeline::leading_failure(std::optional<std::uint32_t> device) const {
  const auto matches = [&](const FailedRequest& failed) {
    return !device || failed.request.device == device;
  };
  if (ended_out_of_memory() && matches(failed_requests.back())) {
    return &failed_requests.back();
  }
  const auto first = std::ranges::find_if(failed_requests, matches);
  return first == failed_requests.end() ? nullptr : &*first;
}

Bytes DeviceTimeline::projected_rise(Bytes copies) const {
  Bytes highest = peak_taken;
  for (const Projection& projection : projections) {
    highest = std::max(highest, projection.peak_taken + copies * projection.size);
  }
  return highest - peak_taken;
}

// Growth that the spare cache hides at its peak counts in full once that cache is gone.
Bytes DeviceTimeline::need(Bytes copies) const {
  Bytes most_projected = 0;
  for (const Projection& projection : projections) {
    most_projected = std::max(most_projected, projection.size);
  }
  return std::min(peak_taken + projected_rise(copies),
                  least_taken.value_or(peak_taken) + copies * most_projected);
}

Bytes DeviceTimeline::host_share(Bytes capacity, Bytes pool) const {
  const Bytes elsewhere = peak_taken + projected_rise() + (pool - std::min(pool, capacity));
  return peak_with_host - std::min(peak_with_host, elsewhere);
}

bool Timeline::used_device() const {
  return !failed_requests.empty() || std::ranges::any_of(devices, [](const auto& entry) {
    return entry.second.peak_taken > 0;
  });
}

}  // namespace memfit

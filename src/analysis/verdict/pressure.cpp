#include "analysis/verdict/pressure.hpp"

#include <algorithm>
#include <ranges>

#include "analysis/advice/least_reserve.hpp"
#include "analysis/advice/trials.hpp"
#include "analysis/verdict/carryover.hpp"
#include "analysis/verdict/device_reports.hpp"

namespace memfit {
namespace {

constexpr std::size_t kStepsOfWarmUp = 4;
constexpr Bytes kNotableCache = 64 * kMiB;

// A job of one shape has its whole cache after the first steps, and uses it in each later one.
bool piles_up(const Timeline& process, const DeviceTimeline& device) {
  const bool rises_later = device.samples.size() >= kStepsOfWarmUp &&
                           std::ranges::all_of(device.samples | std::views::take(kStepsOfWarmUp),
                                               [&](const StepSample& step) {
                                                 return step.peak_taken < device.peak_taken;
                                               });
  const bool is_mostly_cache = device.peak_reserved > 2 * device.peak_allocated;
  return (rises_later || is_mostly_cache || process.skipped_other_sizes) &&
         !is_close(device.peak_allocated, device.peak_reserved) &&
         device.peak_reserved > device.peak_allocated + kNotableCache;
}

// PyTorch frees its cache only for its own requests: not for another process, nor for the host.
bool has_card_to_itself(const RankOutcome& rank, const DeviceTimeline& device) {
  return (device.card.kind == DeviceKind::cuda || device.card.kind == DeviceKind::rocm) &&
         !device.card.pool && rank.others_on(device) == 0;
}

Bytes less_margin(Bytes room) { return room - room / (kOtherCacheMargin + 1); }

bool fills_card(const DeviceTimeline& device) {
  const std::optional<Bytes> room = device.card.limited ? available_on(device.card) : std::nullopt;
  return room && device.peak_taken > less_margin(*room);
}

void replay_device(Job& job, Timeline& process, DeviceTimeline& device) try {
  const bool has_pile = piles_up(process, device);
  const bool may_be_lucky = process.skipped_other_sizes && fills_card(device);
  if (!has_pile && !may_be_lucky) {
    return;
  }
  const advice::Trace trace = advice::Trace::read(process, device.card.index);
  auto [options, faithful] = advice::Calibration::of(process, trace, device.card.index);
  options.capacity.reset();
  const advice::Outcome unlimited = advice::replay(trace, {}, options);
  advice::LimitSearch search = advice::LimitSearch::around(unlimited);
  search.enough = trace.peak_reserved;
  const Bytes least = faithful ? advice::least_reserve(trace, {}, options, search) : search.least;
  // A saving within the margin that it brings would only cost the job cards.
  if (faithful && has_pile && least < less_margin(trace.peak_reserved)) {
    device.least_taken = least + trace.outside;
  }
  if (may_be_lucky) {
    const Bytes room =
        *available_on(device.card) - std::min(*available_on(device.card), trace.outside);
    // The loop itself has judged a card that is full of live memory and has held all the cache too,
    // unless the job ran on another.
    const bool is_loops_case = !process.properties.contains("judged_on") &&
                               is_close(trace.peak_allocated, room) &&
                               unlimited.totals.peak_reserved <= room;
    if (least > less_margin(room) && !is_loops_case) {
      process.doubts.emplace(process.loop_of_other_sizes, Doubt::fragmentation);
      job.cache_may_decide = true;
    }
  }
} catch (const allocator::SettingsError&) {
  return;  // There is no model of this job's allocator.
}

}  // namespace

void replay_under_pressure(Job& job) {
  if (job.sizes_by_memory()) {
    return;
  }
  for (RankOutcome& rank : job.ranks) {
    Timeline& process = rank.timeline;
    for (DeviceTimeline& device : process.devices | std::views::values) {
      if (!process.was_measured() && process.failed_requests.empty() &&
          has_card_to_itself(rank, device)) {
        replay_device(job, process, device);
      }
    }
  }
}

void keep_need_above_capacity(DeviceReport& device) {
  if (device.total() && device.capacity()) {
    const Bytes least = *device.capacity() + *device.capacity() / advice::kLimitResolution;
    device.spare_cache =
        std::min(device.spare_cache, *device.total() - std::min(*device.total(), least));
  }
}

}  // namespace memfit

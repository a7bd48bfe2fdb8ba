#include "analysis/verdict/growth_verdict.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "analysis/timeline/growth.hpp"
#include "analysis/verdict/device_reports.hpp"

namespace memfit {
namespace {

constexpr std::uint64_t kNever = std::numeric_limits<std::uint64_t>::max();

// Of several devices, the report names the one that is full first.
void offer(Report& report, const GrowthReport& growth, bool fills_card) {
  if (!report.growth ||
      growth.oom_at_step.value_or(kNever) < report.growth->oom_at_step.value_or(kNever)) {
    report.growth = growth;
  }
  if (fills_card && report.verdict == Verdict::fits) {
    report.verdict = Verdict::grows;
  }
}

Bytes per_step_of(const Growth& growth) {
  return static_cast<Bytes>(std::ceil(growth.allocated_per_step));
}

// Growth that the steps show, carried on to where the job would end.
void add_seen_growth(Report& report, const RankOutcome& rank, const DeviceTimeline& device,
                     std::optional<Bytes> room) {
  const Timeline& process = rank.timeline;
  if (report.oom) {
    // A few bytes a step have no part in an out-of-memory error.
    const std::optional<Growth> growth = find_growth(process, device);
    if (growth && growth->allocated_per_step * static_cast<double>(report.steps) >=
                      static_cast<double>(device.peak_taken) / 100) {
      offer(report, {per_step_of(*growth), report.oom->step, growth->location, rank.rank}, false);
    }
    return;
  }
  const std::optional<Growth> growth = find_leak(process, device);
  if (!growth) {
    return;
  }
  const bool ended = rank.stopped_by == StoppedBy::end;
  const std::uint64_t step = room ? growth->step_beyond(*room) : kNever;
  const bool fills_card = !ended && step <= last_step_of(process);
  // A real run is often a short trial of a longer job, so its end says nothing of the job's length.
  const bool length_is_known =
      !is_real(report.engine) && (ended || (process.planned && process.planned->whole));
  const bool may_get_there = room && (fills_card || !length_is_known);
  offer(report,
        {per_step_of(*growth), may_get_there ? std::optional(step) : std::nullopt, growth->location,
         rank.rank},
        fills_card);
}

// The step at which the projected growth of skipped iterations fills the card, if it does. Only
// live memory counts, since PyTorch would release its cache first.
std::optional<GrowthReport> projected_overflow(const RankOutcome& rank,
                                               const DeviceTimeline& device, Bytes room) {
  Projection before;
  for (const Projection& now : device.projections) {
    if (now.size > 0 && now.peak_live + now.size > room) {
      const std::optional<Growth> seen = find_growth(rank.timeline, device);
      GrowthReport growth{.oom_at_step = now.step + 1,
                          .location = seen && seen->location
                                          ? seen->location
                                          : rank.timeline.stacks.locate(now.skip.loop),
                          .rank = rank.rank};
      if (now.skip.steps > 0 && now.size > before.size) {
        const std::uint64_t steps = std::min(now.skip.steps, now.step);
        const double rate =
            static_cast<double>(now.size - before.size) / static_cast<double>(steps);
        const double early = static_cast<double>(now.peak_live + now.size - room) / rate;
        growth.per_step = static_cast<Bytes>(std::ceil(rate));
        *growth.oom_at_step -= std::min(
            steps, static_cast<std::uint64_t>(std::min(early, static_cast<double>(steps))));
      }
      return growth;
    }
    before = now;
  }
  return std::nullopt;
}

void add_device(Report& report, const RankOutcome& rank, const DeviceTimeline& device,
                std::optional<Bytes> room) {
  if (room && report.verdict != Verdict::unknown && !report.oom) {
    if (const Bytes need = device.need(kProjectedCopies); need > device.need(0) && need > *room) {
      report.coverage.shortfalls.insert(Shortfall::projected_growth);
    }
    if (const std::optional<GrowthReport> growth = projected_overflow(rank, device, *room)) {
      offer(report, *growth, true);
      return;
    }
  }
  add_seen_growth(report, rank, device, room);
}

}  // namespace

void judge_growth(Report& report, const Job& job, std::optional<Bytes> most_room) {
  for (const RankOutcome& rank : job.ranks) {
    if (const auto& overflow = rank.timeline.overflow; overflow && !report.oom) {
      const auto rate = overflow->per_step > 0 ? std::optional(overflow->per_step) : std::nullopt;
      offer(report, {rate, overflow->step, rank.timeline.stacks.locate(overflow->stack), rank.rank},
            true);
      continue;
    }
    for (const auto& [index, device] : rank.timeline.devices) {
      const bool has_own_limit = device.card.limited || !most_room || is_real(report.engine);
      std::optional<Bytes> room = has_own_limit ? available_on(device.card) : most_room;
      if (room && has_own_limit) {
        *room -= std::min(*room, rank.others_on(device));
      }
      add_device(report, rank, device, room);
    }
  }
  // In a job that fits, projected growth beyond the capacity would displace cache, so it is capped.
  for (DeviceReport& device : report.devices) {
    if (report.verdict == Verdict::fits && device.capacity() &&
        device.total() > device.capacity()) {
      const Bytes displaced = std::min(device.projected, *device.total() - *device.capacity());
      device.projected -= displaced;
      device.spare_cache -= std::min(device.spare_cache, displaced);
    }
  }
}

}  // namespace memfit

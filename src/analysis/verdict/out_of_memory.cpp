#include "analysis/verdict/out_of_memory.hpp"

#include <algorithm>

#include "analysis/verdict/device_reports.hpp"
#include "analysis/verdict/host_verdict.hpp"
#include "analysis/verdict/pressure.hpp"

namespace memfit {
namespace {

std::uint32_t index_of(const Timeline& job, const FailedRequest& failed) {
  return torch_index(job.devices.at(failed.request.device).card);
}

std::vector<SurvivedOom> survived_errors(const Timeline& job) {
  std::vector<SurvivedOom> lines;
  for (const FailedRequest& failed : job.failed_requests) {
    if (&failed == job.leading_failure()) {
      continue;
    }
    const std::optional<Location> location = job.stacks.locate(failed.event.stack);
    const auto known = std::ranges::find(lines, location, &SurvivedOom::location);
    if (known != lines.end()) {
      ++known->count;
    } else {
      lines.push_back({index_of(job, failed), job.step_at(failed.event.position),
                       failed.event.stage, location, failed.request.requested, 1});
    }
  }
  return lines;
}

// A request that fails for fragmentation is not the cause if more live memory was still to come.
// A library's request adds to the overhead, which a peak before it did not have beside it.
void review_cause(OomReport& oom, Bytes peak_so_far, const std::vector<DeviceReport>& unlimited) {
  for (const DeviceReport& device : unlimited) {
    const Bytes live =
        live_need(device).value_or(device.usage->allocated);  // A Mac's has no context.
    if ((oom.fragmentation || (oom.outside_allocator && device.usage->allocated > peak_so_far)) &&
        device.capacity() && live > device.capacity()) {
      oom.fragmentation = oom.outside_allocator = false;
      oom.later_live = live;
    }
  }
}

}  // namespace

OomReport describe_failure(const RankOutcome& rank) {
  const Timeline& job = rank.timeline;
  const FailedRequest& failed = *job.leading_failure();
  const record::Device& card = job.devices.at(failed.request.device).card;
  const Bytes live = failed.allocated + (failed.taken - failed.reserved);
  // With no capacity on record, the process could have had what it held and what was free.
  const Bytes room = available_on(card).value_or(failed.taken + failed.free.value_or(0));
  const Bytes beyond_card =
      card.pool ? *card.pool - std::min(*card.pool, card.total.value_or(0)) : 0;
  const Bytes host = card.pool ? failed.host - std::min(failed.host, beyond_card) : 0;
  const bool fits_alone =
      failed.request.requested <= room && live + failed.request.requested <= room;
  const bool would_fit = fits_alone && live + host + failed.request.requested <= room;
  return {.rank = rank.rank,
          .device = index_of(job, failed),
          .step = job.step_at(failed.event.position),
          .stage = failed.event.stage,
          .location = job.stacks.locate(failed.event.stack),
          .requested = failed.request.requested,
          .allocated = failed.allocated,
          .reserved = failed.reserved,
          .fragmentation =
              would_fit && failed.request.refused_by_driver && !failed.request.outside_allocator,
          .own_limit = would_fit && !failed.request.refused_by_driver,
          .outside_allocator = would_fit && failed.request.outside_allocator,
          .on_host = fits_alone && !would_fit,
          .caught = rank.stopped_by != StoppedBy::oom || job.stopped_for(StopReason::repeated_oom),
          .survived = survived_errors(job),
          .in_library = job.stacks.locate_in_library(failed.event.stack),
          .keepers = keepers_of(job, blocks_at(job, failed.request.device, failed.event.position),
                                failed.event.position)};
}

std::optional<Bytes> live_need(const DeviceReport& device) {
  if (!device.total()) {
    return std::nullopt;
  }
  const Usage& usage = *device.usage;
  return *device.total() - device.projected - (device.warm ? device.warm->rise : 0) -
         (usage.reserved - std::min(usage.reserved, usage.allocated));
}

bool add_need(Report& report, const Job& unlimited) {
  const RankOutcome& lead = unlimited.leading();
  OomReport& oom = *report.oom;
  oom.unlimited_coverage = coverage_of(unlimited);
  const bool whole = oom.unlimited_coverage->complete();
  std::vector<DeviceReport> devices =
      describe_devices(unlimited, whole ? Figures::whole : Figures::lower_bounds);
  // A run that failed before the point of the error knows less than the run on the card.
  const bool got_further = !lead.problem || std::ranges::any_of(devices, [&](const auto& device) {
    return device.usage->allocated >= oom.allocated + *oom.requested;
  });
  if (!lead.followed || lead.ran_out() || !got_further) {
    return false;
  }
  const Bytes peak_so_far = fullest(report.devices).usage->allocated;
  report.devices = std::move(devices);
  report.host = describe_host(unlimited);
  report.is_from_unlimited_run = find_process(unlimited.ranks, report.rank, report.turn) != nullptr;
  // The cache yields on a fuller card, so only live memory is a lower bound.
  for (DeviceReport& device : report.devices) {
    device.card.limited = true;
    if (device.rank == oom.rank && torch_index(device.card) == oom.device && !oom.own_limit) {
      keep_need_above_capacity(device);
    }
    oom.needed = std::max(oom.needed, whole ? device.needed() : live_need(device));
  }
  oom.needed_is_lower_bound = !whole;
  report.sizes_by_memory = report.sizes_by_memory || unlimited.sizes_by_memory();
  review_cause(oom, peak_so_far, report.devices);
  return whole;
}

}  // namespace memfit

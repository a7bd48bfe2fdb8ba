#include "analysis/verdict/device_reports.hpp"

#include <algorithm>
#include <numeric>

#include "analysis/verdict/sharing.hpp"
#include "recording/names.hpp"

namespace memfit {
namespace {

Basis basis_of(const Timeline& process) {
  return named<Basis>(kBasisNames, process.property("basis"))
      .value_or(process.was_measured() ? Basis::measured : Basis::predicted);
}

bool is_used(const Timeline& process, const DeviceTimeline& device) {
  return device.peak_taken > 0 ||
         std::ranges::any_of(process.failed_requests, [&](const FailedRequest& failed) {
           return failed.request.device == device.card.index;
         });
}

// Whether a card is reported with this process. That is the one whose failure is the verdict, or
// else the one that takes most when the card is fullest.
bool owns_card(const Job& job, const RankOutcome& process, const DeviceTimeline& device) {
  const auto claim = [&](const RankOutcome& of, const DeviceTimeline& its) {
    const bool failed_here =
        &of == &job.leading() && of.ran_out() && of.timeline.leading_failure(its.card.index);
    return std::tuple(is_used(of.timeline, its), failed_here, total_on_card(of, its),
                      its.peak_taken, job.ranks.data() - &of);
  };
  for (const RankOutcome& other : job.ranks) {
    for (const auto& [index, visit] : other.timeline.devices) {
      if (is_same_card(process, device, other, visit) &&
          claim(other, visit) > claim(process, device)) {
        return false;
      }
    }
  }
  return true;
}

// Adds the second start of a compiled job, and the cache that neither start needs.
void add_starts(DeviceReport& report, const Job& job, const DeviceTimeline& cold) {
  Bytes need = cold.need();
  const RankOutcome* found = find_process(job.warm_ranks, report.rank, report.turn);
  if (found != nullptr && found->timeline.devices.contains(cold.card.index)) {
    const DeviceTimeline& warm = found->timeline.devices.at(cold.card.index);
    report.warm = {warm.peak_allocated, warm.peak_reserved,
                   warm.peak_taken - std::min(warm.peak_taken, cold.peak_taken)};
    need = std::max(need, warm.need());
  }
  if (cold.least_taken) {
    report.spare_cache = report.segments() - std::min(report.segments(), need);
  }
}

}  // namespace

Engine engine_of(const Timeline& process) {
  return named<Engine>(kEngineNames, process.property("engine")).value_or(Engine::virtual_gpu);
}

std::optional<Bytes> communication_of(const Timeline& process, const DeviceTimeline& device) {
  return number(process.property("communication_bytes_" + std::to_string(device.card.index)));
}

std::vector<DeviceReport> describe_devices(const Job& job, Figures figures) {
  std::vector<DeviceReport> devices;
  for (const RankOutcome& rank : job.ranks) {
    const Timeline& process = rank.timeline;
    for (const auto& [index, device] : process.devices) {
      if (!is_used(process, device) || !owns_card(job, rank, device)) {
        continue;
      }
      devices.push_back(
          {.card = device.card,
           .rank = rank.rank,
           .turn = rank.turn,
           .usage =
               figures == Figures::none ? std::nullopt : std::optional(usage_of(process, device)),
           .basis = figures == Figures::whole ? basis_of(process) : Basis::lower_bound,
           .other_ranks = rank.others_on(device),
           .communication = communication_of(process, device),
           .host = device.host_share(),
           .overhead_rise = device.overhead_rise,
           .projected = device.projected_rise(),
           .projected_if_copied =
               device.projected_rise() + device.need(kProjectedCopies) - device.need(),
           .streams = device.streams.size()});
      add_starts(devices.back(), job, device);
    }
  }
  return devices;
}

std::vector<std::vector<std::size_t>> group_devices(const std::vector<DeviceReport>& devices) {
  std::vector<std::size_t> order(devices.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](std::size_t place) {
    return std::pair(devices[place].card.kind != DeviceKind::cpu, devices[place].need());
  });
  std::vector<std::vector<std::size_t>> groups;
  for (const std::size_t place : order) {
    const DeviceReport& device = devices[place];
    const auto alike = std::ranges::find_if(groups, [&](const std::vector<std::size_t>& group) {
      const DeviceReport& first = devices[group.front()];
      return first.card.name == device.card.name &&
             first.need() - device.need() <= first.need() / 100;
    });
    (alike == groups.end() ? groups.emplace_back() : *alike).push_back(place);
  }
  return groups;
}

const DeviceReport& fullest(const std::vector<DeviceReport>& devices) {
  return devices.at(group_devices(devices).at(0).front());
}

std::optional<Bytes> available_on(const record::Device& card) {
  if (!card.total) {
    return std::nullopt;
  }
  return *card.total - std::min(*card.total, card.overhead.value_or(0));
}

}  // namespace memfit

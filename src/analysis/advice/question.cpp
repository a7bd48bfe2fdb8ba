#include "analysis/advice/question.hpp"

#include <algorithm>

#include "models/cards/kernels.hpp"
#include "recording/assumptions.hpp"

namespace memfit::advice {
namespace {

// The smallest fitting card on the other side of the Ampere divide, with the figures of the rerun
// on such a card. Its kernels differ, so a replay of this recording cannot predict it.
std::optional<std::pair<std::string, Figures>> card_with_other_kernels(const Report& report,
                                                                       const Catalogue& catalogue) {
  if (!report.other_kernels || !report.other_kernels->device) {
    return std::nullopt;
  }
  const DeviceReport& device = *report.other_kernels->device;
  const Usage& usage = *device.usage;
  const Bytes reserved =
      std::max(usage.allocated, usage.reserved - std::min(usage.reserved, device.spare_cache));
  const bool is_new = is_ampere_or_later(catalogue.find(report.other_kernels->card).capability);
  for (const CardFit& card : report.cards) {
    if (is_ampere_or_later(catalogue.find(card.id).capability) == is_new && !card.tight) {
      return std::pair(card.id, Figures{Verdict::fits, usage.allocated, reserved,
                                        card.capacity - card.headroom});
    }
  }
  return std::nullopt;
}

// With spare cache, the device that has taken most need not be the one that needs most. The
// report's list holds for all of them.
std::optional<std::vector<std::string>> cards_to_choose_from(const Report& report) {
  if (std::ranges::none_of(report.devices, &DeviceReport::spare_cache)) {
    return std::nullopt;
  }
  std::vector<std::string> ids;
  std::ranges::transform(report.cards, std::back_inserter(ids), &CardFit::id);
  return ids;
}

}  // namespace

const DeviceReport* device_to_advise_on(const Report& report) {
  const auto urgency = [&](const DeviceReport& device) {
    return std::pair(report.oom && torch_index(device.card) == report.oom->device,
                     device.usage->reserved);
  };
  const DeviceReport* chosen = nullptr;
  for (const DeviceReport& device : report.devices) {
    const bool has_figures = device.usage && (report.oom || device.basis != Basis::lower_bound);
    if (has_figures && device.rank == report.rank && device.turn == report.turn &&
        (chosen == nullptr || urgency(device) > urgency(*chosen))) {
      chosen = &device;
    }
  }
  return chosen;
}

Question question_for(const Report& report, const DeviceReport& device,
                      const Catalogue& catalogue) {
  const bool covered = report.oom ? !report.oom->needed_is_lower_bound : report.coverage.complete();
  const bool leaks = report.growth.has_value();
  // The capacity is left unknown if other processes use the card, even in turn, as the replay does
  // not show what a change does to them, or if the job set its own limit, which is not recorded.
  const bool is_shared = device.other_ranks > 0 || report.processes;
  const bool is_metals_limit =
      std::ranges::count(report.assumptions, std::string(Assumed("largest_buffer")),
                         &AssumptionReport::kind) > 0;
  const bool has_own_limit = report.oom && report.oom->own_limit && !is_metals_limit;
  // A change may lower neither a warm start nor the host's part of a shared pool.
  const Bytes warm = device.warm ? device.warm->rise : 0;
  const Bytes host = device.host > 0 && report.host ? report.host->node.value_or(0) : device.host;
  std::optional<Bytes> capacity = is_shared || has_own_limit ? std::nullopt : device.capacity();
  if (capacity && !device.card.overhead) {  // A Mac has no overhead to count the host in.
    *capacity -= std::min(*capacity, device.host);
  }
  return {.device = device.card.index,
          .capacity = capacity,
          .overhead = is_shared || !device.card.overhead
                          ? std::nullopt
                          : std::optional(*device.card.overhead + warm + host),
          .communication = device.communication.value_or(0) + warm,
          .leaks = leaks,
          .growth_line = leaks ? report.growth->location : std::nullopt,
          .outgrows = report.verdict == Verdict::grows || (leaks && report.oom && !covered),
          .whole = covered && !report.sizes_by_memory,
          .several_cards = report.several_cards,
          .sizes_by_memory = report.sizes_by_memory,
          .elsewhere = card_with_other_kernels(report, catalogue),
          .cards = cards_to_choose_from(report)};
}

}  // namespace memfit::advice

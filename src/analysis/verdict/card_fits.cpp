#include "analysis/verdict/card_fits.hpp"

#include <algorithm>
#include <utility>

#include "analysis/verdict/device_reports.hpp"
#include "analysis/verdict/sharing.hpp"
#include "models/cards/kernels.hpp"

namespace memfit {
namespace {

Carryover carryover_of(const Job& job, const DeviceReport& device, const Catalogue& catalogue) {
  const Timeline& process = find_process(job.ranks, device.rank, device.turn)->timeline;
  return {process, process.devices.at(device.card.index), job.uses_several_cards(), catalogue};
}

// The card whose rerun would decide most of the others. Larger is better, as a job that adapts to
// its card is then least constrained.
const Card* best_to_try(const std::vector<const Card*>& cards) {
  const auto best = std::ranges::max_element(cards, {}, [](const Card* card) {
    return std::tuple(is_ampere_or_later(card->capability),
                      !has_large_blas_workspace(card->capability), card->total);
  });
  return best == cards.end() ? nullptr : *best;
}

void add_other_kernels(Report& report, const Job& other, const Catalogue& catalogue) {
  report.other_kernels = OtherKernels{.card = *std::exchange(report.card_to_try, {})};
  if (other.leading().problem || other.leading().ran_out()) {
    return;
  }
  const std::vector<DeviceReport> devices = describe_devices(other, Figures::whole);
  report.other_kernels->complete = coverage_of(other).complete();
  report.other_kernels->device = fullest(devices);
  const CardFits fits(other, devices, catalogue);
  for (CardFit& card : fits.fitting()) {
    if (std::ranges::count(report.cards_not_tried, card.id) > 0) {
      report.cards.push_back(std::move(card));
    }
  }
  std::ranges::stable_sort(report.cards, {}, &CardFit::capacity);
  const std::vector<const Card*> still = fits.not_tried();
  std::erase_if(report.cards_not_tried, [&](const std::string& id) {
    return std::ranges::count(still, id, &Card::id) == 0;
  });
}

}  // namespace

CardFits::CardFits(const Job& job, const std::vector<DeviceReport>& devices,
                   const Catalogue& catalogue)
    : job_(job),
      catalogue_(catalogue),
      device_(fullest(devices)),
      carryover_(carryover_of(job, device_, catalogue)),
      coverage_(coverage_of(job)) {
  for (const DeviceReport& device : devices) {
    if (device.card.kind == device_.card.kind) {
      need_if_copied_ =
          std::max(need_if_copied_, device.need() - device.projected + device.projected_if_copied);
    }
  }
  for (const RankOutcome& rank : job.ranks) {
    for (const auto& [index, device] : rank.timeline.devices) {
      const std::optional<Growth> growth =
          rank.stopped_by == StoppedBy::end ? std::nullopt : find_leak(rank.timeline, device);
      if (growth) {
        growths_.push_back(*growth);
      }
    }
  }
}

bool CardFits::outgrows(Bytes room) const {
  return std::ranges::any_of(growths_, [&](const Growth& growth) {
    return growth.step_beyond(room) <= last_step_of(job_.leading().timeline);
  });
}

std::vector<CardFit> CardFits::fitting() const {
  std::vector<CardFit> cards;
  if (job_.sizes_by_memory() || coverage_.shortfalls.contains(Shortfall::overflow)) {
    return cards;
  }
  // Each other process on the card has a context too, which may be larger on another card.
  const std::size_t others = device_.other_ranks > 0 ? most_at_once(job_.ranks) - 1 : 0;
  const Bytes context = device_.card.overhead.value_or(0) - device_.communication.value_or(0);
  for (const Card& card : catalogue_.cards()) {
    const Bytes rise = std::max(carryover_.overhead_on(card).likely, context) - context;
    const std::optional<Room> room = carryover_.room_on(card, device_.need() + others * rise);
    if (room && !outgrows(device_.usage->taken + device_.projected - device_.spare_cache +
                          room->headroom)) {
      const bool holds_copies = need_if_copied_ <= device_.need() + room->beyond_margin;
      cards.push_back(
          {card.id, card.total, room->headroom, room->tight, coverage_.complete() && holds_copies});
    }
  }
  return cards;
}

// A newer card may need far less, with fused attention. An older one has nothing that saves memory.
std::vector<const Card*> CardFits::not_tried() const {
  std::vector<const Card*> cards;
  for (const Card& card : catalogue_.cards()) {
    const bool may_fit =
        carryover_.from_old_card() || device_.need() + card.overhead.likely <= card.total;
    if (carryover_.can_run_on(card) && !carryover_.holds_on(card) && may_fit &&
        !job_.sizes_by_memory()) {
      cards.push_back(&card);
    }
  }
  return cards;
}

std::optional<Bytes> CardFits::most_room() const {
  const Bytes beside = device_.other_ranks + device_.communication.value_or(0);
  std::optional<Bytes> most;
  for (const Card& card : catalogue_.cards()) {
    if (carryover_.can_run_on(card)) {
      const Bytes room =
          card.total - std::min(card.total, carryover_.overhead_on(card).likely + beside);
      most = std::max(most.value_or(0), room);
    }
  }
  return most;
}

void add_cards(Report& report, const CardFits& fits, const std::optional<Job>& other,
               const Catalogue& catalogue) {
  report.cards = fits.fitting();
  const std::vector<const Card*> not_tried = fits.not_tried();
  for (const Card* card : not_tried) {
    report.cards_not_tried.push_back(card->id);
  }
  if (const Card* card = best_to_try(not_tried)) {
    report.card_to_try = card->id;
    if (other) {
      add_other_kernels(report, *other, catalogue);
    }
  }
}

}  // namespace memfit

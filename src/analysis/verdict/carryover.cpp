#include "analysis/verdict/carryover.hpp"

#include <algorithm>

#include "analysis/verdict/device_reports.hpp"
#include "models/cards/kernels.hpp"
#include "recording/number.hpp"

namespace memfit {
namespace {

constexpr int kAssumedCapability = 80;  // Of a card that neither the run nor the catalogue knows.
// A workspace of 32 MiB needs a segment of its own, where one of 8.125 may have shared one.
constexpr Bytes kLargerBlasWorkspace = 4;
// Kernels size their scratch by the card's multiprocessors, which can cost one more segment.
constexpr Bytes kScratchMargin = 20 * kMiB;
// One part in this many of the need. Another attention kernel keeps much the same tensors, but cuts
// the cache up in other places.
constexpr Bytes kOtherAttentionMargin = 20;

int capability_of(const Timeline& process, const Card* known) {
  const int otherwise = known == nullptr ? kAssumedCapability : known->capability;
  return static_cast<int>(number(process.property("capability")).value_or(otherwise));
}

}  // namespace

Carryover::Carryover(const Timeline& process, const DeviceTimeline& device, bool several_cards,
                     const Catalogue& catalogue)
    : own_(device.card),
      capability_(capability_of(process, catalogue.match(own_.name))),
      architectures_(process.property("torch_architectures")),
      several_cards_(several_cards),
      used_attention_(process.properties.contains("attention")),
      spare_cache_(device.peak_taken + device.projected_rise() - device.need()),
      other_cache_(process.skipped_other_sizes || device.least_taken),
      blas_workspaces_(device.peak_blas_workspaces),
      communication_(communication_of(process, device).value_or(0)),
      use_(device.use.value_or(driver::Use::typical())),
      levels_{.peak_taken = device.peak_taken,
              .projections = device.projections,
              .peak_with_host = device.peak_with_host} {
  used_cudnn_attention_ =
      used_attention_ && std::ranges::count(process.properties.at("attention"), "cuDNN") > 0;
  // A recording of format 1 has only NCCL's bytes, which were those of its rings.
  if (const Card* own = catalogue.match(own_.name); own != nullptr && !device.use) {
    const Bytes ring = (has_nvlink(own->capability, own->name) ? 288 : 24) * kMiB;
    use_[Resource::nccl_rings] = (communication_ + ring - 1) / ring;
  }
}

// An integrated card is the only one of its machine.
bool Carryover::can_run_on(const Card& card) const {
  return own_.kind == DeviceKind::cuda && !(several_cards_ && card.integrated) &&
         (architectures_.empty() || kernels_for(card.capability, architectures_));
}

// cuDNN's attention takes inputs that other cards have no fused kernel for.
bool Carryover::holds_on(const Card& card) const {
  const bool loses_cudnn_attention = used_cudnn_attention_ &&
                                     prefers_cudnn_attention(capability_) &&
                                     !prefers_cudnn_attention(card.capability);
  return can_run_on(card) && !loses_cudnn_attention &&
         is_ampere_or_later(card.capability) == is_ampere_or_later(capability_);
}

std::optional<Room> Carryover::room_on(const Card& card, Bytes need) const {
  const Overhead overhead = overhead_on(card);
  const Bytes margin = margin_on(card, need);
  if (!holds_on(card) || need + overhead.likely + margin > card.total) {
    return std::nullopt;
  }
  const Bytes headroom = card.total - overhead.likely - need;
  return Room{headroom, headroom - margin, need + overhead.high > card.total};
}

bool Carryover::from_old_card() const { return !is_ampere_or_later(capability_); }

Overhead Carryover::overhead_on(const Card& card) const {
  const bool larger_workspaces =
      has_large_blas_workspace(card.capability) && !has_large_blas_workspace(capability_);
  const Bytes blas = larger_workspaces ? kLargerBlasWorkspace * blas_workspaces_ : 0;
  const Overhead nccl = driver::communication(card, use_);
  const auto more = [&](Bytes size) { return size - std::min(size, communication_); };
  const Bytes host = card.shared_pool() ? levels_.host_share(card.total, *card.shared_pool()) : 0;
  const Bytes kept = blas + (card.shared_pool() ? spare_cache_ : 0);
  return driver::context(card, use_) + Overhead{kept, kept, kept} +
         Overhead{more(nccl.low), more(nccl.likely), more(nccl.high)} +
         Overhead{host, host, host + host / HostReport::kMargin};
}

Bytes Carryover::margin_on(const Card& card, Bytes need) const {
  if (card.name == own_.name && own_.limited) {
    return 0;
  }
  const bool other_attention = used_attention_ && card.capability != capability_;
  return (card.name == own_.name ? 0 : kScratchMargin) +
         (other_attention ? need / kOtherAttentionMargin : 0) +
         (other_cache_ ? need / kOtherCacheMargin : 0);
}

Overhead overhead_for(const DeviceTimeline& device, const Card& card) {
  return device.use && card.backend == DeviceKind::cuda
             ? driver::context(card, *device.use) + driver::communication(card, *device.use)
             : card.overhead;
}

std::vector<std::string> cards_for_live_job(const std::string& own, int capability, Bytes need,
                                            Bytes blas_workspaces, const Catalogue& catalogue) {
  // Nothing has watched its kernels, so it is taken to use attention.
  const Timeline job{
      .properties = {{"capability", {std::to_string(capability)}}, {"attention", {""}}}};
  const DeviceTimeline device{.card = {.name = own, .limited = true},
                              .peak_blas_workspaces = blas_workspaces};
  const Carryover carryover(job, device, false, catalogue);
  std::vector<std::string> ids;
  for (const Card& card : catalogue.cards()) {
    if (const std::optional<Room> room = carryover.room_on(card, need); room && !room->tight) {
      ids.push_back(card.id);
    }
  }
  return ids;
}

}  // namespace memfit

// What a run on one NVIDIA card says about another. Every claim that names a card goes through it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/timeline/timeline.hpp"
#include "models/cards/catalogue.hpp"

namespace memfit {

/// The margin, as one part in this many of the need, where a card would cut the cache up in other
/// places: for batches of sizes that were not run, or because it frees the spare cache.
inline constexpr Bytes kOtherCacheMargin = 10;

/// How a card holds a job.
struct Room {
  Bytes headroom = 0;       // Beside the likeliest overhead.
  Bytes beyond_margin = 0;  // The same, less the margin for what the run cannot tell.
  bool tight = false;       // The largest overhead would use it up.
};

class Carryover {
 public:
  Carryover(const Timeline& process, const DeviceTimeline& device, bool several_cards,
            const Catalogue& catalogue);

  /// Whether the job could be started there at all.
  [[nodiscard]] bool can_run_on(const Card& card) const;
  /// Whether the job can run there, and would make much the same requests as in this run.
  [[nodiscard]] bool holds_on(const Card& card) const;
  /// The room left on a card by `need`, which excludes the context. Empty if it does not fit, or
  /// unless `holds_on(card)`.
  [[nodiscard]] std::optional<Room> room_on(const Card& card, Bytes need) const;
  /// Whether the run was on a card before Ampere.
  [[nodiscard]] bool from_old_card() const;

  /// What the card would add to the run's need: its context, larger buffers for cuBLAS and
  /// NCCL and, if it is integrated, the host's share and the spare cache, which the host cannot
  /// have.
  [[nodiscard]] Overhead overhead_on(const Card& card) const;
  /// A safety margin on top of the overhead, for differences between the cards' kernels.
  [[nodiscard]] Bytes margin_on(const Card& card, Bytes need) const;

 private:
  record::Device own_;
  int capability_;
  std::string architectures_;
  bool several_cards_;
  bool used_attention_;
  bool used_cudnn_attention_ = false;
  Bytes spare_cache_;
  bool other_cache_;
  Bytes blas_workspaces_;
  Bytes communication_;
  driver::Use use_;
  DeviceTimeline levels_;  // Only its peaks.
};

/// What the driver and NCCL would take for a device's work on `card`.
Overhead overhead_for(const DeviceTimeline& device, const Card& card);

/// The cards with room to spare for a job that is running on `own` and has reserved `need`.
std::vector<std::string> cards_for_live_job(const std::string& own, int capability, Bytes need,
                                            Bytes blas_workspaces, const Catalogue& catalogue);

}  // namespace memfit

// The answer about a job. docs/report.md describes it as users see it.
#pragma once

#include <array>
#include <charconv>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/usage.hpp"

namespace memfit {

enum class Verdict : std::uint8_t { fits, oom, grows, unknown };
enum class Engine : std::uint8_t { virtual_gpu, tracer, measured, snapshot };
enum class Basis : std::uint8_t { predicted, modelled, measured, lower_bound };
enum class StoppedBy : std::uint8_t { end, settled, limit, oom, error, overflow };

/// Why the verdict is unknown. The kinds are those of `record::Gap`, and the ways a job can fail.
struct Problem {
  std::string kind;
  std::string detail;
  std::optional<Location> location;
  std::optional<std::uint32_t> rank;  // Whose fault it is, in a job of several.
};

struct DeviceReport {
  record::Device card;
  std::uint32_t rank = 0;
  std::optional<Usage> usage;  // Empty where the job failed, since part of a peak is no answer.
  Basis basis = Basis::predicted;
  std::optional<Bytes> reserved_lagging;  // If blocks wait for other streams until the host does.
  Bytes other_ranks = 0;  // The peaks and contexts of other ranks on this card, as if at once.
  std::optional<Bytes> communication;  // NCCL's share of the smallest overhead.

  [[nodiscard]] std::optional<Bytes> capacity() const {
    return card.limited ? card.total : std::nullopt;
  }
  /// What any card would have to hold beside its own context.
  [[nodiscard]] Bytes need() const {
    return (usage ? usage->taken : 0) + other_ranks + communication.value_or(0);
  }
  /// What the vendor's tool would show for the job, with the smallest overhead.
  [[nodiscard]] std::optional<Bytes> total() const {
    return usage && card.overhead_low
               ? std::optional(usage->taken + other_ranks + *card.overhead_low)
               : std::nullopt;
  }
  [[nodiscard]] bool tight() const {
    return capacity() && total() &&
           usage->taken + other_ranks + card.overhead_high.value_or(0) > capacity();
  }
};

struct OomReport {
  std::uint32_t rank = 0;
  std::uint32_t device = 0;
  std::uint64_t step = 0;
  Stage stage = Stage::setup;
  std::optional<Location> location;
  std::optional<Bytes> requested;  // Empty when no card was chosen and none is large enough.
  Bytes allocated = 0;
  Bytes reserved = 0;
  bool fragmentation = false;
  bool own_limit = false;  // The job had capped its memory below the card's.
  bool caught = false;
  std::optional<Bytes> needed;
  std::optional<std::string> smallest_card;
};

struct GrowthReport {
  Bytes per_step = 0;
  std::optional<std::uint64_t> oom_at_step;  // Empty where the capacity is unknown.
  std::optional<Location> location;
  std::uint32_t rank = 0;
};

struct AssumptionReport {
  std::string kind;
  std::optional<Location> location;
  std::uint64_t count = 0;
};

/// Always modelled: another card may pick other kernels.
struct CardFit {
  std::string id;
  Bytes capacity = 0;
  Bytes headroom = 0;
  bool tight = false;
};

/// The value of a property that is a whole number.
inline std::optional<std::uint64_t> number(const std::string& text) {
  std::uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc{} ? std::optional(value) : std::nullopt;
}

inline constexpr std::array kEngineNames = {"virtual-gpu", "tracer", "measured", "snapshot"};
inline constexpr std::array kBasisNames = {"predicted", "modelled", "measured", "lower-bound"};

struct Report {
  Verdict verdict = Verdict::unknown;
  Engine engine = Engine::virtual_gpu;
  std::optional<Problem> problem;
  std::optional<std::string> recording;  // The file of the process that the report is about.
  std::optional<std::string> unlimited_recording;  // Of the same rank, after it ran out.
  std::map<std::string, std::vector<std::string>> properties;
  std::uint64_t steps = 0;  // The job's own count, with those that were skipped.
  std::uint64_t steps_skipped = 0;
  StepKind step_kind = StepKind::forward;
  StoppedBy stopped_by = StoppedBy::error;
  std::optional<Location> stopped_at;
  bool backward_seen = false;
  bool evaluation_seen = false;
  std::uint32_t rank = 0;  // Of the process that the report is about.
  std::uint32_t world_size = 1;
  std::uint32_t ranks_seen = 1;
  std::vector<DeviceReport> devices;
  std::vector<std::vector<std::size_t>> groups;  // Places in `devices`, the fullest first.
  std::optional<OomReport> oom;
  std::optional<GrowthReport> growth;
  std::vector<AssumptionReport> assumptions;
  std::vector<CardFit> cards;  // That should hold the job, smallest first.
};

}  // namespace memfit

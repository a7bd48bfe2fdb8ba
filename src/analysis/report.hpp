// The answer about a job. docs/reference/report.md describes it as users see it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/advice/advice.hpp"
#include "analysis/ledger/comparison.hpp"
#include "analysis/ledger/oom_message.hpp"
#include "analysis/timeline/usage.hpp"
#include "analysis/verdict/coverage.hpp"
#include "recording/number.hpp"

namespace memfit {

/// Why the verdict is unknown. The kinds are those of `record::Gap`, and the ways a job can fail.
struct Problem {
  std::string kind;
  std::string detail;
  std::optional<Location> location;
  std::optional<std::uint32_t> rank;  // Whose fault it is, in a job of several.
};

struct HostHolder {
  std::optional<Location> location;
  HostPart part = HostPart::tensors;
  Bytes size = 0;
  std::uint64_t blocks = 0;
};

/// The host RAM of the rank that takes most, and of its machine.
struct HostReport {
  /// A predicted figure may be off by one part in this many.
  static constexpr Bytes kMargin = 10;

  std::uint32_t rank = 0;
  Basis basis = Basis::modelled;
  Bytes peak = 0;
  std::optional<Bytes> node;  // Empty where other ranks of the machine were not watched.
  std::uint64_t ranks = 1;    // In `node`.
  std::optional<Bytes> capacity;
  bool tight = false;
  HostParts at_peak{};
  std::optional<std::uint64_t> step;
  std::optional<Location> location;
  std::vector<HostHolder> holders;
  std::vector<HostRise> rises;
};

/// How a snapshot's history starts and ends on one device.
struct Ends {
  Bytes start_allocated = 0;
  Bytes start_reserved = 0;
  Bytes end_allocated = 0;
  Bytes end_reserved = 0;
  std::vector<Holder> end_holders;
};

/// A compiled job's second start, on the cache that its first one has left.
struct WarmStart {
  Bytes allocated = 0;
  Bytes reserved = 0;
  Bytes rise = 0;  // How much more it takes from the driver than the first.
};

struct DeviceReport {
  record::Device card;
  std::uint32_t rank = 0;
  std::uint32_t turn = 0;      // As in `RankOutcome`.
  std::optional<Usage> usage;  // Empty where the job failed, since part of a peak is no answer.
  Basis basis = Basis::predicted;
  /// The peak reserve if blocks used on other streams stay busy until the host synchronises.
  std::optional<Bytes> reserved_lagging;
  Bytes other_ranks = 0;  // What other processes take of this card meanwhile, with their contexts.
  std::optional<Bytes> communication;  // NCCL's share of the overhead.
  Bytes host = 0;  // What the host takes of an integrated card's capacity, at their common peak.
  Bytes overhead_rise = 0;  // Of a measured job, after its first steps.
  std::optional<WarmStart> warm;
  Bytes projected = 0;            // How far what skipped iterations would have kept lifts the peak.
  Bytes projected_if_copied = 0;  // The same, if it is held `kProjectedCopies` times.
  Bytes spare_cache = 0;    // The part of `segments` that PyTorch would free on a smaller card.
  std::size_t streams = 0;  // That blocks were allocated on. Each has a cache of its own.
  std::optional<Ends> ends;
  std::optional<LoggedOom> logged;  // In place of `usage`, for a log.

  [[nodiscard]] std::optional<Bytes> capacity() const {
    return card.limited ? card.total : std::nullopt;
  }
  /// The job's segments at their most, over all its steps, starts and ranks.
  [[nodiscard]] Bytes segments() const {
    return (usage ? usage->taken : 0) + projected + other_ranks + (warm ? warm->rise : 0);
  }
  /// What any card would have to hold beside its own context.
  [[nodiscard]] Bytes need() const { return segments() - spare_cache + communication.value_or(0); }
  /// What it takes of the card. Unless that is integrated, the vendor's tool would show this.
  [[nodiscard]] std::optional<Bytes> total() const {
    return usage && card.overhead ? std::optional(segments() + host + *card.overhead)
                                  : std::nullopt;
  }
  /// What the card must hold.
  [[nodiscard]] std::optional<Bytes> needed() const {
    return total() ? std::optional(*total() - spare_cache) : std::nullopt;
  }
  /// The same with what is modelled at the top of its range.
  [[nodiscard]] Bytes most() const {
    return segments() - spare_cache + host + host / HostReport::kMargin +
           card.overhead_high.value_or(0);
  }
  [[nodiscard]] bool tight() const { return capacity() && total() && most() > capacity(); }
};

/// Failed requests from one line, which the job caught. The figures are of the first.
struct SurvivedOom {
  std::uint32_t device = 0;
  std::uint64_t step = 0;
  Stage stage = Stage::setup;
  std::optional<Location> location;
  Bytes requested = 0;
  std::uint64_t count = 0;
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
  bool own_limit = false;          // The job had capped its memory below the card's.
  bool outside_allocator = false;  // A library's own request failed, and the cache had the room.
  bool on_host = false;  // The host's RAM ran out, or took what an integrated card lacked.
  bool caught = false;
  /// The live memory that the job goes on to need, if that is why the cause is not fragmentation.
  std::optional<Bytes> later_live;
  std::optional<Bytes> needed;
  bool needed_is_lower_bound = true;
  std::optional<std::string> smallest_card;
  std::vector<SurvivedOom> survived;
  std::optional<Location> in_library;
  std::vector<KeeperShare> keepers;
  bool private_pool = false;  // It would have fitted in what a private pool has free.
  std::optional<Coverage> unlimited_coverage;  // Of the run without a limit.
  std::optional<LoggedOom> logged;
};

struct GrowthReport {
  std::optional<Bytes> per_step;  // Empty for a loop that makes no steps, such as an evaluation.
  /// Empty where the capacity is unknown, or the job ends before.
  std::optional<std::uint64_t> oom_at_step;
  std::optional<Location> location;
  std::uint32_t rank = 0;
  std::optional<KeeperShare> keeper;
};

struct AssumptionReport {
  std::string kind;
  std::optional<Location> location;
  std::uint64_t count = 0;
  std::optional<std::string> detail;
};

/// Always modelled: another card may pick other kernels.
struct CardFit {
  std::string id;
  Bytes capacity = 0;
  Bytes headroom = 0;
  bool tight = false;
  bool complete = true;  // False if it is only known to hold what was seen of the job.
};

/// The same job without a limit, on a card with other kernels.
struct OtherKernels {
  std::string card;
  bool complete = false;
  std::optional<DeviceReport> device;  // The fullest. Empty if the job failed there.
};

/// Of a job whose cards are used by more processes than it has ranks.
struct ProcessesReport {
  std::size_t count = 0;
  std::size_t at_once = 0;  // The most that lived at the same time.
  std::string command;      // Of the one that the report is about.
};

/// How far an inference engine has got. `loaded` is once it has run its largest batches.
enum class ServerStage : std::uint8_t { configured, starting, started, loaded };
inline constexpr std::array kServerStageNames = {"configured", "starting", "started", "loaded"};

/// In tokens, but for `size`.
struct KvCache {
  std::uint64_t low = 0;
  std::uint64_t likely = 0;  // On a cold start.
  std::uint64_t high = 0;
  Bytes size = 0;  // Of `low`, on one card.
  std::optional<std::uint64_t> warm;
};

/// An inference engine. Its sizes are those of its fullest card, and empty until it has started.
struct ServingReport {
  std::string engine;
  std::string version;
  ServerStage stage = ServerStage::configured;
  std::optional<std::string> refusal;  // The engine's own reason for not starting.
  std::optional<KvCache> cache;
  bool sizes_by_free_memory = false;
  std::optional<std::uint64_t> length;  // Of the longest request, in tokens.
  std::optional<std::uint64_t> sequences;
  std::optional<std::uint64_t> batch_tokens;
  std::optional<Bytes> weights;
  std::optional<Bytes> activations;
  std::optional<Bytes> graphs;
  std::optional<Bytes> driver;

  /// How many of the longest requests the cache is sure to hold.
  [[nodiscard]] std::optional<double> concurrency() const {
    if (!cache || length.value_or(0) == 0) {
      return std::nullopt;
    }
    return static_cast<double>(cache->low) / static_cast<double>(length.value_or(1));
  }
};

struct Report {
  Verdict verdict = Verdict::unknown;
  Engine engine = Engine::virtual_gpu;
  std::optional<Problem> problem;
  std::optional<std::string> card;  // The card that the job was judged against.
  std::optional<bool> shares_host_memory;
  bool is_from_unlimited_run = false;  // The job ran out, so the figures are from the rerun.
  std::map<std::string, std::vector<std::string>> properties;
  std::uint64_t steps = 0;  // The job's own count, with those that were skipped.
  Coverage coverage;
  bool tight = false;
  bool several_cards = false;
  bool sizes_by_memory = false;  // The job fits itself to the card, so its need depends on that.
  std::uint32_t rank = 0;        // Of the process that the report is about.
  std::uint32_t turn = 0;
  std::uint32_t world_size = 1;
  std::uint32_t ranks_seen = 1;
  std::optional<ProcessesReport> processes;
  std::vector<DeviceReport> devices;
  std::vector<std::vector<std::size_t>> groups;  // Indices of similar `devices`, fullest first.
  std::optional<HostReport> host;
  std::optional<OomReport> oom;
  std::optional<GrowthReport> growth;
  std::optional<ServingReport> serving;
  std::vector<AssumptionReport> assumptions;
  std::vector<CardFit> cards;  // Cards that should hold the job, smallest first.
  /// Cards that might hold the job, but whose kernels differ from those of every run so far.
  std::vector<std::string> cards_not_tried;
  std::optional<std::string> card_to_try;  // A rerun on it would decide `cards_not_tried`.
  std::optional<OtherKernels> other_kernels;
  std::map<std::size_t, Account> accounts;  // By index in `devices`.
  std::vector<advice::Advice> advice;
  std::vector<OomReport> logged_ooms;  // Of a log: the last of each device.
  std::size_t messages = 0;            // The number of out-of-memory messages in a log.
};

}  // namespace memfit

#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "recorder/loops/footprint.hpp"
#include "recording/records.hpp"

namespace memfit::loops {

/// The live blocks that one Python stack has allocated, in requested bytes.
struct Held {
  std::uint64_t blocks = 0;
  Bytes bytes = 0;
};

/// What is live at one moment, indexed by `StackId`.
using Level = std::vector<Held>;

/// What one iteration of a loop did to the devices' memory. Bytes are as requested, and summed over
/// the devices.
struct Iteration {
  std::uint64_t signature = 0;  // A hash of its requests, without those of nested loops.
  std::uint64_t requests = 0;
  std::uint64_t calls = 0;  // Forward calls, backward passes and optimizer steps.
  std::set<std::uint64_t> models;
  Bytes own_peak = 0;  // The most that it held of the blocks that it allocated itself.
  Bytes peak = 0;
  Bytes inherited_at_peak = 0;  // The part of `peak` that is older than the iteration.
  Bytes fullest = 0;            // The peak of the fullest device.
  Bytes collected = 0;          // The net rise in collected blocks.
  Bytes all_collected = 0;      // All collected bytes when the iteration ended.
  std::int64_t projected = 0;   // The net rise in what nested loops have projected outside lists.
  bool reserve_rose = false;
  Level start;  // These three leave out collected blocks.
  Level end;
  Held older;  // The part of `end` that is older than the iteration.
  Footprint footprint;
};

/// Measures the iterations of the loops that are running, which nest.
///
/// A block is *collected* once the job has appended it to a list in a way that memfit can repeat
/// for skipped iterations. Growth is *projected* when skipped iterations would have kept memory
/// that the process does not hold.
class IterationMeter {
 public:
  void allocated(const record::Allocation& block);
  /// Returns the device whose projected growth this has ended, if any.
  std::optional<std::uint32_t> freed(Address address);
  void reserved(std::uint32_t device, Bytes size);
  /// `model` identifies the module of a forward call, and is 0 for the other phases.
  void called(std::uint64_t model);

  /// What the loop has fetched since its last iteration ended counts as the next one's own.
  void begin(bool is_iteration = false);
  /// The levels are left empty unless `with_levels`, since copying them is not free.
  Iteration end(bool with_levels);
  /// Takes the level at which the innermost iteration starts.
  void note_start() { open_.back().seen.start = uncollected_; }

  /// Returns the block's size, or 0 if it is unknown or collected already.
  Bytes collect(Address address);
  /// For a block in a list that memfit can no longer follow.
  void uncollect(Address address);
  /// Adds projected growth, which is dropped once the stack `witness` has freed half of what it
  /// holds now. Returns the device. `in_lists` is the part that a forecast counts by itself.
  std::uint32_t project(StackId witness, std::int64_t change, std::int64_t in_lists = 0);

  [[nodiscard]] Bytes projected(std::uint32_t device) const;
  [[nodiscard]] bool projects() const { return !projections_.empty(); }
  [[nodiscard]] Bytes collected() const { return collected_; }
  [[nodiscard]] Bytes live() const { return live_; }
  /// The most that has been live. 0 with several devices, whose sum says nothing of each.
  [[nodiscard]] Bytes peak_of_only_device() const { return has_several_devices_ ? 0 : peak_; }
  [[nodiscard]] Bytes most_reserved() const;
  /// Rises with every request and call.
  [[nodiscard]] std::uint64_t activity() const { return requests_ + calls_; }
  [[nodiscard]] std::uint64_t calls() const { return calls_; }
  [[nodiscard]] Bytes fullest() const { return std::ranges::max(on_device_); }
  [[nodiscard]] StackId last_collected() const { return last_collected_; }
  [[nodiscard]] std::uint32_t device_of(StackId stack) const;

 private:
  struct Block {
    Bytes size = 0;
    std::uint64_t number = 0;  // How many requests came before it.
    StackId stack = 0;
    std::uint32_t device = 0;
    bool collected = false;
  };
  struct Open {
    Iteration seen;
    std::uint64_t requests_before = 0;
    std::uint64_t calls_before = 0;
    Bytes collected_before = 0;
    std::int64_t projected_before = 0;
    Bytes own = 0;
    std::uint64_t first_own = 0;  // The number of the oldest block that counts as its own.
    /// `requests_` and `collected_` when the last nested iteration ended.
    std::uint64_t inner_ended_at = 0;
    Bytes collected_then = 0;
  };
  struct Projection {
    Bytes size = 0;
    Bytes in_lists = 0;
    Bytes witness_held = 0;
  };

  [[nodiscard]] std::int64_t projected_outside_lists() const;
  void note_older_blocks(Iteration& seen) const;

  std::unordered_map<Address, Block> blocks_;
  std::vector<Open> open_;
  Level all_;
  Level uncollected_;
  std::vector<std::uint32_t> devices_;  // On which each stack last allocated.
  std::map<StackId, Projection> projections_;
  std::array<Bytes, kMaxDevices> on_device_{};
  std::array<Bytes, kMaxDevices> peak_reserved_{};
  std::array<Bytes, kMaxDevices> reserved_{};
  Bytes live_ = 0;
  Bytes peak_ = 0;
  Bytes collected_ = 0;
  std::uint64_t requests_ = 0;
  std::uint64_t calls_ = 0;
  StackId last_collected_ = 0;
  bool has_several_devices_ = false;
};

}  // namespace memfit::loops

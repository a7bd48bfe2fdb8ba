#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <vector>

#include "recorder/loops/footprint.hpp"
#include "recorder/loops/sizes.hpp"

namespace memfit::loops {

/// Which paths of an inner loop could raise the job's peak by falling on its largest batch, or on a
/// fuller list.
///
/// An evaluation every 39 steps falls on another batch in each epoch, and that batch's tensors may
/// still be alive. The forecast of the loop over epochs does not know the batches, so such an epoch
/// must run. One object serves all executions of the inner loop.
class Pairings {
 public:
  /// `path` is any number that stays with the path from one execution to the next.
  void ran(std::uint64_t index, std::uint64_t path, const Sizes& sizes, const Footprint& footprint);

  /// Tells what the job's lists held at the end of a run.
  void held(std::uint64_t path, Bytes in_lists) {
    fullest_[path] = std::max(fullest_[path], in_lists);
  }
  [[nodiscard]] Bytes fullest(std::uint64_t path) const { return value_of(fullest_, path); }

  /// Whether the largest batch has come at different places in two executions.
  [[nodiscard]] bool is_shuffled() const;

  /// Whether the path might pass `peak`, the most that the job has had live, with or after a larger
  /// batch than it has met. It errs towards yes, which only costs time.
  [[nodiscard]] bool is_open(std::uint64_t path, Bytes peak) const;

 private:
  using ByStack = std::map<StackId, Bytes>;
  struct Run {
    Sizes sizes;
    Footprint footprint;
  };
  /// Each size and each stack's share at its largest, over some runs.
  struct Largest {
    void add(const Run& run);

    Sizes sizes;
    ByStack own;
    ByStack kept;  // Of its own, at its end.
    ByStack left_over;
  };
  struct Record {
    std::deque<Run> runs;  // The latest.
    Largest largest;
  };

  [[nodiscard]] Sizes unmet_sizes(const Record& path) const;
  [[nodiscard]] std::vector<StackId> extra_stacks(const Record& path) const;
  [[nodiscard]] Bytes more_kept(const Record& path, const ByStack& extras) const;
  [[nodiscard]] Bytes bound(const Record& path, const Run& run, const ByStack& extras,
                            bool has_met_largest) const;
  static Bytes with_largest_batch(const Record& path, StackId stack, const Sizes& unmet);

  std::map<std::uint64_t, Record> paths_;
  std::map<std::uint64_t, Bytes> fullest_;
  Largest largest_;
  /// For each size of an execution's first batch: its largest there, and that batch's index.
  using Places = std::map<std::uint64_t, std::pair<std::int64_t, std::uint64_t>>;
  Places places_;
  Places earlier_places_;  // In the execution before.
  bool was_shuffled_ = false;
  std::set<StackId> lingering_;  // Their blocks have outlasted the iteration after their own.
  Bytes floor_ = 0;              // These two are of the last run.
  ByStack older_;
};

}  // namespace memfit::loops

#pragma once

#include <cstdint>
#include <vector>

#include "recorder/loops/sizes.hpp"

namespace memfit::loops {

/// One figure for an iteration's start, and one for its end.
struct Ends {
  std::int64_t start = 0;
  std::int64_t end = 0;
};

/// How far iterations that are alike have peaked above the memory that the job kept.
///
/// An evaluation or a large batch that has run before still sets a new peak when it comes again on
/// top of a leak or a fuller buffer. Its peak may lie before or after what the iteration itself
/// keeps or frees, so the rise is measured from both of its ends.
class HighWater {
 public:
  /// `previous` is the input before its own, which may still have been alive. `own` is the part
  /// of `peak` that the iteration allocated.
  void add(const Sizes& previous, const Sizes& sizes, Ends kept, std::int64_t peak, Bytes own);

  /// The rise for such an input: the least of the runs whose inputs were no smaller, or else the
  /// most of all. A size larger than any that has run is taken for an index, and left out.
  [[nodiscard]] Ends most(const Sizes& previous, const Sizes& sizes) const;
  /// The rise with any input. Unless the runs agree on it, that may take nothing of its own.
  [[nodiscard]] Ends least() const;
  /// The most that the job has kept at the start of a run.
  [[nodiscard]] std::int64_t fullest() const { return fullest_; }
  [[nodiscard]] std::int64_t peak() const { return peak_; }

 private:
  struct Run {
    Sizes previous;
    Sizes sizes;
    Ends rise;
  };

  std::vector<Run> runs_;  // Without those that a later one tells as much as.
  Sizes largest_;
  std::size_t count_ = 0;
  Ends least_;  // These two are over all runs.
  Ends most_;
  Bytes most_own_ = 0;
  std::int64_t fullest_ = 0;
  std::int64_t peak_ = 0;
};

}  // namespace memfit::loops

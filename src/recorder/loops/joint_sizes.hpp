#pragma once

#include <deque>
#include <set>
#include <vector>

#include "recorder/loops/footprint.hpp"
#include "recorder/loops/sizes.hpp"

namespace memfit::loops {

/// Finds the inputs whose sizes are large together, although none is the largest of its kind.
///
/// With a source and a target, the batch that needs most may have neither the longest source nor
/// the longest target. Where one size explains the need, as a padded length does, nothing is looked
/// for.
class JointSizes {
 public:
  /// `peak` is the most that was live in the run.
  void add(const Sizes& sizes, const Footprint& footprint, Bytes peak);

  /// Whether two of the sizes, or all of them, are together larger than in any run.
  [[nodiscard]] bool are_new(const Sizes& sizes) const;

 private:
  struct Run {
    Sizes sizes;
    std::map<StackId, Bytes> held;
  };

  void compare(const Run& earlier, const Run& later, Bytes negligible);

  std::deque<Run> runs_;         // The latest.
  std::vector<Sizes> frontier_;  // The inputs that no other covers.
  std::set<std::uint64_t> varying_;
  std::set<std::uint64_t> explaining_;  // Sizes that rise and fall with all that the runs held.
};

}  // namespace memfit::loops

#pragma once

#include <algorithm>
#include <vector>

namespace memfit::loops {

/// Two sizes that both bear on an iteration's need.
struct SizePair {
  double first = 0;
  double second = 0;
};

/// Whether `pair` lies under the upper hull of `pairs`. Memory is convex in the two sizes, so it is
/// greatest at a corner of that hull.
inline bool within_hull(const std::vector<SizePair>& pairs, SizePair pair) {
  for (const SizePair right : pairs) {
    if (right.first < pair.first) {
      continue;
    }
    const auto passes_above = [&](SizePair left) {
      return left.first < pair.first &&
             (pair.second - left.second) * (right.first - left.first) <=
                 (right.second - left.second) * (pair.first - left.first);
    };
    if (right.second >= pair.second || std::ranges::any_of(pairs, passes_above)) {
      return true;
    }
  }
  return false;
}

}  // namespace memfit::loops

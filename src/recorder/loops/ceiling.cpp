#include "recorder/loops/ceiling.hpp"

#include <algorithm>

namespace memfit::loops {
namespace {

constexpr Bytes kOutdated = 50;  // The sizes are forgotten when live bytes rise by one such part.

}  // namespace

void Ceiling::ran(const Turn& turn, const Iteration& seen, Bytes live) {
  const bool is_steady = turn.path == turn.previous;
  if (turn.ran_new_code || (is_steady && live > level_ + level_ / kOutdated)) {
    *this = {};
    level_ = live;
  } else if (is_steady) {
    for (const auto& [key, size] : turn.sizes) {
      sizes_[key] = std::max(sizes_[key], size);
    }
    joint_.add(turn.sizes, seen.footprint, seen.peak);
  }
}

Decision Ceiling::judge(const SkipRule& rule, Path previous, Path path, const Sizes& previous_sizes,
                        const Sizes& sizes) const {
  Sizes above = sizes;
  std::erase_if(above, [&](const auto& size) {
    return sizes_.contains(size.first) && size.second <= sizes_.at(size.first);
  });
  const Decision decision = rule.judge(previous, path, previous_sizes, above);
  return decision == Decision::skip && joint_.are_new(sizes) ? Decision::run : decision;
}

}  // namespace memfit::loops

#include "recorder/loops/ceiling.hpp"

#include <algorithm>

namespace memfit::loops {

void Ceiling::ran(const SkipRule& rule, const Turn& turn, const Iteration& seen, Bytes live) {
  first_collected_ = first_collected_.value_or(seen.all_collected);
  is_outgrown_ = is_outgrown_ || rule.is_projecting() ||
                 seen.all_collected > *first_collected_ + rule.peak() / kNegligible;
  const bool is_steady = turn.path == turn.previous;
  if (turn.ran_new_code || (is_steady && live > level_ + level_ / kOutdated)) {
    sizes_ = {};
    joint_ = {};
    is_trusted_ = false;
    level_ = live;
  } else if (is_steady) {
    raise_to(sizes_, turn.sizes);
    joint_.add(turn.sizes, seen.footprint, seen.peak);
  }
}

Decision Ceiling::judge(const SkipRule& rule, Path previous, Path path, const Sizes& previous_sizes,
                        const Sizes& sizes) const {
  if (is_outgrown_) {
    return rule.judge(previous, path, previous_sizes, sizes);
  }
  Sizes above = sizes;
  std::erase_if(above, [&](const auto& size) {
    return sizes_.contains(size.first) && size.second <= sizes_.at(size.first);
  });
  const Decision decision = rule.judge(previous, path, previous_sizes, above);
  return decision == Decision::skip && joint_.are_new(sizes) ? Decision::run : decision;
}

}  // namespace memfit::loops

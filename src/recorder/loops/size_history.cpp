#include "recorder/loops/size_history.hpp"

#include <algorithm>
#include <ranges>

namespace memfit::loops {
namespace {

constexpr std::size_t kRunsKept = 64;
// Peaks within 1/50 of each other count as equal, since masks and shuffling move them a little.
constexpr Bytes kAlike = 50;
// An integer that has risen this often, and doubled, with no effect on the requests is taken for an
// index. It is tried again whenever it doubles.
constexpr int kRisesOfAnIndex = 2;

bool clearly_more(Bytes first, Bytes second) { return first > second + second / kAlike; }

}  // namespace

void SizeHistory::add(std::uint64_t index, const Sizes& sizes, const Sizes* previous,
                      const Iteration& seen) {
  const Run run{index,     sizes, seen.signature, seen.own_peak, seen.peak, seen.inherited_at_peak,
                seen.older};
  for (const Run& earlier : runs_) {
    const bool differs = earlier.signature != run.signature ||
                         clearly_more(earlier.own_peak, run.own_peak) ||
                         clearly_more(run.own_peak, earlier.own_peak);
    const bool same_input = earlier.sizes == sizes;
    uniform_ = uniform_ && !differs;
    noisy_ = noisy_ || (differs && same_input);
    fell_ = fell_ || (same_input && run.own_peak < earlier.own_peak);
    unexplained_ = unexplained_ || (no_larger(earlier.sizes, sizes) &&
                                    clearly_more(earlier.own_peak, run.own_peak));
    const auto [less, more] = std::minmax(earlier.older.bytes, run.older.bytes);
    unexplained_ = unexplained_ || (!uniform_ && earlier.older.blocks == run.older.blocks &&
                                    more - less > run.peak / kAlike);
  }
  for (const auto& [key, value] : sizes) {
    Range& range = ranges_.try_emplace(key, Range{value, value}).first->second;
    range.rises += value > range.most || value < range.least ? 1 : 0;
    range.least = std::min(range.least, value);
    range.most = std::max(range.most, value);
    const SizePair pair{previous == nullptr ? 0 : static_cast<double>(value_of(*previous, key)),
                        static_cast<double>(value)};
    if (!within_hull(range.pairs, pair)) {
      std::erase_if(range.pairs, [&](SizePair old) { return within_hull({pair}, old); });
      range.pairs.push_back(pair);
    }
  }
  joint_.add(sizes, seen.footprint, seen.peak);
  ++count_;
  runs_.push_back(run);
  if (runs_.size() > kRunsKept) {
    runs_.pop_front();
  }
}

Novelty SizeHistory::novelty(const Sizes& sizes, const Sizes& previous) const {
  const bool by_pairs = depends_on_previous();
  Novelty found = Novelty::none;
  for (const auto& [key, value] : sizes) {
    const auto known = ranges_.find(key);
    if (known == ranges_.end()) {
      found = value > 0 ? Novelty::larger : found;
      continue;
    }
    const Range& range = known->second;
    const bool is_index =
        key % 2 == 0 && uniform_ && range.rises >= kRisesOfAnIndex && range.most / 2 >= range.least;
    if (is_index ? value / 2 > range.most : value > range.most) {
      const bool slightly = value - range.most <= range.most / 4;
      found = std::max(found, slightly ? Novelty::slightly_larger : Novelty::larger);
    } else if (by_pairs && !is_index &&
               !within_hull(range.pairs, {static_cast<double>(value_of(previous, key)),
                                          static_cast<double>(value)})) {
      found = std::max(found, Novelty::after_previous);
    }
  }
  return found < Novelty::slightly_larger && joint_.are_new(sizes) ? Novelty::slightly_larger
                                                                   : found;
}

bool SizeHistory::is_ordinary(const Sizes& sizes) const {
  const auto as_large = [&](const Run& run) { return no_larger(sizes, run.sizes); };
  return 2 * static_cast<std::size_t>(std::ranges::count_if(runs_, as_large)) >= runs_.size();
}

bool SizeHistory::contradicts(const Sizes& sizes, const Iteration& seen) const {
  return !runs_.empty() && !noisy_ && runs_.back().sizes == sizes &&
         (runs_.back().signature != seen.signature ||
          clearly_more(seen.own_peak, runs_.back().own_peak));
}

double SizeHistory::trend() const {
  double steepest = 0;
  if (uniform_ || unexplained_ || fell_) {
    return steepest;
  }
  const Run& last = runs_.back();
  for (const Run& run : runs_) {
    const bool rose = run.sizes == last.sizes ? last.own_peak > run.own_peak
                                              : no_larger(last.sizes, run.sizes) &&
                                                    clearly_more(last.own_peak, run.own_peak);
    if (rose) {
      steepest = std::max(steepest, static_cast<double>(last.own_peak - run.own_peak) /
                                        static_cast<double>(last.index - run.index));
    }
  }
  return steepest;
}

bool SizeHistory::depends_on_previous() const {
  if (uniform_) {
    return false;
  }
  // A small iteration may peak as it starts, with all that it inherits, and tells nothing.
  const Bytes most = std::ranges::max(runs_, {}, &Run::own_peak).own_peak;
  auto large = runs_ | std::views::filter([&](const Run& run) { return run.own_peak >= most / 2; });
  const auto [least_inherited, most_inherited] =
      std::ranges::minmax(large | std::views::transform(&Run::inherited));
  return std::ranges::distance(large) < 2 ||
         most_inherited - least_inherited > runs_.back().peak / kNegligible;
}

}  // namespace memfit::loops

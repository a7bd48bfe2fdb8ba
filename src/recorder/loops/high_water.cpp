#include "recorder/loops/high_water.hpp"

#include <algorithm>
#include <optional>

namespace memfit::loops {
namespace {

Ends lower(Ends first, Ends second) {
  return {std::min(first.start, second.start), std::min(first.end, second.end)};
}

Ends higher(Ends first, Ends second) {
  return {std::max(first.start, second.start), std::max(first.end, second.end)};
}

Sizes within(Sizes sizes, const Sizes& largest) {
  std::erase_if(sizes,
                [&](const auto& size) { return size.second > value_of(largest, size.first); });
  return sizes;
}

}  // namespace

void HighWater::add(const Sizes& previous, const Sizes& sizes, Ends kept, std::int64_t peak,
                    Bytes own) {
  const Ends rise{peak - kept.start, peak - kept.end};
  std::erase_if(runs_, [&](const Run& run) {
    return no_larger(run.previous, previous) && no_larger(run.sizes, sizes) &&
           run.rise.start >= rise.start && run.rise.end >= rise.end;
  });
  runs_.push_back({previous, sizes, rise});
  raise_to(largest_, sizes);
  least_ = count_++ == 0 ? rise : lower(least_, rise);
  most_ = count_ == 1 ? rise : higher(most_, rise);
  most_own_ = std::max(most_own_, own);
  fullest_ = std::max(fullest_, kept.start);
  peak_ = std::max(peak_, peak);
}

Ends HighWater::most(const Sizes& previous, const Sizes& sizes) const {
  const Sizes before = within(previous, largest_);
  const Sizes own = within(sizes, largest_);
  std::optional<Ends> covering;
  for (const Run& run : runs_) {
    if (no_larger(before, run.previous) && no_larger(own, run.sizes)) {
      covering = lower(covering.value_or(run.rise), run.rise);
    }
  }
  return covering.value_or(most_);
}

Ends HighWater::least() const {
  const auto spread = std::min(most_.start - least_.start, most_.end - least_.end);
  if (count_ >= 2 && spread <= peak_ / static_cast<std::int64_t>(kNegligible)) {
    return least_;
  }
  const auto own = static_cast<std::int64_t>(most_own_);
  return lower(least_, {most_.start - own, most_.end - own});
}

}  // namespace memfit::loops

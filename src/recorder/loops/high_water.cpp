#include "recorder/loops/high_water.hpp"

#include <algorithm>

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

void HighWater::add(const Sizes& previous, const Sizes& sizes, Ends kept, std::int64_t peak) {
  const Ends rise{peak - kept.start, peak - kept.end};
  std::erase_if(runs_, [&](const Run& run) {
    return no_larger(run.previous, previous) && no_larger(run.sizes, sizes) &&
           run.rise.start >= rise.start && run.rise.end >= rise.end;
  });
  runs_.push_back({previous, sizes, rise});
  raise_to(largest_, sizes);
  least_ = lower(least_.value_or(rise), rise);
  peak_ = std::max(peak_, peak);
}

Ends HighWater::most(const Sizes& previous, const Sizes& sizes) const {
  const Sizes before = within(previous, largest_);
  const Sizes own = within(sizes, largest_);
  std::optional<Ends> covering;
  Ends any = least();
  for (const Run& run : runs_) {
    any = higher(any, run.rise);
    if (no_larger(before, run.previous) && no_larger(own, run.sizes)) {
      covering = lower(covering.value_or(run.rise), run.rise);
    }
  }
  return covering.value_or(any);
}

}  // namespace memfit::loops

#include "recorder/loops/joint_sizes.hpp"

#include <algorithm>
#include <ranges>

#include "recorder/loops/hull.hpp"

namespace memfit::loops {
namespace {

constexpr std::size_t kRunsKept = 16;

}  // namespace

void JointSizes::add(const Sizes& sizes, const Footprint& footprint, Bytes peak) {
  Run run{sizes, {}};
  for (const auto& [stack, share] : footprint.own) {
    run.held[stack] = share.most;
  }
  if (runs_.empty()) {
    const auto keys = sizes | std::views::keys;
    explaining_.insert(keys.begin(), keys.end());
  }
  for (const Run& earlier : runs_) {
    compare(earlier, run, peak / kNegligible);
  }
  runs_.push_back(std::move(run));
  if (runs_.size() > kRunsKept) {
    runs_.pop_front();
  }
  if (std::ranges::none_of(frontier_, [&](const Sizes& seen) { return no_larger(sizes, seen); })) {
    std::erase_if(frontier_, [&](const Sizes& seen) { return no_larger(seen, sizes); });
    frontier_.push_back(sizes);
  }
}

void JointSizes::compare(const Run& earlier, const Run& later, Bytes negligible) {
  bool rose = false;
  bool fell = false;
  for (const auto& [stack, bytes] : later.held) {
    const Bytes before = earlier.held.contains(stack) ? earlier.held.at(stack) : bytes;
    rose = rose || bytes > before + negligible;
    fell = fell || before > bytes + negligible;
  }
  for (const auto& [key, size] : later.sizes) {
    if (size != value_of(earlier.sizes, key)) {
      varying_.insert(key);
    }
  }
  std::erase_if(explaining_, [&](std::uint64_t key) {
    const std::int64_t change = value_of(later.sizes, key) - value_of(earlier.sizes, key);
    return (rose && change <= 0) || (fell && change >= 0);
  });
}

bool JointSizes::are_new(const Sizes& sizes) const {
  if (varying_.size() < 2 || !explaining_.empty() ||
      std::ranges::any_of(frontier_, [&](const Sizes& seen) { return no_larger(sizes, seen); })) {
    return false;
  }
  const auto at = [](const Sizes& input, std::uint64_t key) {
    return static_cast<double>(value_of(input, key));
  };
  std::vector<SizePair> pairs(frontier_.size());
  std::vector<double> leads(frontier_.size());  // Over each, as a sum of shares of the largest.
  for (const std::uint64_t first : varying_) {
    double largest = 1;
    for (const Sizes& seen : frontier_) {
      largest = std::max(largest, at(seen, first));
    }
    for (std::size_t index = 0; index < frontier_.size(); ++index) {
      leads[index] += (at(sizes, first) - at(frontier_[index], first)) / largest;
    }
    for (const std::uint64_t second :
         std::ranges::subrange(varying_.upper_bound(first), varying_.end())) {
      std::ranges::transform(frontier_, pairs.begin(), [&](const Sizes& seen) {
        return SizePair{at(seen, first), at(seen, second)};
      });
      if (!within_hull(pairs, {at(sizes, first), at(sizes, second)})) {
        return true;
      }
    }
  }
  return std::ranges::min(leads) > 0;
}

}  // namespace memfit::loops

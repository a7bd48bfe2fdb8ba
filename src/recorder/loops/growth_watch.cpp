#include "recorder/loops/growth_watch.hpp"

#include <algorithm>

#include "recorder/loops/hash.hpp"

namespace memfit::loops {
namespace {

constexpr int kGainsOfALeak = 3;

Held at(const Level& level, std::size_t stack) {
  return stack < level.size() ? level[stack] : Held{};
}

}  // namespace

Change GrowthWatch::compare(const Iteration& seen, const Level& last_like) {
  Change change;
  courses_.resize(seen.end.size());
  for (std::size_t stack = 0; stack < seen.end.size(); ++stack) {
    const Held before = at(seen.start, stack);
    const Held after = seen.end[stack];
    Course& course = courses_[stack];
    const Held highest{std::max(course.highest.blocks, before.blocks),
                       std::max(course.highest.bytes, before.bytes)};
    change.more_blocks |= after.blocks > std::max(before.blocks, at(last_like, stack).blocks);
    change.larger_blocks |= after.bytes > highest.bytes;
    course = {{std::max(highest.blocks, after.blocks), std::max(highest.bytes, after.bytes)},
              course.gains + (after.blocks > highest.blocks ? 1 : 0),
              course.has_fallen || after.bytes < before.bytes};
    if (after.bytes != before.bytes) {
      change.rises[static_cast<StackId>(stack)] =
          static_cast<std::int64_t>(after.bytes - before.bytes);
    }
    if (lasts(stack)) {
      change.since_first += static_cast<std::int64_t>(after.bytes - at(first_, stack).bytes);
    }
  }
  last_ = seen.end;
  if (first_.empty()) {
    first_ = seen.end;
  }
  return change;
}

bool GrowthWatch::lasts(std::size_t stack) const {
  return !courses_[stack].has_fallen || courses_[stack].gains >= kGainsOfALeak;
}

std::int64_t GrowthWatch::lasting(const Rises& rises) const {
  std::int64_t sum = 0;
  for (const auto& [stack, rise] : rises) {
    sum += lasts(stack) ? rise : 0;
  }
  return sum;
}

StackId GrowthWatch::witness() const {
  StackId found = 0;
  Bytes most = 0;
  for (std::size_t stack = 0; stack < last_.size(); ++stack) {
    if (const Bytes before = at(first_, stack).bytes;
        lasts(stack) && last_[stack].bytes > before + most) {
      most = last_[stack].bytes - before;
      found = static_cast<StackId>(stack);
    }
  }
  return found;
}

std::uint64_t GrowthWatch::outline(const Level& level) {
  std::uint64_t hash = 0;
  for (std::size_t stack = 0; stack < level.size(); ++stack) {
    hash = level[stack].blocks > 0 ? mix(hash, stack) : hash;
  }
  return hash;
}

}  // namespace memfit::loops

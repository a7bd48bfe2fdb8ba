#include "recorder/loops/pairings.hpp"

#include <algorithm>
#include <limits>
#include <ranges>
#include <utility>

namespace memfit::loops {
namespace {

constexpr std::size_t kRunsKept = 16;
constexpr double kBeyondAnyCard = 1e13;

Bytes excess(Bytes first, Bytes second) { return first - std::min(first, second); }

// Sizes that only one of the two has, such as those of an evaluation's batches, do not count.
bool covers(const Sizes& larger, const Sizes& smaller) {
  return std::ranges::all_of(smaller, [&](const auto& size) {
    return !larger.contains(size.first) || larger.at(size.first) >= size.second;
  });
}

}  // namespace

void Pairings::Largest::add(const Run& run) {
  raise_to(sizes, run.sizes);
  for (const auto& [stack, share] : run.footprint.own) {
    own[stack] = std::max(own[stack], share.most);
    kept[stack] = std::max(kept[stack], share.held);
  }
  for (const auto& [stack, share] : run.footprint.left_over) {
    left_over[stack] = std::max(left_over[stack], share.most);
  }
}

void Pairings::ran(std::uint64_t index, std::uint64_t path, const Sizes& sizes,
                   const Footprint& footprint) {
  if (index == 0) {
    was_shuffled_ = is_shuffled();
    earlier_places_ = std::exchange(places_, {});
  }
  for (const auto& [key, size] : sizes) {
    if (index == 0 || (places_.contains(key) && size > places_.at(key).first)) {
      places_[key] = {size, index};
    }
  }
  Record& record = paths_[path];
  if (record.runs.size() == kRunsKept) {
    record.runs.pop_front();
  }
  record.largest.add(record.runs.emplace_back(sizes, footprint));
  largest_.add(record.runs.back());
  // What was set up once, such as cuBLAS's workspace, stays as it is.
  for (const auto& [stack, bytes] : std::exchange(older_, footprint.older)) {
    if (value_of(older_, stack) != bytes) {
      lingering_.insert(stack);
    }
  }
  floor_ = footprint.floor;
}

bool Pairings::is_shuffled() const {
  return was_shuffled_ || std::ranges::any_of(places_, [&](const auto& place) {
           return earlier_places_.contains(place.first) &&
                  earlier_places_.at(place.first).second != place.second.second;
         });
}

bool Pairings::is_open(std::uint64_t path, Bytes peak) const {
  const auto found = paths_.find(path);
  if (found == paths_.end() ||
      std::ranges::all_of(paths_ | std::views::values, [&](const Record& other) {
        return std::ranges::all_of(
            other.runs, [&](const Run& run) { return covers(run.sizes, largest_.sizes); });
      })) {
    return false;
  }
  const Record& record = found->second;
  const Sizes unmet = unmet_sizes(record);
  ByStack extras;
  Bytes all_extras = 0;
  for (const StackId stack : extra_stacks(record)) {
    all_extras += extras[stack] = with_largest_batch(record, stack, unmet);
  }
  const Bytes negligible = peak / kNegligible;
  if (!unmet.empty() && more_kept(record, extras) > negligible) {
    return true;
  }
  return all_extras > negligible && std::ranges::any_of(record.runs, [&](const Run& run) {
           return bound(record, run, extras, unmet.empty()) > peak + negligible;
         });
}

// The loop's largest sizes, where the path has run only with smaller ones.
Sizes Pairings::unmet_sizes(const Record& path) const {
  Sizes unmet;
  for (const auto& [key, size] : path.largest.sizes) {
    if (size < largest_.sizes.at(key)) {
      unmet[key] = largest_.sizes.at(key);
    }
  }
  return unmet;
}

// The stacks that take more on this path than on some other with a batch at least as large. Those
// that the last run did not use have only set something up.
std::vector<StackId> Pairings::extra_stacks(const Record& path) const {
  std::vector<std::pair<const Run*, const Run*>> comparable;
  std::vector<const Record*> others;
  for (const Record& other : paths_ | std::views::values) {
    if (&other == &path) {
      continue;
    }
    others.push_back(&other);
    for (const Run& own : path.runs) {
      for (const Run& theirs : other.runs) {
        if (covers(theirs.sizes, own.sizes)) {
          comparable.emplace_back(&own, &theirs);
        }
      }
    }
  }
  std::vector<StackId> stacks;
  for (const StackId stack : path.runs.back().footprint.own | std::views::keys) {
    const auto most = [&](const Run* run) { return value_of(run->footprint.own, stack).most; };
    const auto lacks_it = [&](const Record* other) { return !other->largest.own.contains(stack); };
    const auto takes_less = [&](const auto& runs) { return most(runs.second) < most(runs.first); };
    if (std::ranges::any_of(others, lacks_it) || std::ranges::any_of(comparable, takes_less)) {
      stacks.push_back(stack);
    }
  }
  return stacks;
}

// What the stack may hold. Unless it has been seen not to follow the batch, it is taken to grow
// with the square of it, as attention's scores do.
Bytes Pairings::with_largest_batch(const Record& path, StackId stack, const Sizes& unmet) {
  const Bytes so_far = path.largest.own.at(stack);
  const auto most = [&](const Run& run) { return value_of(run.footprint.own, stack).most; };
  double scaled = kBeyondAnyCard;
  for (const Run& run : path.runs) {
    if (most(run) == 0) {
      continue;
    }
    const auto is_larger_and_takes_no_more = [&](const Run& other) {
      return most(other) <= most(run) && covers(other.sizes, run.sizes) &&
             std::ranges::all_of(unmet | std::views::keys, [&](std::uint64_t key) {
               return value_of(other.sizes, key) > value_of(run.sizes, key);
             });
    };
    if (std::ranges::any_of(path.runs, is_larger_and_takes_no_more)) {
      return so_far;
    }
    double ratio = 1;
    for (const auto& [key, largest] : unmet) {
      const auto size = std::max<std::int64_t>(value_of(run.sizes, key), 1);
      ratio = std::max(ratio, static_cast<double>(largest) / static_cast<double>(size));
    }
    scaled = std::min(scaled, static_cast<double>(most(run)) * ratio * ratio);
  }
  return std::max(so_far, static_cast<Bytes>(scaled));
}

// How much more the path may keep of the largest batch, for later steps to lie on top of.
Bytes Pairings::more_kept(const Record& path, const ByStack& extras) const {
  Bytes more = 0;
  for (const auto& [stack, share] : path.runs.back().footprint.own) {
    if (share.held > 0 && lingering_.contains(stack)) {
      more += std::max(largest_.kept.at(stack) - path.largest.kept.at(stack),
                       excess(value_of(extras, stack), path.largest.own.at(stack)));
    }
  }
  return more;
}

// The most that could have been live during the run's extras, had the batches been the largest.
Bytes Pairings::bound(const Record& path, const Run& run, const ByStack& extras,
                      bool has_met_largest) const {
  const Footprint& footprint = run.footprint;
  Bytes live = 0;
  std::uint64_t from = std::numeric_limits<std::uint64_t>::max();
  std::uint64_t to = 0;
  for (const auto& [stack, share] : footprint.own) {
    if (extras.contains(stack)) {
      live = std::max(live, share.peak);
      from = std::min(from, share.first_request);
      to = std::max(to, share.last_request);
    }
  }
  Bytes more = 0;
  for (const auto& [stack, share] : footprint.own) {
    if (!has_met_largest && share.first_request <= to && share.until > from) {
      const Bytes most = extras.contains(stack) ? extras.at(stack) : largest_.own.at(stack);
      // An extra that ignores the batch was at its largest in some run, which has its own bound.
      const bool is_steady = extras.contains(stack) && most == path.largest.own.at(stack);
      more += is_steady ? 0 : excess(most, share.most);
    }
  }
  for (const auto& [stack, share] : footprint.left_over) {
    const Bytes most = largest_.left_over.at(stack);
    more += share.until > from && path.largest.left_over.at(stack) < most ? most - share.most : 0;
  }
  // Where the batch adds nothing, growth since the run is the concern of the rule for skipping.
  return more == 0 ? 0 : live + more + excess(floor_, footprint.floor);
}

}  // namespace memfit::loops

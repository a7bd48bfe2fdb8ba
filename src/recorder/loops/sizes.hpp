#pragma once

#include <algorithm>
#include <cstdint>
#include <map>

#include "recording/records.hpp"

namespace memfit::loops {

/// The numbers that may decide how much an iteration allocates, by where they come from. An odd key
/// is a length or a dimension of its input. An even key is any other integer, such as one that the
/// job computes from its step, and is often no size at all.
using Sizes = std::map<std::uint64_t, std::int64_t>;

/// A difference too small to matter: one part in this many of the peak.
inline constexpr Bytes kNegligible = 1000;
/// Once kept memory has risen by one part in this many, earlier runs no longer count.
inline constexpr std::int64_t kOutdated = 50;

/// A map's entry, or zero where it has none.
template <typename Map>
Map::mapped_type value_of(const Map& map, typename Map::key_type key) {
  const auto found = map.find(key);
  return found == map.end() ? typename Map::mapped_type{} : found->second;
}

inline void raise_to(Sizes& largest, const Sizes& sizes) {
  for (const auto& [key, size] : sizes) {
    largest[key] = std::max(largest[key], size);
  }
}

inline bool no_larger(const Sizes& first, const Sizes& second) {
  return std::ranges::all_of(
      first, [&](const auto& entry) { return entry.second <= value_of(second, entry.first); });
}

}  // namespace memfit::loops

// The least that a trace must be allowed to reserve, found by replaying it under limits. A trace
// can fail under one limit and get through under a lower one, which frees the cache at other times.
#pragma once

#include "analysis/advice/replay.hpp"

namespace memfit::advice {

/// `least_reserve` is exact to one part in this many.
inline constexpr Bytes kLimitResolution = 100;

struct LimitSearch {
  /// Covers the limits under which fragmentation commonly decides: up to twice the live memory.
  static LimitSearch around(const Outcome& outcome);

  Bytes least = 0;   // No lower limit is of interest.
  Bytes start = 0;   // If this one gets through, so are all higher ones taken to.
  Bytes enough = 0;  // Known to get through.
};

/// The limit just above the highest that fails. Throws SettingsError.
Bytes least_reserve(const Trace& trace, const Edits& edits, allocator::Options options,
                    const LimitSearch& search);

}  // namespace memfit::advice

#include "analysis/advice/least_reserve.hpp"

#include <algorithm>
#include <numeric>

namespace memfit::advice {

LimitSearch LimitSearch::around(const Outcome& outcome) {
  return {outcome.least_room, 2 * outcome.totals.peak_allocated, outcome.totals.peak_reserved};
}

Bytes least_reserve(const Trace& trace, const Edits& edits, allocator::Options options,
                    const LimitSearch& search) {
  const Bytes least =
      std::min(std::max(search.least, trace.reserved_before_outside), search.enough);
  const Bytes resolution = std::max(least / kLimitResolution, kMiB);
  Bytes passes = search.enough;
  Bytes fails = 0;
  const auto probe = [&](Bytes limit) {
    options.capacity = limit;
    (limit < passes && replay(trace, edits, options).out_of_memory ? fails : passes) = limit;
  };
  // Limits that fail come in bands a few percent wide, so these steps seldom pass over one.
  probe(std::clamp(search.start, least, search.enough));
  while (fails == 0 && passes > least) {
    probe(passes - std::min(3 * resolution, passes - least));
  }
  // Strides double before they halve, as `enough` can be a thousand times the answer.
  for (Bytes stride = 8 * resolution; fails > 0 && passes - fails > resolution;
       stride = std::min(2 * stride, passes)) {
    probe(std::min(fails + stride, std::midpoint(fails, passes)));
  }
  return passes;
}

}  // namespace memfit::advice

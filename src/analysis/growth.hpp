#pragma once

#include <optional>
#include <span>

#include "analysis/timeline.hpp"

namespace memfit {

/// Live memory that rises steadily from step to step.
struct Growth {
  double allocated_per_step = 0;
  double taken_per_step = 0;  // Larger where what is kept pins partly used segments.
  std::uint64_t last_step = 0;
  double taken_at_last_step = 0;
  std::optional<Location> location;  // The line that allocated most of what is kept.

  /// The first step at which the job would take more than `available` from the driver.
  [[nodiscard]] std::uint64_t step_beyond(Bytes available) const;
};

/// Looks at the second half of the steps. The location is left empty.
std::optional<Growth> find_growth(std::span<const StepSample> samples);
std::optional<Growth> find_growth(const Timeline& timeline, const DeviceTimeline& device);

}  // namespace memfit

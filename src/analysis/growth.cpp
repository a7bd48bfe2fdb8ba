#include "analysis/growth.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "analysis/blocks.hpp"

namespace memfit {
namespace {

constexpr std::size_t kParts = 4;
// Blocks of one size fill at least half of their segments. A reserve that rises faster than that is
// cache for varying shapes, which the allocator gives up when it must.
constexpr double kMostWaste = 2;

struct Point {
  double step = 0;
  double bytes = 0;
};

double slope(Point from, Point to) { return (to.bytes - from.bytes) / (to.step - from.step); }

// The floor of each part of the window. A list that is cleared now and then has a level floor,
// and so has a job whose batches vary in size.
std::array<Point, kParts> floors(std::span<const StepSample> window) {
  std::array<Point, kParts> points;
  const std::size_t length = window.size() / kParts;
  for (std::size_t part = 0; part < kParts; ++part) {
    const auto steps = window.subspan(part * length, length);
    const auto lowest = std::ranges::min_element(steps, {}, &StepSample::allocated);
    points[part] = {static_cast<double>(lowest->step), static_cast<double>(lowest->allocated)};
  }
  return points;
}

// The reserve climbs in stairs. Their slope is only known once there have been a few.
std::optional<double> stair_slope(std::span<const StepSample> window) {
  std::vector<Point> stairs;
  Bytes highest = window.front().peak_taken;
  for (std::size_t step = 1; step < window.size(); ++step) {
    if (window[step].peak_taken > highest) {
      highest = window[step].peak_taken;
      stairs.push_back({static_cast<double>(window[step].step), static_cast<double>(highest)});
    }
  }
  return stairs.size() >= kParts ? std::optional(slope(stairs.front(), stairs.back()))
                                 : std::nullopt;
}

}  // namespace

std::uint64_t Growth::step_beyond(Bytes available) const {
  const double room = std::max(static_cast<double>(available) - taken_at_last_step, 0.0);
  return last_step + 1 + static_cast<std::uint64_t>(std::floor(room / taken_per_step));
}

std::optional<Growth> find_growth(std::span<const StepSample> samples) {
  const std::span window = samples.last(samples.size() / 2 / kParts * kParts);
  if (window.empty()) {
    return std::nullopt;
  }
  const std::array<Point, kParts> points = floors(window);
  const double overall = slope(points.front(), points.back());
  for (std::size_t part = 1; part < kParts; ++part) {
    if (overall <= 0 || slope(points[part - 1], points[part]) < overall / 2) {
      return std::nullopt;
    }
  }
  return Growth{
      .allocated_per_step = overall,
      .taken_per_step = std::clamp(stair_slope(window).value_or(0), overall, kMostWaste * overall),
      .last_step = samples.back().step,
      .taken_at_last_step =
          static_cast<double>(std::ranges::max(window, {}, &StepSample::peak_taken).peak_taken)};
}

std::optional<Growth> find_growth(const Timeline& timeline, const DeviceTimeline& device) {
  std::optional<Growth> growth = find_growth(device.samples);
  if (growth) {
    // What the last two steps allocated may simply not have been replaced yet.
    const std::vector<Position>& ends = timeline.step_ends;
    std::vector<LiveBlock> kept = blocks_at(timeline, device.card.index, ends.back() - 1);
    std::erase_if(kept, [&](const LiveBlock& block) {
      return block.allocated_at < ends[ends.size() / 2 - 1] ||
             block.allocated_at >= ends[ends.size() - 3];
    });
    if (const std::vector<Holder> lines = holders(timeline, kept); !lines.empty()) {
      growth->location = lines.front().location;
    }
  }
  return growth;
}

}  // namespace memfit

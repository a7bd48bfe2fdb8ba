#include "recorder/loops/patience.hpp"

namespace memfit::loops {
namespace {

constexpr std::uint64_t kCheapRequests = 20'000;  // Mostly a second or two.
constexpr double kCheapSeconds = 8;
constexpr double kShareForDoubts = 0.1;
constexpr double kShareForGrowth = 0.05;
// Enough for most windows and caches to fill up, after which they no longer look like leaks.
constexpr std::uint64_t kRunsOfGrowth = 1000;

bool ends_within(const Patience::Standing& loop, double seconds) {
  return loop.iterations_left &&
         static_cast<double>(*loop.iterations_left) * loop.mean_seconds <= seconds;
}

}  // namespace

bool Patience::is_cheap(const Standing& loop, std::uint64_t requests) {
  return requests > 0 && requests < kCheapRequests &&
         static_cast<double>(loop.runs) * loop.mean_seconds < kCheapSeconds;
}

bool Patience::with_doubt(const Standing& loop) {
  if (ends_within(loop, (budget_ - loop.job_seconds) / 2)) {
    return true;
  }
  spent_ += loop.last_seconds;
  return spent_ < kShareForDoubts * budget_;
}

bool Patience::with_growth(const Standing& loop, std::uint64_t runs) const {
  const double allowed = kShareForGrowth * budget_;
  return ends_within(loop, allowed) ||
         (runs < kRunsOfGrowth && static_cast<double>(runs) * loop.mean_seconds < allowed);
}

}  // namespace memfit::loops

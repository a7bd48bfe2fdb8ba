#pragma once

#include <cstdint>
#include <optional>

namespace memfit::loops {

/// How long a loop that cannot safely be shortened is left to run, out of the job's time budget.
/// One for the whole job.
class Patience {
 public:
  /// Where a loop stands after an iteration that really ran.
  struct Standing {
    double job_seconds = 0;   // Since the job began to use the device.
    double last_seconds = 0;  // Of that iteration.
    double mean_seconds = 0;  // Of those that have run.
    std::uint64_t runs = 0;
    std::optional<std::uint64_t> iterations_left;
  };

  explicit Patience(double budget_seconds) : budget_(budget_seconds) {}

  /// Whether a loop has cost so little that it may as well run on. That is counted in requests,
  /// which are the same in every run, unless they are very slow.
  static bool is_cheap(const Standing& loop, std::uint64_t requests);
  /// For a loop that may hide something: it runs to its end if that takes at most half of the time
  /// that is left. Loops that would take longer share a tenth of the budget.
  bool with_doubt(const Standing& loop);
  /// For a loop whose memory grows. A projection is nearly as good as a run, so this is shorter.
  /// `runs` is how long the growth has lasted: a cache that begins to fill late needs as long.
  [[nodiscard]] bool with_growth(const Standing& loop, std::uint64_t runs) const;

 private:
  double budget_;
  double spent_ = 0;
};

}  // namespace memfit::loops

// Decides which iterations of one loop must run. An iteration is skipped only if its path has run
// twice and left memory unchanged. docs/internals/loops.md describes the whole method.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "recorder/loops/growth_watch.hpp"
#include "recorder/loops/high_water.hpp"
#include "recorder/loops/patience.hpp"
#include "recorder/loops/size_history.hpp"

namespace memfit::loops {

/// Identifies the way that an iteration takes through the job's conditions. 0 is no iteration.
using Path = std::uint64_t;

/// What the job's Python saw of an iteration that ran.
struct Turn {
  std::uint64_t index = 0;
  Path previous = 0;  // Of the iteration before, whether that ran or not.
  Path path = 0;
  Sizes sizes;
  bool ran_new_code = false;  // Lines of the user's that had never run, so anything may differ now.
  bool trusted = false;  // Earlier runs of the loop have shown that its sizes explain its need.
  bool blind = false;    // Its input says nothing about its size, as with a file's name.
};

/// python/memfit/_injob/loops/rule.py mirrors this enumeration and the next.
enum class Decision : std::uint8_t {
  skip,
  run,
  run_after_previous,  // The iteration before it should run too, for what that leaves behind.
  run_unless_larger,   // A little larger than any so far: a larger one straight after will do.
};

/// How sure the job's Python is of the loop's conditions.
enum class Conditions : std::uint8_t {
  known,
  erratic,     // Iterations take different paths, for no reason that it can follow.
  never_hold,  // One depends on a clock or on stand-in values, so waiting for it hardly helps.
  unknown,
  hidden_sizes,  // A size or a choice follows the step, by a way that it cannot repeat.
};

/// How far to skip before the next iteration runs.
struct Stretch {
  std::uint64_t iterations = std::numeric_limits<std::uint64_t>::max();
  Bytes growth = std::numeric_limits<std::int64_t>::max();
};

/// How high an iteration would peak, if the job kept no more and no less than it does now.
struct Outlook {
  Ends most;
  Ends least;             // With any input.
  std::int64_t seen = 0;  // A peak up to this is nothing new.
  /// With up to this much more kept, it has run. Beyond, its need may grow too, as `torch.cat`'s.
  std::int64_t fullest = 0;
};

class SkipRule {
 public:
  /// `room` is what a device can give to PyTorch, or empty if there is no limit.
  explicit SkipRule(std::optional<Bytes> room) : room_(room) {}

  void ran(const Turn& turn, const Iteration& seen);
  /// Skipped iterations have added this much, in real blocks and as a projection. `peak` is the
  /// highest new one among them, which a later iteration is expected to pass.
  void skipped(std::int64_t allocated, std::int64_t unheld, std::int64_t peak = 0);

  /// Whether to look for iterations to skip, after one that ran. It settles `doubt`.
  bool ready(const Patience::Standing& standing, Conditions conditions, Patience& patience);
  [[nodiscard]] Decision judge(Path previous, Path path, const Sizes& previous_sizes,
                               const Sizes& sizes) const;
  /// What a skipped iteration of this kind keeps, beside what the job collects in lists.
  [[nodiscard]] std::int64_t growth(Path previous, Path path) const;
  /// Empty if no such iteration has run. `job_peak` is the most that the job has had live, or 0.
  [[nodiscard]] std::optional<Outlook> outlook(Path previous, Path path,
                                               const Sizes& previous_sizes, const Sizes& sizes,
                                               Bytes job_peak) const;
  /// Whether a skipped iteration would have peaked higher than any that has run.
  [[nodiscard]] bool has_missed_peak(Bytes job_peak) const;
  /// `reserved` is that of the fullest device. `real` tells whether the growth will be allocated.
  [[nodiscard]] Stretch stretch(Bytes reserved, bool real) const;

  /// Why skipping may hide a larger need, although there is no time to run on.
  [[nodiscard]] std::optional<Doubt> doubt() const { return doubt_; }
  [[nodiscard]] bool varied() const;
  /// Whether skipped iterations are taken to keep memory outside the job's lists.
  [[nodiscard]] bool is_projecting() const { return projecting_; }
  /// What is left of the device at the highest peak, after the growth since. Empty with no limit.
  [[nodiscard]] std::optional<std::int64_t> headroom() const;
  [[nodiscard]] StackId witness() const { return levels_.witness(); }
  /// What the last iteration that ran has kept, outside the job's lists.
  [[nodiscard]] std::int64_t last_growth() const { return last_growth_; }
  [[nodiscard]] Bytes peak() const { return peak_; }

 private:
  /// The iterations that take one path.
  struct Like {
    std::uint64_t runs = 0;
    bool due = false;  // Something new has happened since it last ran.
    Level end;
    std::uint64_t outline = 0;
    Bytes fullest = 0;
    std::int64_t kept_before = 0;  // `kept_` when it last ran.
  };
  /// Statistics for one path run directly after another. What an iteration keeps often shows only
  /// in the next one, which rebinds its variables.
  struct Succession {
    std::uint64_t runs = 0;
    std::uint64_t growing_runs = 0;  // In a row.
    std::uint64_t grows_since = 0;   // How many runs the loop had made before the first of them.
    bool calm = false;
    bool disturbs = false;  // Running the first path changed the second's requests.
    Rises later_rises;      // These two are sums over its runs after the first.
    std::int64_t later_projected = 0;
  };
  /// A path, and the outline of the level at which it starts.
  using Context = std::pair<Path, std::uint64_t>;

  [[nodiscard]] Context context(Path previous, Path path) const;
  [[nodiscard]] bool is_settled(Path previous, Path path) const;
  [[nodiscard]] std::int64_t later_bytes(const Succession& succession) const;
  [[nodiscard]] std::uint64_t runs_of_growth() const;
  [[nodiscard]] bool grows() const { return runs_of_growth() > 0; }
  [[nodiscard]] std::optional<Doubt> find_doubt() const;
  void forget_sizes();

  std::optional<Bytes> room_;
  GrowthWatch levels_;
  std::map<Path, Like> likes_;
  std::map<std::pair<Path, Path>, Succession> successions_;
  std::map<Context, SizeHistory> histories_;
  std::map<Context, HighWater> high_waters_;
  std::set<std::uint64_t> models_;
  std::optional<Turn> last_;
  std::optional<Doubt> doubt_;
  Bytes peak_ = 0;
  std::int64_t highest_ = 0;  // The same with projected growth.
  std::int64_t highest_skipped_ = 0;
  std::int64_t kept_ = 0;           // How far the level has risen for good since the loop began.
  std::int64_t kept_at_sizes_ = 0;  // The same when the sizes were last forgotten.
  std::int64_t grown_ = 0;          // These two are the parts of `kept_` beside what is collected.
  std::int64_t unheld_ = 0;
  std::int64_t last_growth_ = 0;
  std::uint64_t runs_ = 0;
  std::uint64_t requests_ = 0;
  std::uint64_t runs_at_this_reserve_ = 0;
  std::uint64_t follow_ups_ = 0;  // Iterations still to run after one that showed something new.
  std::uint64_t collecting_runs_ = 0;
  Bytes collected_ = 0;
  bool last_was_record_ = false;
  bool has_wavered_ = false;  // Two runs with the same input have differed.
  bool projecting_ = false;
};

}  // namespace memfit::loops

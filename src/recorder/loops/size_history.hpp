#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <vector>

#include "recorder/loops/hull.hpp"
#include "recorder/loops/iteration_meter.hpp"
#include "recorder/loops/joint_sizes.hpp"
#include "recorder/loops/sizes.hpp"

namespace memfit::loops {

/// How an iteration's input sizes compare with those already run on the same path.
enum class Novelty : std::uint8_t {
  none,
  after_previous,  // Together with the input before it, it is the largest pair so far.
  slightly_larger,
  larger,
};

/// The runs of iterations that are alike but for the sizes of their inputs.
class SizeHistory {
 public:
  /// `previous` is the input of the iteration just before, if that one ran too.
  void add(std::uint64_t index, const Sizes& sizes, const Sizes* previous, const Iteration& seen);

  [[nodiscard]] Novelty novelty(const Sizes& sizes, const Sizes& previous) const;
  /// Whether most runs had an input at least as large.
  [[nodiscard]] bool is_ordinary(const Sizes& sizes) const;
  /// Whether a run with the same input as the last, which was repeatable, came out differently.
  [[nodiscard]] bool contradicts(const Sizes& sizes, const Iteration& seen) const;

  [[nodiscard]] std::size_t runs() const { return count_; }
  /// All runs made the same requests, and nearly the same in nested loops.
  [[nodiscard]] bool uniform() const { return uniform_; }
  /// Some runs differed although their inputs were of the same size.
  [[nodiscard]] bool noisy() const { return noisy_; }
  /// A run needed clearly more than a later one whose input was no smaller, or the runs lay on top
  /// of tensors from earlier iterations whose sizes vary too.
  [[nodiscard]] bool unexplained() const { return unexplained_; }
  /// By how much the need rises with each iteration, apart from the inputs. 0 if it does not.
  [[nodiscard]] double trend() const;
  /// Whether what the previous iteration left behind varies, and is still there at the peak.
  [[nodiscard]] bool depends_on_previous() const;

 private:
  struct Run {
    std::uint64_t index = 0;
    Sizes sizes;
    std::uint64_t signature = 0;
    Bytes own_peak = 0;
    Bytes peak = 0;
    Bytes inherited = 0;
    Held older;
  };
  struct Range {
    std::int64_t least = 0;
    std::int64_t most = 0;
    int rises = 0;
    std::vector<SizePair> pairs;  // The previous input and its own, where largest so far.
  };

  std::deque<Run> runs_;  // The latest.
  std::map<std::uint64_t, Range> ranges_;
  JointSizes joint_;
  std::size_t count_ = 0;
  bool uniform_ = true;
  bool noisy_ = false;
  bool unexplained_ = false;
  bool fell_ = false;  // A run needed less than an earlier one whose input was the same.
};

}  // namespace memfit::loops

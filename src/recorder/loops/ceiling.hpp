#pragma once

#include <optional>

#include "recorder/loops/joint_sizes.hpp"
#include "recorder/loops/skip_rule.hpp"

namespace memfit::loops {

/// The largest inputs that a framework's loop over batches has run, across its epochs.
///
/// In a loop such as Trainer's, the rare branches only log, evaluate or save, and all epochs are
/// alike. So unless user code reads the loop's counters, a batch need only run if it is the largest
/// so far, on whichever path it falls. That ends once the job keeps more and more, since a smaller
/// batch may then set the peak.
class Ceiling {
 public:
  /// `live` is what the iteration left allocated.
  void ran(const SkipRule& rule, const Turn& turn, const Iteration& seen, Bytes live);
  /// The rule's decision, with only those sizes counted that pass the ceiling.
  [[nodiscard]] Decision judge(const SkipRule& rule, Path previous, Path path,
                               const Sizes& previous_sizes, const Sizes& sizes) const;

  /// Tells whether the iterations that were just skipped were judged here.
  void skipped(bool by_ceiling) { is_trusted_ = by_ceiling && !sizes_.empty(); }
  [[nodiscard]] bool is_trusted() const { return is_trusted_ && !is_outgrown_; }

 private:
  Sizes sizes_;
  JointSizes joint_;
  Bytes level_ = 0;
  std::optional<Bytes> first_collected_;
  bool is_trusted_ = false;
  bool is_outgrown_ = false;
};

}  // namespace memfit::loops

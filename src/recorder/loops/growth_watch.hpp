#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "recorder/loops/iteration_meter.hpp"

namespace memfit::loops {

/// By how many bytes each stack's share has risen, or fallen.
using Rises = std::map<StackId, std::int64_t>;

/// How an iteration left memory.
struct Change {
  bool more_blocks = false;      // Some stack holds more blocks than before.
  bool larger_blocks = false;    // Some stack holds more bytes than it ever has in this loop.
  Rises rises;                   // Since the iteration began.
  std::int64_t since_first = 0;  // What has lasted since the first iteration ended.
};

/// Compares the levels at the ends of one loop's iterations.
class GrowthWatch {
 public:
  /// `last_like` is the level at the end of the last iteration on the same path, or empty. A stack
  /// has more blocks only if it exceeds both that and the iteration's start, as gradients are freed
  /// and remade in a cycle.
  Change compare(const Iteration& seen, const Level& last_like);

  /// The sum, without the stacks that only go up and down, as the last batch and gradients do.
  /// They can be far larger than a leak, and would hide it.
  [[nodiscard]] std::int64_t lasting(const Rises& rises) const;

  /// The stack whose blocks have grown most since the first iteration ended, or 0.
  [[nodiscard]] StackId witness() const;

  /// A hash of which stacks hold live blocks.
  static std::uint64_t outline(const Level& level);

 private:
  struct Course {
    Held highest;
    int gains = 0;  // How often it has come to hold more blocks than ever.
    bool has_fallen = false;
  };

  [[nodiscard]] bool lasts(std::size_t stack) const;

  std::vector<Course> courses_;
  Level first_;
  Level last_;
};

}  // namespace memfit::loops

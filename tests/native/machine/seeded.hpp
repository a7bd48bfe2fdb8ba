#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <random>
#include <vector>

namespace memfit::machine {

/// The choices of one case of a property test.
class Seeded {
 public:
  explicit Seeded(std::uint64_t seed) : engine_(seed) {}

  std::uint64_t below(std::uint64_t bound) { return engine_() % bound; }
  bool one_in(std::uint64_t chances) { return below(chances) == 0; }

  template <typename Item>
  Item pick(const std::vector<Item>& items) {
    return items[below(items.size())];
  }

  /// At least one of 0 to `count` - 1, in any order.
  std::vector<int> some_of(std::size_t count) {
    std::vector<int> chosen(count);
    std::iota(chosen.begin(), chosen.end(), 0);
    std::shuffle(chosen.begin(), chosen.end(), engine_);
    chosen.resize(1 + below(count));
    return chosen;
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace memfit::machine

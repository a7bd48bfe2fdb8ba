#pragma once

#include <compare>
#include <optional>
#include <string>
#include <vector>

#include "recording/records.hpp"

namespace memfit {

struct Location {
  std::string file;
  std::uint32_t line = 0;
  std::string function;
  auto operator<=>(const Location&) const = default;
};

class StackTable {
 public:
  void add(const record::Function& function);
  /// Throws RecordingError if the stack refers to something that is not there yet.
  void add(const record::Stack& stack);

  /// The innermost frame in the user's own code. A job that is itself an installed package has
  /// none, and gets its innermost frame outside PyTorch.
  [[nodiscard]] std::optional<Location> locate(StackId stack) const;

 private:
  std::vector<record::Function> functions_;
  std::vector<record::Stack> blamed_;  // For each stack, the frame that `locate` gives.
};

}  // namespace memfit

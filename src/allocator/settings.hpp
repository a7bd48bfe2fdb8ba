#pragma once

#include <array>
#include <limits>
#include <optional>
#include <stdexcept>
#include <string>

#include "recording/records.hpp"

namespace memfit::allocator {

class SettingsError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The options of PYTORCH_ALLOC_CONF that change what the caching allocator reserves.
struct Settings {
  static constexpr Bytes kUnlimited = std::numeric_limits<Bytes>::max();

  /// Passes over options that change no figure. Throws SettingsError on a value that PyTorch
  /// refuses, and on a back end other than PyTorch's own.
  static Settings parse(const std::string& text);

  bool expandable_segments = false;
  Bytes large_segment = 20 * kMiB;
  Bytes max_split = kUnlimited;
  std::optional<Bytes> max_non_split_rounding;  // A large segment unless set.
  /// For sizes below 2 MiB, below 4 MiB and so on.
  std::array<Bytes, 16> divisions{};
  std::optional<double> memory_fraction;
  std::optional<double> garbage_collection_threshold;
};

/// The text with one option set, such as "expandable_segments:True", in place of its old value.
std::string with_option(const std::string& text, const std::string& option);

}  // namespace memfit::allocator

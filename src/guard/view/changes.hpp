// What a job would have done to the real files.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "guard/view/layout.hpp"

namespace memfit::guard {

struct Change {
  enum class Kind { created, modified, deleted };
  std::string path;
  Kind kind;
  std::optional<std::int64_t> size_bytes;  // Empty for folders and deletions.

  bool operator==(const Change&) const = default;
};

/// The net effect, sorted by path. A deleted folder stands for all that it held.
std::vector<Change> collect_changes(const Layout& layout);

}  // namespace memfit::guard

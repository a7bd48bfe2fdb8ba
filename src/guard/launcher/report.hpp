// What the launcher leaves for memfit, in the file `report` of the view's folder: records of
// NUL-terminated fields, a key and its value, closed by the key "end".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "guard/view/changes.hpp"

namespace memfit::guard {

struct Report {
  std::optional<int> wait_status;
  std::optional<std::string> failure;
  bool disk_full = false;
  std::vector<Change> changes;
};

/// Overwrites the file in place, so a short report fits in space that was reserved for it.
long write_report(const std::string& root, const Report& report);

}  // namespace memfit::guard

#include "guard/view/changes.hpp"

#include <algorithm>

#include "guard/view/kernel.hpp"
#include "guard/view/listing.hpp"
#include "guard/view/markers.hpp"
#include "guard/view/paths.hpp"
#include "guard/view/resolve.hpp"
#include "guard/view/trees.hpp"

namespace memfit::guard {
namespace {

/// Bytecode, and the shared memory that an interrupted job has had no time to release.
bool is_noise(const Entry& entry) {
  constexpr std::array<std::string_view, 4> kSegments{"sem.", "torch_", "psm_", "__KMP_"};
  const std::string_view name = name_of(entry.path);
  return name == "__pycache__" ||
         (entry.real_type == 0 && parent_of(entry.path) == kSharedMemory &&
          std::ranges::any_of(kSegments, [&](auto prefix) { return name.starts_with(prefix); }));
}

/// A copy keeps its original's time, so one that was only opened or linked to still matches.
bool differs_from_real(const Entry& entry, const Status& shown) {
  Status real{};
  link_status(entry.path, real);
  return shown.st_mode != real.st_mode || shown.st_size != real.st_size ||
         shown.st_mtim.tv_sec != real.st_mtim.tv_sec ||
         shown.st_mtim.tv_nsec != real.st_mtim.tv_nsec ||
         (entry.origin == Origin::moved && entry.physical != entry.path);
}

bool has_new_mode(const Layout& layout, const Entry& directory) {
  const std::string upper = layout.upper(directory.path);
  Status shown{};
  Status real{};
  return has_own_attributes(upper) && link_status(upper, shown) == 0 &&
         link_status(directory.path, real) == 0 && shown.st_mode != real.st_mode;
}

std::optional<Change> change_of(const Layout& layout, const Entry& entry) {
  Change change{entry.path, entry.real_type == 0 ? Change::Kind::created : Change::Kind::modified};
  if (!entry.exists()) {
    change.kind = Change::Kind::deleted;
    return entry.real_type != 0 ? std::optional(change) : std::nullopt;
  }
  if (entry.is_directory()) {
    return entry.origin == Origin::own || has_new_mode(layout, entry) ? std::optional(change)
                                                                      : std::nullopt;
  }
  Status shown{};
  link_status(entry.physical, shown);
  change.size_bytes = shown.st_size;
  return entry.real_type == 0 || differs_from_real(entry, shown) ? std::optional(change)
                                                                 : std::nullopt;
}

void collect(const Layout& layout, const Entry& directory, std::vector<Change>& changes) {
  const std::string upper = layout.upper(directory.path);
  const Unlocked unlocked(upper);
  std::vector<Name> names;
  read_names(upper, names);
  for (const Name& name : names) {
    const Entry entry = look_up(layout, directory, name.text);
    if (is_noise(entry)) {
      continue;
    }
    if (std::optional<Change> change = change_of(layout, entry)) {
      changes.push_back(std::move(*change));
    }
    if (entry.is_directory()) {
      collect(layout, entry, changes);
    }
  }
}

}  // namespace

std::vector<Change> collect_changes(const Layout& layout) {
  std::vector<Change> changes;
  collect(layout, resolve(layout, "/", Last::name), changes);
  if (!layout.settings().memory_root.empty()) {
    collect(layout, resolve(layout, kSharedMemory, Last::name), changes);
  }
  std::ranges::sort(changes, {}, &Change::path);
  return changes;
}

}  // namespace memfit::guard

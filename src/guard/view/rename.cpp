// rename() within the view and across the edge of an allowed folder.
#include <cstdio>

#include "guard/view/kernel.hpp"
#include "guard/view/listing.hpp"
#include "guard/view/operations.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {
namespace {

long check_names(const Entry& from, const Entry& to, unsigned flags) {
  if (from.error < 0 || to.error < 0) {
    return from.error < 0 ? from.error : to.error;
  }
  if (from.ends_in_dot || to.ends_in_dot) {
    return -EBUSY;
  }
  if (!from.exists()) {
    return -ENOENT;
  }
  if (to.exists() && (flags & RENAME_NOREPLACE) != 0) {
    return -EEXIST;
  }
  if (!from.is_directory() && (from.ends_in_slash || to.ends_in_slash)) {
    return -ENOTDIR;
  }
  if (from.path != to.path && is_within(to.path, from.path)) {
    return -EINVAL;
  }
  return from.path != to.path && is_within(from.path, to.path) ? -ENOTEMPTY : 0;
}

bool are_one_file(const Entry& from, const Entry& to) {
  Status one{};
  Status other{};
  return to.exists() && link_status(from.physical, one) == 0 &&
         link_status(to.physical, other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

long check_move(const Layout& layout, const Entry& from, const Entry& to) {
  for (const Entry* entry : {&from, &to}) {
    if (const long result = check_parent_writable(layout, *entry); result < 0) {
      return result;
    }
  }
  if (to.exists() && from.is_directory() != to.is_directory()) {
    return to.is_directory() ? -EISDIR : -ENOTDIR;
  }
  if (layout.is_anchored(from.path) || (to.exists() && layout.is_anchored(to.path))) {
    return -EBUSY;
  }
  return to.is_directory() ? check_empty(layout, to) : 0;
}

/// Moves by rebuilding the tree at `scratch`, which works between file systems.
long transplant(const std::string& from, const std::string& scratch, const std::string& to) {
  long result = rebuild_tree(from, scratch);
  if (result == 0) {
    result = move_name(scratch, to);
  }
  remove_tree(result == 0 ? from : scratch);
  return result;
}

long move_into_view(const Layout& layout, const std::string& source, const Entry& from,
                    const Entry& to, unsigned flags) {
  const std::string upper = layout.upper(to.path);
  long result = scaffold(layout, parent_of(to.path));
  if (result == 0 && from.is_directory()) {
    result = to.whiteout ? remove_name(upper) : remove_upper_directory(upper);
  }
  if (result < 0) {
    return result;
  }
  result = move_name(source, upper, to.whiteout ? 0 : flags);
  if (result == -EXDEV) {
    result = transplant(source, scratch_name(layout, to.path), upper);
  }
  if (result == 0) {
    return to.real_type == S_IFDIR ? cover(upper, to.path) : 0;
  }
  if (from.is_directory() && to.real_type != 0) {
    erase(layout, to);  // What was hidden there must not come back.
  }
  return result;
}

}  // namespace

long rename_entry(const Layout& layout, const Entry& from, const Entry& to, unsigned flags) {
  if (const long result = check_names(from, to, flags); result < 0) {
    return result;
  }
  if (from.allowed && to.allowed && !layout.is_anchored(from.path) &&
      !layout.is_anchored(to.path)) {
    return move_name(from.path, to.path, flags);
  }
  if ((flags & ~unsigned{RENAME_NOREPLACE}) != 0) {
    return -EINVAL;  // As on any file system that cannot exchange.
  }
  if (are_one_file(from, to)) {
    return 0;
  }
  if (const long result = check_move(layout, from, to); result < 0) {
    return result;
  }
  if (from.allowed) {
    return move_into_view(layout, from.path, from, to, flags);
  }
  if (const long result = detach(layout, from); result < 0) {
    return result;
  }
  const std::string source = layout.upper(from.path);
  const long result =
      to.allowed
          ? transplant(source, join(parent_of(to.path), ".memfit-" + random_name(12)), to.path)
          : move_into_view(layout, source, from, to, flags);
  return result < 0 || from.real_type == 0 ? result : erase(layout, from);
}

}  // namespace memfit::guard

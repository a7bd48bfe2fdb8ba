#include "guard/view/trees.hpp"

#include <linux/limits.h>

#include <limits>
#include <vector>

#include "guard/view/holes.hpp"
#include "guard/view/kernel.hpp"
#include "guard/view/listing.hpp"
#include "guard/view/markers.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {
namespace {

/// Best effort: the view's file system may have no extended attributes.
void copy_extended_attributes(const std::string& from, int to) {
  if (sys(SYS_llistxattr, from, nullptr, 0) <= 0) {
    return;
  }
  std::vector<char> list(XATTR_LIST_MAX);
  std::vector<char> value(XATTR_SIZE_MAX);
  const long length = sys(SYS_llistxattr, from, list.data(), list.size());
  for (std::string_view names(list.data(), std::max(length, 0L)); !names.empty();) {
    const std::string name(take_until(names, '\0'));
    if (const long size = sys(SYS_lgetxattr, from, name, value.data(), value.size()); size >= 0) {
      sys(SYS_fsetxattr, to, name, value.data(), size, 0);
    }
  }
}

long copy_regular(const std::string& from, const std::string& to, mode_t mode, Contents contents) {
  const Descriptor copy = open_file(to, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
  if (!copy) {
    return copy.get();
  }
  if (contents == Contents::keep) {
    const Descriptor original = open_file(from, O_RDONLY);
    const long result =
        original ? copy_sparse(original.get(), 0, copy.get(), 0, std::numeric_limits<long>::max())
                 : original.get();
    if (result < 0) {
      return result;
    }
  }
  copy_extended_attributes(from, copy.get());
  return sys(SYS_fchmod, copy.get(), mode & ALLPERMS);
}

}  // namespace

Unlocked::Unlocked(std::string directory) : directory_(std::move(directory)) {
  Status status{};
  if (link_status(directory_, status) == 0 && S_ISDIR(status.st_mode) &&
      (status.st_mode & S_IRWXU) != S_IRWXU &&
      set_mode(directory_, status.st_mode | S_IRWXU) == 0) {
    restore_ = status.st_mode;
  }
}

Unlocked::~Unlocked() {
  if (restore_ != 0) {
    set_mode(directory_, restore_);
  }
}

long copy_file(const std::string& from, const std::string& to, Contents contents) {
  Status status{};
  if (const long result = link_status(from, status); result < 0) {
    return result;
  }
  if (!S_ISLNK(status.st_mode) && !S_ISREG(status.st_mode)) {
    return -EXDEV;
  }
  const long result = S_ISLNK(status.st_mode) ? make_symlink(read_link(from), to)
                                              : copy_regular(from, to, status.st_mode, contents);
  if (result < 0) {
    return result;
  }
  const std::array times{status.st_atim, status.st_mtim};
  return sys(SYS_utimensat, AT_FDCWD, to, times.data(), AT_SYMLINK_NOFOLLOW);
}

long rebuild_tree(const std::string& from, const std::string& to) {
  const UpperEntry entry = inspect(from);
  if (entry.kind == UpperEntry::Kind::redirect) {
    return copy_file(entry.source, to);
  }
  if (entry.kind != UpperEntry::Kind::plain) {
    return entry.error;
  }
  if (entry.type != S_IFDIR) {
    return make_link(from, to) == 0 ? 0 : copy_file(from, to);
  }
  Status status{};
  link_status(from, status);
  const Unlocked unlocked(from);
  std::vector<Name> names;
  long result = read_names(from, names);
  if (result == 0) {
    result = make_directory(to, S_IRWXU);
  }
  for (auto name = names.begin(); result == 0 && name != names.end(); ++name) {
    result = rebuild_tree(join(from, name->text), join(to, name->text));
  }
  return result < 0 ? result : set_mode(to, status.st_mode);
}

long remove_tree(const std::string& path) {
  if (type_of(path) != S_IFDIR) {
    return remove_name(path);
  }
  set_mode(path, S_IRWXU);
  std::vector<Name> names;
  read_names(path, names);
  for (const Name& name : names) {
    remove_tree(join(path, name.text));
  }
  return remove_name(path, AT_REMOVEDIR);
}

}  // namespace memfit::guard

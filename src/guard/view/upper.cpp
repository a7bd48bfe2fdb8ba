#include "guard/view/upper.hpp"

#include <sys/file.h>
#include <unistd.h>

#include <csignal>

#include "guard/view/kernel.hpp"
#include "guard/view/listing.hpp"
#include "guard/view/markers.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {
namespace {

/// Excludes other threads and processes. Signals wait, since a handler might want the lock too.
class StoreLock {
 public:
  explicit StoreLock(const std::string& directory) : directory_(open_file(directory, O_RDONLY)) {
    const std::uint64_t all = ~std::uint64_t{0};
    sys(SYS_rt_sigprocmask, SIG_BLOCK, &all, &signals_, sizeof signals_);
    sys(SYS_flock, directory_.get(), LOCK_EX);
  }
  StoreLock(const StoreLock&) = delete;
  StoreLock& operator=(const StoreLock&) = delete;
  ~StoreLock() {
    // Closing is not enough: a fork in another thread may have copied the descriptor.
    sys(SYS_flock, directory_.get(), LOCK_UN);
    sys(SYS_rt_sigprocmask, SIG_SETMASK, &signals_, nullptr, sizeof signals_);
  }

 private:
  Descriptor directory_;
  std::uint64_t signals_ = 0;
};

long unless_exists(long result) { return result == -EEXIST ? 0 : result; }

long copy_up_directory(const Layout& layout, const std::string& path) {
  const std::string upper = layout.upper(path);
  if (const long result = scaffold(layout, path); result < 0 || has_own_attributes(upper)) {
    return result;
  }
  Status status{};
  long result = link_status(path, status);
  if (result == 0) {
    result = unless_exists(make_whiteout(join(upper, kOwnAttributes)));
  }
  return result < 0 ? result : set_mode(upper, status.st_mode);
}

long detach_directory(const Layout& layout, Entry directory) {
  if (const long result = copy_up(layout, directory); result < 0) {
    return result;
  }
  directory.origin = Origin::merged;
  const Unlocked unlocked(layout.upper(directory.path));
  std::vector<Name> names;
  long result = read_names(directory.path, names);
  for (auto name = names.begin(); result == 0 && name != names.end(); ++name) {
    const Entry child = look_up(layout, directory, name->text);
    result = child.exists() ? detach(layout, child) : child.error;
  }
  return result;
}

}  // namespace

std::string scratch_name(const Layout& layout, std::string_view path) {
  return join(layout.work_directory(path), random_name(16));
}

long scaffold(const Layout& layout, const std::string& path) {
  const std::string upper = layout.upper(path);
  if (type_of(upper) == S_IFDIR) {
    return 0;
  }
  if (path == "/") {
    return -ENOENT;
  }
  if (const long result = scaffold(layout, parent_of(path)); result < 0) {
    return result;
  }
  const Unlocked parent(parent_of(upper));
  const long result = make_directory(upper, S_IRWXU);
  return result == 0 ? set_mode(upper, S_IRWXU) : unless_exists(result);  // Despite the umask.
}

std::string attributes_of(const Layout& layout, const std::string& path) {
  std::string upper = layout.upper(path);
  return has_own_attributes(upper) ? upper : path;
}

long check_parent_writable(const Layout& layout, const Entry& entry) {
  const std::string parent = parent_of(entry.path);
  return check_access(entry.real_parent ? attributes_of(layout, parent) : layout.upper(parent),
                      W_OK | X_OK);
}

long publish(const Layout& layout, const std::string& scratch, const std::string& path) {
  const std::string upper = layout.upper(path);
  long result = scaffold(layout, parent_of(path));
  if (result == 0) {
    const StoreLock lock(layout.work_directory(path));
    const Unlocked parent(parent_of(upper));
    if (inspect(upper).kind == UpperEntry::Kind::plain) {
      result = -EEXIST;
    } else {
      if (type_of(scratch) == S_IFDIR) {
        remove_name(upper);  // A directory cannot be renamed over a marker.
      }
      result = move_name(scratch, upper);
    }
  }
  if (result < 0) {
    remove_tree(scratch);
  }
  return result;
}

long create(const Layout& layout, const Entry& entry, const Maker& make) {
  if (entry.origin != Origin::missing || entry.error < 0) {
    return entry.error < 0 ? entry.error : -EEXIST;
  }
  if (entry.allowed) {
    return make(entry.path);
  }
  if (const long result = check_parent_writable(layout, entry); result < 0) {
    return result;
  }
  if (!entry.whiteout) {
    const long result = scaffold(layout, parent_of(entry.path));
    return result < 0 ? result : make(layout.upper(entry.path));
  }
  const std::string scratch = scratch_name(layout, entry.path);
  const long made = make(scratch);
  long result = made;
  if (result >= 0 && entry.real_type == S_IFDIR) {
    result = cover(scratch, entry.path);
  }
  if (result >= 0) {
    result = publish(layout, scratch, entry.path);
  }
  return result < 0 ? result : made;
}

long copy_up(const Layout& layout, const Entry& entry, Contents contents) {
  if (entry.origin == Origin::own) {
    return 0;
  }
  if (entry.is_directory()) {
    return copy_up_directory(layout, entry.path);
  }
  const std::string scratch = scratch_name(layout, entry.path);
  if (const long result = copy_file(entry.physical, scratch, contents); result < 0) {
    remove_name(scratch);
    return result;
  }
  return unless_exists(publish(layout, scratch, entry.path));
}

long detach(const Layout& layout, const Entry& entry) {
  if (entry.origin == Origin::own || entry.origin == Origin::moved) {
    return 0;
  }
  if (entry.is_directory()) {
    return detach_directory(layout, entry);
  }
  if (entry.type == S_IFLNK) {
    return copy_up(layout, entry);
  }
  const long result = scaffold(layout, parent_of(entry.path));
  return result < 0 ? result : unless_exists(make_redirect(entry.path, layout.upper(entry.path)));
}

long cover(const std::string& upper, const std::string& path) {
  if (type_of(upper) != S_IFDIR || type_of(path) != S_IFDIR) {
    return 0;
  }
  const Unlocked unlocked(upper);
  std::vector<Name> names;
  long result = read_names(path, names);
  if (result == 0) {
    result = unless_exists(make_whiteout(join(upper, kOwnAttributes)));
  }
  for (auto name = names.begin(); result == 0 && name != names.end(); ++name) {
    const std::string child = join(upper, name->text);
    result = make_whiteout(child);
    if (result == -EEXIST) {
      result = cover(child, join(path, name->text));
    }
  }
  return result;
}

long remove_upper_directory(const std::string& upper) {
  if (const long result = remove_name(upper, AT_REMOVEDIR); result != -ENOTEMPTY) {
    return result == -ENOENT ? 0 : result;
  }
  set_mode(upper, S_IRWXU);
  std::vector<Name> names;
  read_names(upper, names);
  for (const Name& name : names) {
    const std::string child = join(upper, name.text);
    if (inspect(child).kind == UpperEntry::Kind::whiteout) {
      remove_name(child);
    }
  }
  return remove_name(upper, AT_REMOVEDIR);
}

long erase(const Layout& layout, const Entry& entry) {
  const std::string upper = layout.upper(entry.path);
  if (entry.real_type == 0) {
    return remove_name(upper);
  }
  long result = scaffold(layout, parent_of(entry.path));
  if (result == 0) {
    result = make_whiteout(upper);
  }
  if (result != -EEXIST) {
    return result;
  }
  const std::string scratch = scratch_name(layout, entry.path);
  result = make_whiteout(scratch);
  return result < 0 ? result : move_name(scratch, upper);
}

}  // namespace memfit::guard

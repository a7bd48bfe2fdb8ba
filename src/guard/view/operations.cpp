#include "guard/view/operations.hpp"

#include <unistd.h>

#include "guard/view/kernel.hpp"
#include "guard/view/listing.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {
namespace {

bool is_exclusive(int flags) { return (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL); }
bool is_unnamed(int flags) { return (flags & O_TMPFILE) == O_TMPFILE; }

long open_physical(const std::string& path, int flags, mode_t mode) {
  return sys(SYS_openat, AT_FDCWD, path, flags, mode);
}

long open_new(const Layout& layout, const Entry& entry, int flags, mode_t mode) {
  Descriptor file;
  const long result = create(layout, entry, [&](const std::string& path) {
    file = Descriptor(open_physical(path, flags | O_NOFOLLOW, mode));
    return file.get();
  });
  if (result == -EEXIST && !is_exclusive(flags)) {
    return open_physical(layout.upper(entry.path), flags | O_NOFOLLOW, mode);
  }
  return result < 0 ? result : file.release();
}

long open_unnamed(const Layout& layout, const Entry& directory, int flags, mode_t mode) {
  if (!directory.is_directory()) {
    return -ENOTDIR;
  }
  long result = check_access(attributes_of(layout, directory.path), W_OK | X_OK);
  if (result == 0) {
    result = scaffold(layout, directory.path);
  }
  return result < 0 ? result : open_physical(layout.upper(directory.path), flags, mode);
}

long open_copy(const Layout& layout, const Entry& entry, int flags, mode_t mode) {
  long result = check_access(entry.physical, W_OK);
  if (result == 0) {
    result = copy_up(layout, entry, (flags & O_TRUNC) != 0 ? Contents::drop : Contents::keep);
  }
  return result < 0 ? result : open_physical(layout.upper(entry.path), flags | O_NOFOLLOW, mode);
}

}  // namespace

bool opens_for_change(int flags) {
  return (flags & O_PATH) == 0 &&
         ((flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)) != 0);
}

Last last_for_open(int flags) {
  if (is_exclusive(flags)) {
    return Last::name;
  }
  if ((flags & O_NOFOLLOW) != 0) {
    return Last::link;
  }
  if (!opens_for_change(flags)) {
    return Last::read;
  }
  return (flags & O_CREAT) != 0 ? Last::create : Last::write;
}

long open_entry(const Layout& layout, const Entry& entry, int flags, mode_t mode) {
  if (is_gpu_device(entry.path)) {
    return -EACCES;
  }
  const bool creates = opens_for_change(flags) && (flags & O_CREAT) != 0;
  if (creates && entry.ends_in_slash) {
    return -EISDIR;
  }
  if (!entry.exists()) {
    return creates ? open_new(layout, entry, flags, mode) : entry.absence();
  }
  if (!opens_for_change(flags) || entry.allowed || entry.origin == Origin::own) {
    return open_physical(entry.physical, flags, mode);
  }
  if (is_exclusive(flags)) {
    return -EEXIST;
  }
  if (is_unnamed(flags)) {
    return open_unnamed(layout, entry, flags, mode);
  }
  switch (entry.type) {
    case S_IFREG:
      if ((flags & O_DIRECTORY) != 0) {
        return -ENOTDIR;
      }
      return opens_for_change(flags & ~O_CREAT)
                 ? open_copy(layout, entry, flags, mode)
                 : open_physical(entry.physical, flags & ~O_CREAT, 0);
    case S_IFDIR:
      return -EISDIR;
    case S_IFLNK:
      return -ELOOP;
    case S_IFCHR:
    case S_IFIFO:
    case S_IFSOCK:
      return open_physical(entry.physical, flags & ~O_CREAT, 0);
    default:
      return -EACCES;
  }
}

long create_directory(const Layout& layout, const Entry& entry, mode_t mode) {
  // An allowed folder that the job removes and makes again is still allowed.
  if (entry.whiteout && entry.real_type == S_IFDIR && layout.is_allowed_root(entry.path)) {
    return remove_name(layout.upper(entry.path));
  }
  return create(layout, entry, [&](const std::string& path) { return make_directory(path, mode); });
}

long create_node(const Layout& layout, const Entry& entry, const Maker& make) {
  return entry.ends_in_slash && !entry.exists() ? entry.absence() : create(layout, entry, make);
}

long link_entry(const Layout& layout, const Entry& from, const Entry& to) {
  if (!from.exists()) {
    return from.absence();
  }
  return create_node(layout, to, [&](const std::string& path) -> long {
    if (from.is_directory()) {
      return -EPERM;
    }
    if (from.allowed) {
      // A link in /proc that resolution has left alone leads to a file without a name.
      return make_link(from.physical, path, is_within(from.path, "/proc") ? AT_SYMLINK_FOLLOW : 0);
    }
    // A link to the real inode would let writes through to it.
    if (const long result = copy_up(layout, from); result < 0) {
      return result;
    }
    const long result = make_link(layout.upper(from.path), path);
    return result == -EXDEV && to.allowed ? copy_file(layout.upper(from.path), path) : result;
  });
}

long unlink_entry(const Layout& layout, const Entry& entry) {
  if (!entry.exists()) {
    return entry.absence();
  }
  if (entry.is_directory() || entry.ends_in_slash) {
    return entry.is_directory() ? -EISDIR : -ENOTDIR;
  }
  if (entry.allowed) {
    return remove_name(entry.path);
  }
  const long result = check_parent_writable(layout, entry);
  return result < 0 ? result : erase(layout, entry);
}

long remove_directory(const Layout& layout, const Entry& entry) {
  if (!entry.exists()) {
    return entry.absence();
  }
  if (!entry.is_directory() || entry.ends_in_dot) {
    return entry.is_directory() ? -EINVAL : -ENOTDIR;
  }
  if (entry.path == "/" || entry.path == kSharedMemory || layout.is_store(entry.path)) {
    return -EBUSY;
  }
  if (entry.allowed && !layout.is_allowed_root(entry.path)) {
    return remove_name(entry.path, AT_REMOVEDIR);
  }
  long result = check_parent_writable(layout, entry);
  if (result == 0) {
    result = check_empty(layout, entry);
  }
  if (result == 0) {
    result = remove_upper_directory(layout.upper(entry.path));
  }
  return result < 0 || entry.real_type == 0 ? result : erase(layout, entry);
}

long change_attributes(const Layout& layout, const Entry& entry, const Maker& change) {
  if (!entry.exists()) {
    return entry.absence();
  }
  if (entry.allowed || entry.origin == Origin::own) {
    return change(entry.physical);
  }
  if (entry.type != S_IFREG && entry.type != S_IFDIR && entry.type != S_IFLNK) {
    return 0;  // A real device, FIFO or socket cannot be copied, so the change is dropped.
  }
  const long result = copy_up(layout, entry);
  return result < 0 ? result : change(layout.upper(entry.path));
}

}  // namespace memfit::guard

// Calls that change nothing.
#include <linux/limits.h>
#include <sys/statfs.h>

#include <algorithm>
#include <vector>

#include "guard/calls/handlers.hpp"
#include "guard/view/markers.hpp"
#include "guard/view/paths.hpp"
#include "guard/view/upper.hpp"

namespace memfit::guard::calls {
namespace {

template <typename Read>
Reply read_entry(const Request& request, At where, int flags, const Read& read) {
  const std::optional<Entry> entry =
      request.locate_to_read(where, (flags & AT_SYMLINK_NOFOLLOW) != 0 ? Last::link : Last::read);
  if (!entry || (!entry->diverted && entry->origin != Origin::merged)) {
    return Reply::pass();
  }
  return Reply::result(entry->exists() ? read(*entry) : entry->absence());
}

template <typename T>
long deliver(const Request& request, long result, Address out, const T& value) {
  return result < 0 || request.caller.write(out, &value, sizeof value) ? result : -EFAULT;
}

std::string attribute_holder(const Request& request, const Entry& entry) {
  return entry.origin == Origin::merged ? attributes_of(request.layout, entry.path)
                                        : entry.physical;
}

}  // namespace

// A merged directory keeps its real inode, which tree walkers compare with fstat's, but its times
// are the upper one's: Python rereads a folder of modules only when its time changes.
Reply status(const Request& request, At where, Address out, int flags) {
  return read_entry(request, where, flags, [&](const Entry& entry) {
    Status shown{};
    const long result = sys(SYS_newfstatat, AT_FDCWD, entry.physical, &shown, flags);
    if (entry.origin == Origin::merged) {
      const std::string upper = request.layout.upper(entry.path);
      Status above = shown;
      link_status(upper, above);
      shown.st_atim = above.st_atim;
      shown.st_mtim = above.st_mtim;
      shown.st_ctim = above.st_ctim;
      if (has_own_attributes(upper)) {
        shown.st_mode = above.st_mode;
        shown.st_uid = above.st_uid;
        shown.st_gid = above.st_gid;
      }
    }
    return deliver(request, result, out, shown);
  });
}

Reply extended_status(const Request& request, At where, int flags, unsigned mask, Address out) {
  return read_entry(request, where, flags, [&](const Entry& entry) {
    struct statx shown{};
    const long result = sys(SYS_statx, AT_FDCWD, entry.physical, flags, mask, &shown);
    if (entry.origin == Origin::merged) {
      const std::string upper = request.layout.upper(entry.path);
      struct statx above = shown;
      sys(SYS_statx, AT_FDCWD, upper, flags, mask, &above);
      shown.stx_atime = above.stx_atime;
      shown.stx_mtime = above.stx_mtime;
      shown.stx_ctime = above.stx_ctime;
      if (has_own_attributes(upper)) {
        shown.stx_mode = above.stx_mode;
        shown.stx_uid = above.stx_uid;
        shown.stx_gid = above.stx_gid;
      }
    }
    return deliver(request, result, out, shown);
  });
}

Reply file_system_status(const Request& request, At where, Address out) {
  return read_entry(request, where, 0, [&](const Entry& entry) {
    struct statfs shown{};
    const long result = sys(SYS_statfs, entry.physical, &shown);
    return deliver(request, result, out, shown);
  });
}

Reply access(const Request& request, At where, int mode, int flags) {
  return read_entry(request, where, flags, [&](const Entry& entry) {
    return check_access(attribute_holder(request, entry), mode, flags);
  });
}

Reply link_target(const Request& request, At where, Address out, int size) {
  const std::optional<Entry> entry = request.locate_to_read(where, Last::link);
  if (!entry || size <= 0) {
    return Reply::pass();
  }
  if (!entry->exists() || entry->type != S_IFLNK) {
    return Reply::result(entry->exists() ? -EINVAL : entry->absence());
  }
  const std::string target = read_link(entry->physical);
  const std::optional<std::string_view> shown = request.layout.shown_as(target);
  if (!shown && !entry->diverted) {
    return Reply::pass();
  }
  const std::string_view text = shown.value_or(target).substr(0, size);
  const bool written = request.caller.write(out, text.data(), text.size());
  return Reply::result(written ? static_cast<long>(text.size()) : -EFAULT);
}

Reply working_directory(const Request& request, Address out, std::size_t size) {
  const std::string link = request.caller.thread().link_to(AT_FDCWD);
  const std::string physical = read_link(link);
  const std::optional<std::string_view> shown = request.layout.shown_as(physical);
  if (!shown) {
    return Reply::pass();
  }
  if (!same_file(link, physical)) {
    return Reply::result(-ENOENT);
  }
  const std::string text = std::string(*shown) + '\0';
  if (text.size() > size) {
    return Reply::result(-ERANGE);
  }
  const bool written = request.caller.write(out, text.data(), text.size());
  return Reply::result(written ? static_cast<long>(text.size()) : -EFAULT);
}

Reply get_attribute(const Request& request, At where, int flags, Address name, Address out,
                    std::size_t size) {
  return read_entry(request, where, flags, [&](const Entry& entry) -> long {
    const std::string holder = attribute_holder(request, entry);
    std::vector<char> value(std::min<std::size_t>(size, XATTR_SIZE_MAX));
    const long length =
        name == 0 ? sys(SYS_llistxattr, holder, value.data(), value.size())
                  : sys(SYS_lgetxattr, holder, request.caller.read_text(name).value_or(""),
                        value.data(), value.size());
    return length <= 0 || size == 0 || request.caller.write(out, value.data(), length) ? length
                                                                                       : -EFAULT;
  });
}

}  // namespace memfit::guard::calls

// Calls that change modes, owners, times and extended attributes. Landlock covers none of them,
// and all of them work on a descriptor that was opened only for reading.
#include <linux/limits.h>

#include <vector>

#include "guard/calls/handlers.hpp"
#include "guard/view/operations.hpp"

namespace memfit::guard::calls {
namespace {

Reply change_open_file(const Request& request, int descriptor, const Maker& apply) {
  const std::string link = request.caller.thread().link_to(descriptor);
  const std::string physical = read_link(link);
  if (physical.empty()) {
    return Reply::result(-EBADF);
  }
  Status status{};
  sys(SYS_newfstatat, AT_FDCWD, link, &status, 0);
  if (!physical.starts_with('/') || status.st_nlink == 0 || request.layout.shown_as(physical)) {
    return Reply::pass();
  }
  const Entry entry = resolve(request.layout, physical, Last::name);
  if (entry.allowed) {
    return Reply::pass();
  }
  // If the job has since removed the name, the change could not be seen anyway.
  return Reply::result(entry.exists() ? change_attributes(request.layout, entry, apply) : 0);
}

/// `apply` must not follow a symlink.
Reply change(const Request& request, At where, int flags, const Maker& apply) {
  if (where.path == 0 && where.directory == AT_FDCWD) {
    return Reply::result(-EFAULT);
  }
  if (where.path == 0 ||
      ((flags & AT_EMPTY_PATH) != 0 && request.caller.read_text(where.path) == "")) {
    return change_open_file(request, where.directory, apply);
  }
  const Entry entry =
      request.locate(where, (flags & AT_SYMLINK_NOFOLLOW) != 0 ? Last::link : Last::follow);
  return request.is_kernels(entry) ? Reply::pass()
                                   : Reply::result(change_attributes(request.layout, entry, apply));
}

std::optional<std::array<timespec, 2>> read_times(const Caller& caller, Address from,
                                                  TimeUnit unit) {
  if (from == 0) {
    return {{{{0, UTIME_NOW}, {0, UTIME_NOW}}}};
  }
  std::array<long, 4> words{};
  if (!caller.read(from, words.data(), sizeof words / (unit == TimeUnit::seconds ? 2 : 1))) {
    return std::nullopt;
  }
  if (unit == TimeUnit::seconds) {
    return {{{{words[0], 0}, {words[1], 0}}}};
  }
  const long scale = unit == TimeUnit::microseconds ? 1000 : 1;
  return {{{{words[0], words[1] * scale}, {words[2], words[3] * scale}}}};
}

}  // namespace

Reply change_mode(const Request& request, At where, mode_t mode, int flags) {
  return change(request, where, flags, [&](const std::string& path) {
    return type_of(path) == S_IFLNK ? -EOPNOTSUPP : set_mode(path, mode);
  });
}

Reply change_owner(const Request& request, At where, uid_t user, gid_t group, int flags) {
  return change(request, where, flags, [&](const std::string& path) {
    return sys(SYS_fchownat, AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW);
  });
}

Reply change_times(const Request& request, At where, Address times, TimeUnit unit, int flags) {
  return change(request, where, flags, [&](const std::string& path) {
    const auto values = read_times(request.caller, times, unit);
    return values ? sys(SYS_utimensat, AT_FDCWD, path, values->data(), AT_SYMLINK_NOFOLLOW)
                  : -EFAULT;
  });
}

Reply set_attribute(const Request& request, At where, int flags) {
  return change(request, where, flags, [&](const std::string& path) -> long {
    if (request.word(3) > XATTR_SIZE_MAX) {
      return -E2BIG;
    }
    const std::optional<std::string> name = request.caller.read_text(request.word(1));
    std::vector<char> value(request.word(3));
    if (!name ||
        (!value.empty() && !request.caller.read(request.word(2), value.data(), value.size()))) {
      return -EFAULT;
    }
    return sys(SYS_lsetxattr, path, *name, value.data(), value.size(), request.number(4));
  });
}

Reply remove_attribute(const Request& request, At where, int flags) {
  return change(request, where, flags, [&](const std::string& path) {
    const std::optional<std::string> name = request.caller.read_text(request.word(1));
    return name ? sys(SYS_lremovexattr, path, *name) : -EFAULT;
  });
}

}  // namespace memfit::guard::calls

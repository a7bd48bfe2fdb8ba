// Hooks for modes, owners, times and extended attributes.
#include <sys/time.h>
#include <utime.h>

#include "guard/preload/hook.hpp"

namespace memfit::guard {
namespace {

int set_times(int directory, const char* path, const timeval* times, int flags) {
  if (times == nullptr) {
    return forward(SYS_utimensat, directory, path, nullptr, flags);
  }
  const std::array<timespec, 2> precise{
      {{times[0].tv_sec, times[0].tv_usec * 1000}, {times[1].tv_sec, times[1].tv_usec * 1000}}};
  return forward(SYS_utimensat, directory, path, precise.data(), flags);
}

}  // namespace

MEMFIT_HOOK(int, fchmodat, int directory, const char* path, mode_t mode, int flags) {
  Status status{};
  if ((flags & AT_SYMLINK_NOFOLLOW) != 0 &&
      in_view(SYS_newfstatat, directory, path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
      S_ISLNK(status.st_mode)) {
    return with_errno(-EOPNOTSUPP);
  }
  return forward(SYS_fchmodat, directory, path, mode);
}
MEMFIT_HOOK(int, chmod, const char* path, mode_t mode) {
  return forward(SYS_fchmodat, AT_FDCWD, path, mode);
}
MEMFIT_HOOK(int, lchmod, const char* path, mode_t mode) {
  return hook_fchmodat(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW);
}
MEMFIT_HOOK(int, fchmod, int file, mode_t mode) { return forward(SYS_fchmod, file, mode); }

MEMFIT_HOOK(int, fchownat, int directory, const char* path, uid_t user, gid_t group, int flags) {
  return forward(SYS_fchownat, directory, path, user, group, flags);
}
MEMFIT_HOOK(int, chown, const char* path, uid_t user, gid_t group) {
  return forward(SYS_fchownat, AT_FDCWD, path, user, group, 0);
}
MEMFIT_HOOK(int, lchown, const char* path, uid_t user, gid_t group) {
  return forward(SYS_fchownat, AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW);
}
MEMFIT_HOOK(int, fchown, int file, uid_t user, gid_t group) {
  return forward(SYS_fchown, file, user, group);
}

MEMFIT_HOOK(int, utimensat, int directory, const char* path, const timespec* times, int flags) {
  return forward(SYS_utimensat, directory, path, times, flags);
}
MEMFIT_HOOK(int, futimens, int file, const timespec* times) {
  return forward(SYS_utimensat, file, nullptr, times, 0);
}
MEMFIT_HOOK(int, utimes, const char* path, const timeval* times) {
  return set_times(AT_FDCWD, path, times, 0);
}
MEMFIT_HOOK(int, lutimes, const char* path, const timeval* times) {
  return set_times(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}
MEMFIT_HOOK(int, futimes, int file, const timeval* times) {
  return set_times(file, nullptr, times, 0);
}
MEMFIT_HOOK(int, futimesat, int directory, const char* path, const timeval* times) {
  return set_times(directory, path, times, 0);
}
MEMFIT_HOOK(int, utime, const char* path, const utimbuf* times) {
  if (times == nullptr) {
    return set_times(AT_FDCWD, path, nullptr, 0);
  }
  const std::array<timeval, 2> both{{{times->actime, 0}, {times->modtime, 0}}};
  return set_times(AT_FDCWD, path, both.data(), 0);
}

MEMFIT_HOOK(int, setxattr, const char* path, const char* name, const void* value, size_t size,
            int flags) {
  return forward(SYS_setxattr, path, name, value, size, flags);
}
MEMFIT_HOOK(int, lsetxattr, const char* path, const char* name, const void* value, size_t size,
            int flags) {
  return forward(SYS_lsetxattr, path, name, value, size, flags);
}
MEMFIT_HOOK(int, fsetxattr, int file, const char* name, const void* value, size_t size, int flags) {
  return forward(SYS_fsetxattr, file, name, value, size, flags);
}
MEMFIT_HOOK(int, removexattr, const char* path, const char* name) {
  return forward(SYS_removexattr, path, name);
}
MEMFIT_HOOK(int, lremovexattr, const char* path, const char* name) {
  return forward(SYS_lremovexattr, path, name);
}
MEMFIT_HOOK(int, fremovexattr, int file, const char* name) {
  return forward(SYS_fremovexattr, file, name);
}
MEMFIT_HOOK(ssize_t, getxattr, const char* path, const char* name, void* value, size_t size) {
  return forward<ssize_t>(SYS_getxattr, path, name, value, size);
}
MEMFIT_HOOK(ssize_t, lgetxattr, const char* path, const char* name, void* value, size_t size) {
  return forward<ssize_t>(SYS_lgetxattr, path, name, value, size);
}
MEMFIT_HOOK(ssize_t, listxattr, const char* path, char* names, size_t size) {
  return forward<ssize_t>(SYS_listxattr, path, names, size);
}
MEMFIT_HOOK(ssize_t, llistxattr, const char* path, char* names, size_t size) {
  return forward<ssize_t>(SYS_llistxattr, path, names, size);
}

}  // namespace memfit::guard

// Hooks that make, move and remove directory entries.
#include "guard/preload/hook.hpp"

namespace memfit::guard {

MEMFIT_HOOK(int, mkdirat, int directory, const char* path, mode_t mode) {
  return forward(SYS_mkdirat, directory, path, mode);
}
MEMFIT_HOOK(int, mkdir, const char* path, mode_t mode) {
  return forward(SYS_mkdirat, AT_FDCWD, path, mode);
}

MEMFIT_HOOK(int, mknodat, int directory, const char* path, mode_t mode, dev_t device) {
  return forward(SYS_mknodat, directory, path, mode, device);
}
MEMFIT_HOOK(int, mknod, const char* path, mode_t mode, dev_t device) {
  return forward(SYS_mknodat, AT_FDCWD, path, mode, device);
}
MEMFIT_HOOK(int, __xmknodat, int /*version*/, int directory, const char* path, mode_t mode,
            const dev_t* device) {
  return forward(SYS_mknodat, directory, path, mode, *device);
}
MEMFIT_HOOK(int, __xmknod, int /*version*/, const char* path, mode_t mode, const dev_t* device) {
  return forward(SYS_mknodat, AT_FDCWD, path, mode, *device);
}
MEMFIT_HOOK(int, mkfifoat, int directory, const char* path, mode_t mode) {
  return forward(SYS_mknodat, directory, path, mode | S_IFIFO, 0);
}
MEMFIT_HOOK(int, mkfifo, const char* path, mode_t mode) {
  return forward(SYS_mknodat, AT_FDCWD, path, mode | S_IFIFO, 0);
}

MEMFIT_HOOK(int, symlinkat, const char* target, int directory, const char* path) {
  return forward(SYS_symlinkat, target, directory, path);
}
MEMFIT_HOOK(int, symlink, const char* target, const char* path) {
  return forward(SYS_symlinkat, target, AT_FDCWD, path);
}

MEMFIT_HOOK(int, linkat, int from_directory, const char* from, int to_directory, const char* to,
            int flags) {
  return forward(SYS_linkat, from_directory, from, to_directory, to, flags);
}
MEMFIT_HOOK(int, link, const char* from, const char* to) {
  return forward(SYS_linkat, AT_FDCWD, from, AT_FDCWD, to, 0);
}

MEMFIT_HOOK(int, renameat2, int from_directory, const char* from, int to_directory, const char* to,
            unsigned flags) {
  return forward(SYS_renameat2, from_directory, from, to_directory, to, flags);
}
MEMFIT_HOOK(int, renameat, int from_directory, const char* from, int to_directory, const char* to) {
  return forward(SYS_renameat2, from_directory, from, to_directory, to, 0);
}
MEMFIT_HOOK(int, rename, const char* from, const char* to) {
  return forward(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
}

MEMFIT_HOOK(int, unlinkat, int directory, const char* path, int flags) {
  return forward(SYS_unlinkat, directory, path, flags);
}
MEMFIT_HOOK(int, unlink, const char* path) { return forward(SYS_unlinkat, AT_FDCWD, path, 0); }
MEMFIT_HOOK(int, rmdir, const char* path) {
  return forward(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR);
}
MEMFIT_HOOK(int, remove, const char* path) {
  const long result = in_view(SYS_unlinkat, AT_FDCWD, path, 0);
  return result == -EISDIR ? forward(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR)
                           : with_errno(result);
}

MEMFIT_HOOK(int, truncate, const char* path, off_t length) {
  return forward(SYS_truncate, path, length);
}
MEMFIT_ALIAS(truncate64, truncate);

}  // namespace memfit::guard

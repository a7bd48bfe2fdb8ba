// Hooks that open files. libc's own functions call its internal open, so each needs a hook.
#include <spawn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "guard/preload/hook.hpp"
#include "guard/view/operations.hpp"

namespace memfit::guard {
namespace {

constexpr mode_t kStreamMode = DEFFILEMODE;
constexpr mode_t kPrivateMode = S_IRUSR | S_IWUSR;

/// Negative if `mode` is no valid fopen mode.
int flags_for(std::string_view mode) {
  int flags = 0;
  if (mode.starts_with('w') || mode.starts_with('a')) {
    flags = O_WRONLY | O_CREAT | (mode.front() == 'w' ? O_TRUNC : O_APPEND);
  } else if (!mode.starts_with('r')) {
    return -1;
  }
  for (const char letter : mode.substr(0, mode.find(','))) {
    if (letter == '+') {
      flags = (flags & ~O_ACCMODE) | O_RDWR;
    }
    flags |= (letter == 'x' ? O_EXCL : 0) | (letter == 'e' ? O_CLOEXEC : 0);
  }
  return flags;
}

FILE* stream_for(Descriptor file, const char* mode) {
  if (!file) {
    return null_with_errno(file.get());
  }
  FILE* stream = fdopen(file.get(), mode);
  if (stream != nullptr) {
    file.release();
  }
  return stream;
}

/// Replaces the six Xs before the suffix until `make` finds the name free.
template <typename Make>
long make_unique(char* pattern, int suffix, const Make& make) {
  constexpr std::string_view kBlank = "XXXXXX";
  const std::string_view text = pattern;
  if (suffix < 0 || text.size() < kBlank.size() + suffix ||
      !text.substr(0, text.size() - suffix).ends_with(kBlank)) {
    return -EINVAL;
  }
  long result = -EEXIST;
  for (int attempt = 0; attempt < TMP_MAX && result == -EEXIST; ++attempt) {
    random_name(kBlank.size()).copy(pattern + text.size() - suffix - kBlank.size(), kBlank.size());
    result = make();
  }
  return result;
}

/// Readies `path` for an open that libc will make itself, where only a supervisor would see it.
long prepare(const char* path, int flags, mode_t mode) {
  if (!opens_for_change(flags)) {
    return 0;
  }
  Status status{};
  if (in_view(SYS_newfstatat, AT_FDCWD, path, &status, 0) == 0 && S_ISFIFO(status.st_mode)) {
    return 0;
  }
  return std::min(Descriptor(in_view(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, mode)).get(),
                  0);
}

}  // namespace

// Variadic and fixed integer arguments travel alike on both supported architectures.
MEMFIT_HOOK(int, openat, int directory, const char* path, int flags, mode_t mode) {
  return forward(SYS_openat, directory, path, flags, mode);
}
MEMFIT_HOOK(int, open, const char* path, int flags, mode_t mode) {
  return forward(SYS_openat, AT_FDCWD, path, flags, mode);
}
MEMFIT_HOOK(int, __openat_2, int directory, const char* path, int flags) {
  return forward(SYS_openat, directory, path, flags, 0);
}
MEMFIT_HOOK(int, __open_2, const char* path, int flags) {
  return forward(SYS_openat, AT_FDCWD, path, flags, 0);
}
MEMFIT_HOOK(int, creat, const char* path, mode_t mode) {
  return forward(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
}

MEMFIT_HOOK(FILE*, fopen, const char* path, const char* mode) {
  const int flags = flags_for(mode);
  if (flags < 0) {
    return null_with_errno(-EINVAL);
  }
  Descriptor file(in_view(SYS_openat, AT_FDCWD, path, flags, kStreamMode));
  if (file && (flags & (O_APPEND | O_ACCMODE)) == (O_APPEND | O_WRONLY)) {
    sys(SYS_lseek, file.get(), 0, SEEK_END);  // fdopen leaves this to its caller.
  }
  return stream_for(std::move(file), mode);
}

MEMFIT_HOOK(FILE*, freopen, const char* path, const char* mode, FILE* stream) {
  const int flags = flags_for(mode);
  if (layout().settings().supervised || flags < 0) {
    return MEMFIT_NEXT(freopen)(path, mode, stream);
  }
  std::array<char, 32> own_path{};
  std::snprintf(own_path.data(), own_path.size(), "/proc/self/fd/%d", fileno(stream));
  std::fflush(stream);
  const Descriptor file(in_view(SYS_openat, AT_FDCWD, path != nullptr ? path : own_path.data(),
                                flags | O_CLOEXEC, kStreamMode));
  if (!file) {
    return null_with_errno(file.get());
  }
  std::snprintf(own_path.data(), own_path.size(), "/proc/self/fd/%d", file.get());
  std::array<char, 32> reuse{};  // The file exists now, so the mode loses its "x".
  std::string_view(mode).copy(reuse.data(), reuse.size() - 1);
  std::replace(reuse.begin(), std::ranges::find(reuse, ','), 'x', 'b');
  return MEMFIT_NEXT(freopen)(own_path.data(), reuse.data(), stream);
}

MEMFIT_HOOK(int, posix_spawn_file_actions_addopen, posix_spawn_file_actions_t* actions,
            int descriptor, const char* path, int flags, mode_t mode) {
  const auto add = MEMFIT_NEXT(posix_spawn_file_actions_addopen);
  if (layout().settings().supervised) {
    return add(actions, descriptor, path, flags, mode);
  }
  if (const long result = prepare(path, flags, mode); result < 0) {
    return static_cast<int>(-result);
  }
  const PhysicalPath physical(path);
  return physical.error() < 0 ? static_cast<int>(-physical.error())
                              : add(actions, descriptor, physical.get(), flags & ~O_EXCL, mode);
}

MEMFIT_HOOK(int, mkostemps, char* pattern, int suffix, int flags) {
  flags = (flags & ~O_ACCMODE) | O_RDWR | O_CREAT | O_EXCL;
  return with_errno(make_unique(pattern, suffix, [&] {
    return in_view(SYS_openat, AT_FDCWD, pattern, flags, kPrivateMode);
  }));
}
MEMFIT_HOOK(int, mkostemp, char* pattern, int flags) { return hook_mkostemps(pattern, 0, flags); }
MEMFIT_HOOK(int, mkstemps, char* pattern, int suffix) { return hook_mkostemps(pattern, suffix, 0); }
MEMFIT_HOOK(int, mkstemp, char* pattern) { return hook_mkostemps(pattern, 0, 0); }

MEMFIT_HOOK(char*, mkdtemp, char* pattern) {
  const long result =
      make_unique(pattern, 0, [&] { return in_view(SYS_mkdirat, AT_FDCWD, pattern, S_IRWXU); });
  return result < 0 ? null_with_errno(result) : pattern;
}

MEMFIT_HOOK(FILE*, tmpfile, void) {
  char path[] = P_tmpdir "/tmpfXXXXXX";
  const int file = hook_mkstemp(path);
  if (file < 0) {
    return nullptr;
  }
  in_view(SYS_unlinkat, AT_FDCWD, path, 0);
  return stream_for(Descriptor(file), "w+");
}

MEMFIT_ALIAS(open64, open);
MEMFIT_ALIAS(openat64, openat);
MEMFIT_ALIAS(__open64_2, __open_2);
MEMFIT_ALIAS(__openat64_2, __openat_2);
MEMFIT_ALIAS(creat64, creat);
MEMFIT_ALIAS(fopen64, fopen);
MEMFIT_ALIAS(freopen64, freopen);
MEMFIT_ALIAS(mkostemps64, mkostemps);
MEMFIT_ALIAS(mkostemp64, mkostemp);
MEMFIT_ALIAS(mkstemps64, mkstemps);
MEMFIT_ALIAS(mkstemp64, mkstemp);
MEMFIT_ALIAS(tmpfile64, tmpfile);

}  // namespace memfit::guard

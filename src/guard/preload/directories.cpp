// Directory streams. Every function that takes a DIR* is replaced, so the type can be our own.
#include <dirent.h>
#include <glob.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>
#include <vector>

#include "guard/preload/hook.hpp"
#include "guard/view/listing.hpp"

namespace memfit::guard {

/// Lists the directory at the first read, and again after a rewind.
class DirectoryStream {
 public:
  explicit DirectoryStream(int directory) : directory_(directory) {}

  [[nodiscard]] int descriptor() const { return directory_.get(); }
  [[nodiscard]] long position() const { return static_cast<long>(position_); }
  void seek(long position) { position_ = position; }

  void rewind() {
    sys(SYS_lseek, directory_.get(), 0, SEEK_SET);
    loaded_ = false;
    position_ = 0;
  }

  /// Sets `record` to null at the end.
  long next(dirent*& record) noexcept {
    record = nullptr;
    if (const long result = loaded_ ? 0 : load(); result < 0 || position_ >= names_.size()) {
      return result == -ENOENT ? 0 : result;  // A removed directory is merely empty.
    }
    const Name& name = names_[position_++];
    record_ = {name.inode, position(), sizeof record_, name.type, {}};
    name.text.copy(record_.d_name, sizeof record_.d_name - 1);
    record = &record_;
    return 0;
  }

 private:
  long load() noexcept try {
    names_.clear();
    loaded_ = true;
    const Entry entry = resolve_descriptor(layout(), {}, directory_.get());
    if (entry.whiteout) {
      return 0;
    }
    return needs_merging(entry) ? list(layout(), entry, names_)
                                : read_names(directory_.get(), names_);
  } catch (...) {
    return -ENOMEM;
  }

  Descriptor directory_;
  std::vector<Name> names_;
  std::size_t position_ = 0;
  bool loaded_ = false;
  dirent record_{};
};

namespace {

using Filter = int (*)(const dirent*);
using Order = int (*)(const dirent**, const dirent**);

DirectoryStream* open_stream(int directory, const char* path) {
  Descriptor file(in_view(SYS_openat, directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0));
  if (!file) {
    return null_with_errno(file.get());
  }
  auto* stream = new (std::nothrow) DirectoryStream(file.get());
  if (stream == nullptr) {
    return null_with_errno(-ENOMEM);
  }
  file.release();
  return stream;
}

/// Appends a copy of `record` to an array that scandir's caller will free.
long append(dirent**& records, std::size_t& count, const dirent& record) {
  auto* grown = static_cast<dirent**>(std::realloc(records, (count + 1) * sizeof(dirent*)));
  if (grown == nullptr) {
    return -ENOMEM;
  }
  records = grown;
  records[count] = static_cast<dirent*>(std::malloc(sizeof record));
  if (records[count] == nullptr) {
    return -ENOMEM;
  }
  *records[count++] = record;
  return 0;
}

}  // namespace

MEMFIT_HOOK(DirectoryStream*, opendir, const char* path) { return open_stream(AT_FDCWD, path); }

MEMFIT_HOOK(DirectoryStream*, fdopendir, int directory) {
  Status status{};
  if (const long result = sys(SYS_fstat, directory, &status); result < 0) {
    return null_with_errno(result);
  }
  if (!S_ISDIR(status.st_mode)) {
    return null_with_errno(-ENOTDIR);
  }
  sys(SYS_fcntl, directory, F_SETFD, FD_CLOEXEC);
  auto* stream = new (std::nothrow) DirectoryStream(directory);
  return stream != nullptr ? stream : null_with_errno(-ENOMEM);
}

MEMFIT_HOOK(int, closedir, DirectoryStream* stream) {
  const long result = stream != nullptr ? 0 : -EINVAL;
  delete stream;
  return with_errno(result);
}

MEMFIT_HOOK(dirent*, readdir, DirectoryStream* stream) {
  const int before = errno;  // The end is told from an error by errno, which malloc can change.
  dirent* record = nullptr;
  const long result = stream->next(record);
  errno = result < 0 ? static_cast<int>(-result) : before;
  return record;
}

MEMFIT_HOOK(int, readdir_r, DirectoryStream* stream, dirent* out, dirent** record) {
  const long result = stream->next(*record);
  if (*record != nullptr) {
    const std::size_t size = offsetof(dirent, d_name) + std::strlen((*record)->d_name) + 1;
    *record = static_cast<dirent*>(std::memcpy(out, *record, size));
  }
  return static_cast<int>(-result);
}

MEMFIT_HOOK(int, dirfd, DirectoryStream* stream) { return stream->descriptor(); }
MEMFIT_HOOK(void, rewinddir, DirectoryStream* stream) { stream->rewind(); }
MEMFIT_HOOK(long, telldir, DirectoryStream* stream) { return stream->position(); }
MEMFIT_HOOK(void, seekdir, DirectoryStream* stream, long position) { stream->seek(position); }

MEMFIT_HOOK(int, scandirat, int directory, const char* path, dirent*** out, Filter filter,
            Order order) {
  DirectoryStream* stream = open_stream(directory, path);
  if (stream == nullptr) {
    return -1;
  }
  dirent** records = nullptr;
  std::size_t count = 0;
  dirent* record = nullptr;
  long result = 0;
  while (result == 0 && (result = stream->next(record)) == 0 && record != nullptr) {
    result = filter == nullptr || filter(record) != 0 ? append(records, count, *record) : 0;
  }
  delete stream;
  if (result < 0) {
    std::for_each(records, records + count, std::free);
    std::free(records);
    return with_errno(result);
  }
  if (order != nullptr) {
    std::sort(records, records + count,
              [&](const dirent* one, const dirent* other) { return order(&one, &other) < 0; });
  }
  *out = records;
  return static_cast<int>(count);
}
MEMFIT_HOOK(int, scandir, const char* path, dirent*** out, Filter filter, Order order) {
  return hook_scandirat(AT_FDCWD, path, out, filter, order);
}

MEMFIT_HOOK(int, glob, const char* pattern, int flags, int (*on_error)(const char*, int),
            glob_t* found) {
  if ((flags & GLOB_ALTDIRFUNC) == 0) {
    found->gl_opendir = [](const char* path) -> void* { return open_stream(AT_FDCWD, path); };
    found->gl_readdir = [](void* stream) {
      return hook_readdir(static_cast<DirectoryStream*>(stream));
    };
    found->gl_closedir = [](void* stream) { delete static_cast<DirectoryStream*>(stream); };
    found->gl_stat = [](const char* path, Status* out) {
      return forward(SYS_newfstatat, AT_FDCWD, path, out, 0);
    };
    found->gl_lstat = [](const char* path, Status* out) {
      return forward(SYS_newfstatat, AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW);
    };
  }
  return MEMFIT_NEXT(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
}

MEMFIT_ALIAS(readdir64, readdir);
MEMFIT_ALIAS(readdir64_r, readdir_r);
MEMFIT_ALIAS(scandirat64, scandirat);
MEMFIT_ALIAS(scandir64, scandir);
MEMFIT_ALIAS(glob64, glob);

}  // namespace memfit::guard

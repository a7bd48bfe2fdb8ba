// POSIX shared memory and named semaphores, which are files in /dev/shm.
#include <semaphore.h>
#include <sys/mman.h>

#include <string_view>

#include "guard/preload/hook.hpp"
#include "guard/view/paths.hpp"

namespace memfit::guard {
namespace {

constexpr std::string_view kSemaphore = "sem.";
constexpr int kOpenFlags = O_NOFOLLOW | O_CLOEXEC;

/// Calls `use` with the file behind the object `name`.
template <typename Use>
long with_file(std::string_view prefix, std::string_view name, const Use& use) {
  name.remove_prefix(std::min(name.find_first_not_of('/'), name.size()));
  if (name.empty() || name.find('/') != std::string_view::npos) {
    return -EINVAL;
  }
  return contained([&] { return use(join(kSharedMemory, prefix).append(name)); });
}

long remove_file(const std::string& path) { return in_view(SYS_unlinkat, AT_FDCWD, path, 0); }

/// The name appears only once the semaphore has its value.
long create_semaphore(const std::string& path, mode_t mode, unsigned value) {
  sem_t initial{};
  if (sem_init(&initial, 1, value) != 0) {
    return -EINVAL;
  }
  const std::string draft = join(kSharedMemory, kSemaphore) + random_name(12);
  Descriptor file(
      in_view(SYS_openat, AT_FDCWD, draft, O_RDWR | O_CREAT | O_EXCL | kOpenFlags, mode));
  if (!file) {
    return file.get();
  }
  long result = write_all(file.get(), {reinterpret_cast<const char*>(&initial), sizeof initial});
  if (result == 0) {
    result = in_view(SYS_linkat, AT_FDCWD, draft, AT_FDCWD, path, 0);
  }
  remove_file(draft);
  return result < 0 ? result : file.release();
}

long open_semaphore(const std::string& path, int flags, mode_t mode, unsigned value) {
  if ((flags & O_CREAT) != 0) {
    const long result = create_semaphore(path, mode, value);
    if (result != -EEXIST || (flags & O_EXCL) != 0) {
      return result;
    }
  }
  return in_view(SYS_openat, AT_FDCWD, path, O_RDWR | kOpenFlags, 0);
}

}  // namespace

MEMFIT_HOOK(int, shm_open, const char* name, int flags, mode_t mode) {
  return with_errno(with_file("", name, [&](const std::string& path) {
    return in_view(SYS_openat, AT_FDCWD, path, flags | kOpenFlags, mode);
  }));
}
MEMFIT_HOOK(int, shm_unlink, const char* name) {
  return with_errno(with_file("", name, remove_file));
}

MEMFIT_HOOK(sem_t*, sem_open, const char* name, int flags, mode_t mode, unsigned value) {
  const Descriptor file(with_file(kSemaphore, name, [&](const std::string& path) {
    return open_semaphore(path, flags, mode, value);
  }));
  if (!file) {
    return null_with_errno(file.get());
  }
  void* mapping = mmap(nullptr, sizeof(sem_t), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  return mapping != MAP_FAILED ? static_cast<sem_t*>(mapping) : SEM_FAILED;
}
MEMFIT_HOOK(int, sem_close, sem_t* semaphore) { return munmap(semaphore, sizeof(sem_t)); }
MEMFIT_HOOK(int, sem_unlink, const char* name) {
  return with_errno(with_file(kSemaphore, name, remove_file));
}

}  // namespace memfit::guard

// What every interposed libc function is made of.
#pragma once

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <cstddef>

#include "guard/preload/arena.hpp"
#include "guard/view/kernel.hpp"
#include "guard/view/layout.hpp"

// NOLINTBEGIN(bugprone-macro-parentheses)

/// Defines the exported symbol `name`. Its C++ name differs so that it does not clash with libc's
/// declaration, whose attributes vary between versions.
#define MEMFIT_HOOK(Result, name, ...)                                                      \
  extern "C" [[gnu::visibility("default")]] Result hook_##name(__VA_ARGS__) __asm__(#name); \
  Result hook_##name(__VA_ARGS__)

/// Exports the hook `target` as `name` too. On 64-bit systems the *64 functions are such aliases.
#define MEMFIT_ALIAS(name, target)                               \
  extern "C" [[gnu::visibility("default"), gnu::alias(#target)]] \
  decltype(hook_##target) hook_##name __asm__(#name)

/// The definition that the hook `name` hides. It is cached without a lock, which a fork could copy.
#define MEMFIT_NEXT(name)                                         \
  ([] {                                                           \
    static constinit std::atomic<void*> next = nullptr;           \
    if (next == nullptr) {                                        \
      next = dlsym(RTLD_NEXT, #name);                             \
    }                                                             \
    return reinterpret_cast<decltype(&hook_##name)>(next.load()); \
  }())

// NOLINTEND(bugprone-macro-parentheses)

namespace memfit::guard {

/// The view that this process runs in. Ends the process if there is none.
const Layout& layout();
/// This library, as LD_PRELOAD names it.
const char* library_path();

/// Runs `work`, which returns a negated errno on failure, without malloc or exceptions.
template <typename Work>
long contained(const Work& work) noexcept {
  try {
    StackArena arena;
    return work();
  } catch (...) {
    return -ENOMEM;
  }
}

/// Turns the kernel's convention for errors into libc's.
template <typename Result = int>
Result with_errno(long result) {
  if (result < 0) {
    errno = static_cast<int>(-result);
    return -1;
  }
  return static_cast<Result>(result);
}

/// The same for functions that return a pointer.
inline std::nullptr_t null_with_errno(long result) {
  errno = static_cast<int>(-result);
  return nullptr;
}

long call_in_view(long number, const Arguments& arguments) noexcept;

/// Makes a system call as the view answers it. Returns a negated errno on failure.
template <typename... Ts>
long in_view(long number, const Ts&... arguments) {
  return call_in_view(number, {to_argument(arguments)...});
}

/// The same, with libc's convention for errors.
template <typename Result = int, typename... Ts>
Result forward(long number, const Ts&... arguments) {
  return with_errno<Result>(in_view(number, arguments...));
}

/// What the kernel must be given to reach an existing `path`. It owns no memory, so nothing leaks
/// from a vfork child that goes on to exec.
class PhysicalPath {
 public:
  explicit PhysicalPath(const char* path, int directory = AT_FDCWD);
  PhysicalPath(const PhysicalPath&) = delete;
  PhysicalPath& operator=(const PhysicalPath&) = delete;

  /// Negative if the view knows that there is no such path.
  [[nodiscard]] long error() const { return error_; }
  /// The original pointer unless the path is diverted.
  [[nodiscard]] const char* get() const { return path_; }

 private:
  std::array<char, PATH_MAX> buffer_;
  const char* path_;
  long error_;
};

}  // namespace memfit::guard

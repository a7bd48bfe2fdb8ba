#pragma once

#include <dlfcn.h>

#include <cerrno>
#include <cstring>
#include <string>

namespace memfit::machine {

/// A vendor's library, opened at run time. It is never closed, as drivers leave threads running.
class Library {
 public:
  /// What `call` gives for a function that the library lacks. No vendor uses it as a status.
  static constexpr int kMissing = -1;

  explicit Library(const std::string& name, int flags = 0)
      : handle_(dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL | flags)) {
    if (const char* message = handle_ == nullptr ? dlerror() : nullptr) {
      error_ = message;
      absent_ = error_.starts_with(name + ':') && error_.ends_with(std::strerror(ENOENT));
    }
  }

  [[nodiscard]] bool loaded() const { return handle_ != nullptr; }
  /// Not installed, as opposed to broken.
  [[nodiscard]] bool absent() const { return absent_; }
  /// The loader's message.
  [[nodiscard]] const std::string& error() const { return error_; }

  /// Null if the library lacks it.
  template <typename Signature>
  [[nodiscard]] Signature* function(const char* name) const {
    return reinterpret_cast<Signature*>(loaded() ? dlsym(handle_, name) : nullptr);
  }

  /// Calls a function that returns a status, of which 0 is success.
  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    auto* found = function<int(Arguments...)>(name);
    return found == nullptr ? kMissing : found(arguments...);
  }

 private:
  void* handle_;
  std::string error_;
  bool absent_ = false;
};

}  // namespace memfit::machine

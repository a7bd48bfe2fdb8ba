#pragma once

#include <cerrno>
#include <cstring>
#include <stdexcept>
#include <string>

namespace memfit::guard {

/// The job cannot be started. The message names the cause.
class Failure : public std::runtime_error {
 public:
  explicit Failure(const std::string& message) : std::runtime_error(message) {}
  Failure(const std::string& action, int error)
      : std::runtime_error(action + ": " + std::strerror(error)), error_(error) {}

  [[nodiscard]] int error() const { return error_; }

 private:
  int error_ = 0;
};

/// Throws if `result` is a negated errno.
inline long require(long result, const std::string& action) {
  if (result < 0) {
    throw Failure(action, static_cast<int>(-result));
  }
  return result;
}

/// The result of a libc call in the kernel's convention.
inline long or_errno(long result) { return result < 0 ? -errno : result; }

}  // namespace memfit::guard

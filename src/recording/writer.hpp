#pragma once

#include <cstddef>
#include <string>

#include "recording/records.hpp"

namespace memfit {

/// Appends records through a shared mapping, so a process that is killed loses none of them.
/// Not thread-safe.
class Writer {
 public:
  /// Creates the file, which must not exist. On failure `error()` is set and writes are dropped.
  explicit Writer(std::string path);
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  /// When the disk is full, ends the file with `StopReason::write_failed` and sets `error()`.
  void write(const Record& record);

  [[nodiscard]] Position position() const { return position_; }
  /// The `errno` of the failure that ended the recording, or 0.
  [[nodiscard]] int error() const { return error_; }

 private:
  bool move_window();
  void append(const std::string& frame);

  std::string path_;
  std::string frame_;
  char* window_ = nullptr;
  std::size_t window_offset_ = 0;
  std::size_t used_ = 0;  // Within the window.
  Position position_ = 0;
  int error_ = 0;
};

}  // namespace memfit

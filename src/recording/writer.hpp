#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstddef>
#include <string>

#include "recording/records.hpp"

namespace memfit {

/// Appends records to a file, so that a process that is killed leaves one that opens.
/// Not thread-safe.
class Writer {
 public:
  enum class Mode : std::uint8_t {
    /// Through a shared mapping, which loses no record.
    mapped,
    /// With plain writes, which may lose the last small events. On a network file system, a
    /// mapping would kill the process with SIGBUS when the server or another host fails it.
    buffered,
  };

  /// `buffered` unless the file's folder is on a kind of file system known to be local.
  static Mode mode_for(const std::string& path);

  /// Creates the file, which must not exist. On failure `error()` is set and writes are dropped.
  explicit Writer(std::string path, Mode mode = Mode::mapped);
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  /// When the disk is full, sets `error()` and ends a mapped file with `StopReason::write_failed`.
  void write(const Record& record);
  void flush();
  /// Takes the place of another file in one step. Returns false if it could not.
  bool rename(const std::string& path);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] Mode mode() const { return mode_; }
  [[nodiscard]] Position position() const { return position_; }
  [[nodiscard]] std::size_t size() const { return window_offset_ + used_ + pending_.size(); }
  /// The `errno` of the failure that ended the recording, or 0.
  [[nodiscard]] int error() const { return error_; }

 private:
  bool move_window();
  bool open_for_writes(int creation);
  [[nodiscard]] bool owns_descriptor() const;
  void append(const std::string& frame);

  std::string path_;
  Mode mode_;
  std::string frame_;
  char* window_ = nullptr;
  std::size_t window_offset_ = 0;
  std::size_t used_ = 0;  // Within the window.
  std::string pending_;
  std::chrono::steady_clock::time_point flushed_at_;
  int descriptor_ = -1;
  std::pair<dev_t, ino_t> identity_;
  Position position_ = 0;
  int error_ = 0;
};

}  // namespace memfit

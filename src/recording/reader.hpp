#pragma once

#include <cstddef>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "recording/records.hpp"

namespace memfit {

class RecordingError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Streams a .memfit file in constant memory. Throws RecordingError on a file that is unreadable,
/// foreign, newer or damaged. A file that was cut short ends at its last whole record.
class Reader {
 public:
  explicit Reader(const std::string& path);

  /// Empty at the end. While the file is being written, a later call may find more.
  std::optional<Record> next();

  /// The number of records before the next one.
  [[nodiscard]] Position position() const { return position_; }
  /// The bytes of the file that have been read as whole records.
  [[nodiscard]] std::size_t offset() const { return offset_; }
  /// Of the file's format.
  [[nodiscard]] std::uint8_t version() const { return version_; }

 private:
  std::string_view peek(std::size_t size);

  std::string path_;
  std::ifstream file_;
  std::string buffer_;
  std::size_t buffer_offset_ = 0;
  std::size_t offset_ = 0;
  Position position_ = 0;
  std::uint8_t version_ = 0;
};

}  // namespace memfit

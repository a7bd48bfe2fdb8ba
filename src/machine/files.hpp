// /sys, /proc and /dev, of this machine or of a captured one. Nothing here throws on a bad file.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "machine/size.hpp"

namespace memfit::machine {

class File {
 public:
  File(std::string path, std::string text, int error)
      : path_(std::move(path)), text_(std::move(text)), error_(error) {}

  [[nodiscard]] bool readable() const { return error_ == 0; }
  [[nodiscard]] bool absent() const;
  [[nodiscard]] bool denied() const;
  /// Without the white space around it. Empty if the file is unreadable.
  [[nodiscard]] const std::string& text() const { return text_; }

  /// The whole file as one decimal number.
  [[nodiscard]] Size number() const;
  /// The words after `key` on its line, which reads "key value", "key: value" or "key=value".
  [[nodiscard]] std::vector<std::string> after(const std::string& key) const;
  /// The number after `key`, multiplied out if a unit follows.
  [[nodiscard]] Size field(const std::string& key) const;
  /// The reason why the file is unreadable, or else that it has the given fault.
  [[nodiscard]] std::string complaint(const std::string& fault) const;

 private:
  std::string path_;
  std::string text_;
  int error_;
};

class Files {
 public:
  /// An empty root is this machine's own.
  explicit Files(std::string root) : root_(std::move(root)) {}

  [[nodiscard]] bool captured() const { return !root_.empty(); }
  [[nodiscard]] File read(const std::string& path) const;
  [[nodiscard]] bool exists(const std::string& path) const;
  /// The error that opening a device for reading and writing would give, or 0. It is not opened.
  [[nodiscard]] int open_error(const std::string& path) const;
  /// The sorted names in a folder.
  [[nodiscard]] std::vector<std::string> list(const std::string& folder) const;
  /// The paths of a folder's entries that are named `prefix` and a number, by that number.
  [[nodiscard]] std::map<std::uint64_t, std::string> numbered(const std::string& folder,
                                                              const std::string& prefix = "") const;

 private:
  std::string root_;
};

}  // namespace memfit::machine

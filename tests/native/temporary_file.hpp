#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace memfit {

/// A path that does not exist yet, and no longer does at the end of the scope.
class TemporaryFile {
 public:
  TemporaryFile() {
    static int count = 0;
    path =
        testing::TempDir() + "memfit-" + std::to_string(getpid()) + '-' + std::to_string(++count);
  }
  ~TemporaryFile() { unlink(path.c_str()); }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  void write(const std::string& bytes) const { std::ofstream(path, std::ios::binary) << bytes; }

  std::string path;
};

inline std::string contents_of(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace memfit

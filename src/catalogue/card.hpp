#pragma once

#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "recording/records.hpp"

namespace memfit {

class CardError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// What the CUDA context and the libraries take beside PyTorch's allocator.
struct Overhead {
  Bytes low = 0;
  Bytes high = 0;

  /// Overhead grows as a job loads kernels, and most readings come from one job. So the range is
  /// at least as wide as the widest seen on one card: half as much again (T4, 96 to 142 MiB).
  static Overhead from_readings(const std::vector<Bytes>& readings);
};

struct Card {
  std::string id;
  std::string name;  // As CUDA reports it.
  std::vector<std::string> aliases;
  int capability = 0;  // 80 for 8.0.
  int sm_count = 0;
  std::optional<Bytes> l2_bytes;
  Bytes total = 0;  // As CUDA reports it, which is less than nvidia-smi's figure.
  bool integrated = false;
  std::vector<Bytes> overhead_readings;
  Overhead overhead;  // Set by `Catalogue::complete`.
  std::map<std::string, std::string> sources;
};

/// "8.6" is 86. Throws CardError.
int parse_capability(const std::string& text);
std::string format_capability(int capability);

}  // namespace memfit

// The part of NVML's interface that memfit reads from a real driver and answers as a virtual one.
#pragma once

#include <cstdint>

namespace memfit::nvml {

inline constexpr int kInvalidArgument = 2;
inline constexpr int kNotSupported = 3;
inline constexpr int kInsufficientSize = 7;

struct Memory {
  std::uint64_t total;
  std::uint64_t free;
  std::uint64_t used;
};

struct MemoryV2 {
  unsigned version = sizeof(MemoryV2) | 2U << 24;
  std::uint64_t total;
  std::uint64_t reserved;
  std::uint64_t free;
  std::uint64_t used;
};

struct Process {
  unsigned pid;
  std::uint64_t used;
};

/// NVML counts fp32 cores, not multiprocessors.
constexpr int cores_per_sm(int capability) {
  return capability == 60 || capability / 10 == 7 || capability == 80 ? 64 : 128;
}

}  // namespace memfit::nvml

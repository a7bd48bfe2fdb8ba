// The part of Level Zero's system management interface (zes_api.h) that memfit reads.
#pragma once

#include <array>
#include <cstdint>

namespace memfit::sysman {

inline constexpr int kInsufficientPermissions = 0x70010000;
inline constexpr int kUninitialized = 0x78000001;

inline constexpr int kGpu = 1;
inline constexpr std::uint32_t kIntegratedFlag = 1;
inline constexpr int kOnDevice = 1;

using Uuid = std::array<std::uint8_t, 16>;

struct CoreProperties {
  int stype = 0x3;
  void* next;
  int type;
  std::uint32_t vendor_id;
  std::uint32_t device_id;
  std::uint32_t flags;
  std::array<std::uint32_t, 16> unread;
  Uuid uuid;
  std::array<char, 256> name;
};

struct DeviceProperties {
  int stype = 0x1;
  void* next;
  CoreProperties core;
  std::uint32_t tiles;
  std::array<char, 64> serial_number;
  std::array<char, 64> board_number;
  std::array<char, 64> brand_name;
  std::array<char, 64> model_name;
  std::array<char, 64> vendor_name;
  std::array<char, 64> driver_version;
};

struct ExtendedProperties {
  int stype = 0x2d;
  void* next;
  Uuid uuid;
  int type;
  std::uint32_t flags;
};

struct TileProperties {
  int stype = 0x20004;
  void* next;
  std::uint32_t tile;
  Uuid uuid;
};

struct PciProperties {
  int stype = 0x2;
  void* next;
  std::uint32_t domain;
  std::uint32_t bus;
  std::uint32_t device;
  std::uint32_t function;
  std::array<std::uint64_t, 3> unread;
};

struct MemoryProperties {
  int stype = 0xb;
  void* next;
  int type;
  std::uint8_t on_tile;
  std::uint32_t tile;
  int location;
  std::uint64_t physical_size;
  std::array<std::int32_t, 2> unread;
};

struct MemoryState {
  int stype = 0x1e;
  void* next;
  int health;
  std::uint64_t free;
  std::uint64_t size;
};

struct ProcessState {
  int stype = 0x16;
  void* next;
  std::uint32_t pid;
  std::uint64_t used;
  std::uint64_t shared;
  std::uint32_t engines;
};

}  // namespace memfit::sysman

#pragma once

#include "machine/files.hpp"

namespace memfit::machine {

inline constexpr const char* kNvidiaVendor = "0x10de";
inline constexpr const char* kAmdVendor = "0x1002";
inline constexpr const char* kIntelVendor = "0x8086";

/// Tells a machine that lacks a vendor's driver from one that has no use for it.
inline bool has_gpu_on_bus(const Files& files, const char* vendor) {
  for (const std::string& address : files.list("/sys/bus/pci/devices")) {
    const std::string folder = "/sys/bus/pci/devices/" + address;
    const std::string kind = files.read(folder + "/class").text();
    const bool display_or_accelerator = kind.starts_with("0x03") || kind.starts_with("0x12");
    if (display_or_accelerator && files.read(folder + "/vendor").text() == vendor) {
      return true;
    }
  }
  return false;
}

}  // namespace memfit::machine

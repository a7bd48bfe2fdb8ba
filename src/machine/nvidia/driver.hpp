// What the CUDA driver says: the visible devices, in the order in which PyTorch gets them.
#pragma once

#include "machine/survey.hpp"

namespace memfit::machine::nvidia {

struct DriverDevice {
  UuidBytes uuid;
  bool has_uuid;
  std::array<char, 96> name;
  std::array<char, 32> pci;
  std::size_t total;  // 0 if the driver gave none.
  int integrated;
};

struct DriverReading {
  std::optional<std::vector<DriverDevice>> devices;
  std::string failure;
};

/// Has devices only if this process has already started the driver, which then keeps the order
/// that the variables gave at that time.
DriverReading ask_running_driver(const std::string& library);

/// Starts the driver in a child process. Starting it here would fix CUDA_VISIBLE_DEVICES for good,
/// and break CUDA in every process that the caller forks later.
DriverReading ask_driver_in_child(const std::string& library);

}  // namespace memfit::machine::nvidia

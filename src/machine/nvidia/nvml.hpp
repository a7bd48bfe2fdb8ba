// What NVML says. It ignores CUDA_VISIBLE_DEVICES, and its order is nvidia-smi's.
#pragma once

#include "machine/survey.hpp"

namespace memfit::machine::nvidia {

/// A card, or one MIG instance of it.
struct Unit {
  std::optional<std::string> name;
  std::optional<std::string> uuid;
  Size physical;
  Size capacity;  // Less the driver's reserve: CUDA's total.
  Size used;      // Without that reserve, as nvidia-smi shows it.
  Size free;
  std::map<std::int64_t, Size> used_by;
};

struct MigInstance : Unit {
  int index = 0;
  std::optional<unsigned> gpu_instance;  // Compute instances within one share its memory.
  std::optional<unsigned> compute_instance;
};

struct NvmlCard : Unit {
  int index = 0;
  std::optional<std::string> failure;  // If set, nothing else is known.
  bool denied = false;
  std::optional<std::string> pci;
  std::optional<int> capability;  // 80 for 8.0.
  std::optional<unsigned> cores;
  std::optional<unsigned> numa_node;
  bool memory_unsupported = false;
  bool split_by_mig = false;
  std::vector<MigInstance> instances;
};

struct NvmlReading {
  std::vector<NvmlCard> cards;
  std::optional<std::string> failure;
  bool driver_absent = false;  // The failure is that of any machine without such a card.
};

NvmlReading read_nvml(const std::string& library);

}  // namespace memfit::machine::nvidia

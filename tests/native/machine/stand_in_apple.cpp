// Stands in for Metal, the Objective-C runtime and libSystem. The offsets are those of Apple's
// vm_statistics64 and rusage_info_v0.
#include "stand_in_apple.hpp"

#include <map>
#include <string_view>

#define STAND_IN extern "C" __attribute__((visibility("default")))

STAND_IN stand_in::Mac* stand_in_mac() {
  static stand_in::Mac mac;
  return &mac;
}

STAND_IN void* MTLCopyAllDevices() { return &stand_in_mac()->gpus; }

STAND_IN const char* sel_registerName(const char* name) { return name; }

STAND_IN void* objc_autoreleasePoolPush() { return nullptr; }

STAND_IN void objc_autoreleasePoolPop(void* /*pool*/) {}

// Every result that memfit asks for comes back in one integer register.
STAND_IN std::uintptr_t objc_msgSend(void* receiver, const char* name, std::size_t argument) {
  const std::string_view selector = name;
  if (selector == "count") {
    return stand_in_mac()->gpus.size();
  }
  if (selector == "objectAtIndex:") {
    return reinterpret_cast<std::uintptr_t>(&stand_in_mac()->gpus.at(argument));
  }
  if (selector == "UTF8String" || selector == "autorelease") {
    return reinterpret_cast<std::uintptr_t>(receiver);
  }
  const auto& gpu = *static_cast<stand_in::Gpu*>(receiver);
  const std::map<std::string_view, std::uintptr_t> properties = {
      {"name", reinterpret_cast<std::uintptr_t>(gpu.name)},
      {"recommendedMaxWorkingSetSize", gpu.working_set},
      {"currentAllocatedSize", gpu.allocated},
      {"hasUnifiedMemory", gpu.unified},
      {"isLowPower", gpu.low_power}};
  return properties.at(selector);
}

STAND_IN int sysctlbyname(const char* name, void* out, const std::size_t* length) {
  *static_cast<std::uint64_t*>(out) = stand_in_mac()->ram;
  return std::string_view(name) == "hw.memsize" && *length == 8 ? 0 : -1;
}

STAND_IN int mach_host_self() { return 7; }

STAND_IN int host_page_size(unsigned host, std::size_t* size) {
  *size = 16384;
  return host == 7 ? 0 : 4;
}

STAND_IN int host_statistics64(unsigned host, int flavour, std::uint32_t* words,
                               const unsigned* count) {
  const stand_in::Mac& mac = *stand_in_mac();
  words[0] = mac.free;
  words[88 / 4] = mac.purgeable;
  words[92 / 4] = mac.speculative;
  words[136 / 4] = mac.file_backed;
  return host == 7 && flavour == 4 && *count == 38 ? 0 : 4;
}

STAND_IN int proc_pid_rusage(int /*pid*/, int flavour, std::uint64_t* words) {
  words[72 / 8] = stand_in_mac()->footprint;
  words[88 / 8] = 0;
  return flavour == 0 ? 0 : -1;
}

// Stands in for libcuda.so.1. It shows the scenario's devices whatever the variables say, and has
// no function that makes a context.
#include <csignal>

#include "scenario.hpp"

using namespace scenario;

namespace {

constexpr int kNotInitialized = 3;
constexpr int kNoDevice = 100;
constexpr int kNotSupported = 801;

bool started = false;

std::string key(int device, const char* name) { return *handle("cuda", device) + name; }

}  // namespace

STAND_IN int cuInit(unsigned /*flags*/) {
  if (has("cuda_crashes")) {
    std::raise(SIGKILL);
  }
  if (!has("cuda")) {
    return 999;
  }
  started = number("cuda") > 0;
  return started ? 0 : kNoDevice;
}

STAND_IN int cuDeviceGetCount(int* count) {
  return started ? give("cuda", count, kNoDevice) : kNotInitialized;
}

STAND_IN int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

STAND_IN int cuDeviceGetUuid_v2(std::uint8_t* uuid, int device) {
  give_uuid(key(device, "uuid"), uuid);
  return has(key(device, "uuid")) ? 0 : kNotSupported;
}

STAND_IN int cuDeviceGetName(char* out, int length, int device) {
  return give_text(key(device, "name"), out, length, kNotSupported);
}

STAND_IN int cuDeviceGetPCIBusId(char* out, int length, int device) {
  return give_text(key(device, "pci"), out, length, kNotSupported);
}

STAND_IN int cuDeviceTotalMem_v2(std::size_t* total, int device) {
  return give(key(device, "total"), total, kNotSupported);
}

STAND_IN int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return attribute == 18 ? give(key(device, "integrated"), value, kNotSupported) : kNotSupported;
}

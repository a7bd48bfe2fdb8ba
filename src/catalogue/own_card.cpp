#include "catalogue/own_card.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "catalogue/nvml_abi.hpp"
#include "catalogue/visibility.hpp"

namespace memfit {
namespace {

class Nvml {
 public:
  Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW)), ready_(call("nvmlInit_v2")) {}
  ~Nvml() {
    if (ready_) {
      static_cast<void>(call("nvmlShutdown"));
    }
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  template <typename... Arguments>
  [[nodiscard]] bool call(const char* name, Arguments... arguments) const {
    void* function = library_ == nullptr ? nullptr : dlsym(library_, name);
    return function != nullptr &&
           reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
  }

  [[nodiscard]] std::vector<void*> devices() const {
    unsigned count = 0;
    std::vector<void*> found;
    if (ready_ && call("nvmlDeviceGetCount_v2", &count)) {
      for (unsigned index = 0; index < count; ++index) {
        if (void* device = nullptr; call("nvmlDeviceGetHandleByIndex_v2", index, &device)) {
          found.push_back(device);
        }
      }
    }
    return found;
  }

  [[nodiscard]] std::string text(const char* name, void* device) const {
    std::array<char, 96> buffer{};
    return call(name, device, buffer.data(), unsigned{buffer.size() - 1}) ? buffer.data() : "";
  }

 private:
  void* library_;
  bool ready_;
};

Card describe(const Nvml& nvml, void* device, const Catalogue& catalogue) {
  const std::string name = nvml.text("nvmlDeviceGetName", device);
  const Card* listed = catalogue.match(name);
  Card card = listed != nullptr ? *listed : Card{.id = name, .name = name};
  if (nvml::MemoryV2 memory{}; nvml.call("nvmlDeviceGetMemoryInfo_v2", device, &memory)) {
    card.total = memory.total - memory.reserved;
    card.sources["total_bytes"] = "this machine's driver";
  }
  int major = 0;
  int minor = 0;
  unsigned cores = 0;
  if (listed == nullptr &&
      nvml.call("nvmlDeviceGetCudaComputeCapability", device, &major, &minor) &&
      nvml.call("nvmlDeviceGetNumGpuCores", device, &cores)) {
    card.capability = major * 10 + minor;
    card.sm_count = static_cast<int>(cores) / nvml::cores_per_sm(card.capability);
  }
  if (card.total == 0 || card.sm_count == 0) {
    throw CardError("the driver does not describe this machine's card (" + name + ")");
  }
  return catalogue.complete(card);
}

}  // namespace

std::optional<OwnCard> own_card(const Catalogue& catalogue) {
  const Nvml nvml;
  const std::vector<void*> devices = nvml.devices();
  std::vector<std::string> uuids;
  uuids.reserve(devices.size());
  for (void* device : devices) {
    uuids.push_back(nvml.text("nvmlDeviceGetUUID", device));
  }
  const std::vector<int> visible = visible_devices(std::getenv("CUDA_VISIBLE_DEVICES"), uuids);
  if (visible.empty()) {
    return std::nullopt;
  }
  void* first = devices[visible.front()];
  unsigned partitioned = 0;
  if (unsigned pending = 0;
      nvml.call("nvmlDeviceGetMigMode", first, &partitioned, &pending) && partitioned != 0) {
    throw CardError("this machine's card is split by MIG, so a job gets only part of it");
  }
  return OwnCard{describe(nvml, first, catalogue), uuids};
}

}  // namespace memfit

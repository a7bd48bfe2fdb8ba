#include <cstdlib>
#include <stdexcept>

#include "machine/apple/apple.hpp"
#include "machine/library.hpp"

namespace memfit::machine::apple {
namespace {

using Object = void*;

class Runtime {
 public:
  explicit Runtime(const std::string& name) : library_(name) {}

  template <typename Signature>
  Signature* required(const char* name) const {
    if (auto* function = library_.function<Signature>(name)) {
      return function;
    }
    throw std::runtime_error(library_.loaded() ? name + std::string(" is missing")
                                               : library_.error());
  }

  // objc_msgSend has to be called through a pointer of the method's own type.
  template <typename Result, typename... Arguments>
  Result send(Object receiver, const char* selector, Arguments... arguments) const {
    return required<Result(Object, void*, Arguments...)>("objc_msgSend")(
        receiver, required<void*(const char*)>("sel_registerName")(selector), arguments...);
  }

 private:
  Library library_;
};

void note_watermark(const Size& working_set, Survey& survey) {
  constexpr double kDefaultRatio = 1.7;
  const Variable set = variable("PYTORCH_MPS_HIGH_WATERMARK_RATIO");
  const double ratio = set ? std::strtod(set->c_str(), nullptr) : kDefaultRatio;
  std::string text = "Metal's working set is " + in_gibibytes(working_set) +
                     " (sysctl iogpu.wired_limit_mb changes it). ";
  if (ratio > 0 && ratio <= 2) {
    const auto limit = static_cast<Bytes>(static_cast<double>(*working_set.bytes) * ratio);
    text += "PyTorch raises out-of-memory at " + in_gibibytes(known(limit));
  } else {
    text += "PyTorch has no limit of its own";
  }
  survey.note(
      "metal-working-set",
      text + (ratio > 0 && ratio <= 1 ? "." : ", so the machine swaps before a job fails."));
}

Device describe(const Runtime& objc, Object gpu, Survey& survey) {
  const char* name = objc.send<const char*>(objc.send<Object>(gpu, "name"), "UTF8String");
  const auto working_set = objc.send<std::uint64_t>(gpu, "recommendedMaxWorkingSetSize");
  Device device{
      .name = name == nullptr ? "Apple GPU" : name,
      .limit = Limit::metal_working_set,
      .capacity = working_set > 0 ? known(working_set) : unknown("Metal gives no working set"),
      .used = unknown("Metal tells only what the calling process holds"),
      .own = known(objc.send<std::size_t>(gpu, "currentAllocatedSize"))};
  if (objc.send<bool>(gpu, "hasUnifiedMemory")) {
    device.pool = kHostPool;
    device.available = minus(device.capacity, device.own);
  } else {
    device.available = device.used;
    survey.give_own_pool(device, device.capacity);
  }
  return device;
}

}  // namespace

std::vector<Device> read_devices(Survey& survey) {
  const Runtime objc(survey.sources.libraries.objc);
  const Runtime metal(survey.sources.libraries.metal);
  auto* copy_devices = metal.required<Object()>("MTLCopyAllDevices");
  void* temporaries = objc.required<void*()>("objc_autoreleasePoolPush")();
  Object gpus = copy_devices();
  std::vector<Device> devices;
  std::vector<int> chosen;  // PyTorch takes the first that is not a low-power GPU.
  for (std::size_t index = 0; index < objc.send<std::size_t>(gpus, "count"); ++index) {
    auto* gpu = objc.send<Object>(gpus, "objectAtIndex:", index);
    devices.push_back(describe(objc, gpu, survey));
    if (chosen.empty() && !objc.send<bool>(gpu, "isLowPower")) {
      chosen.push_back(static_cast<int>(index));
    }
  }
  objc.send<Object>(gpus, "autorelease");
  objc.required<void(void*)>("objc_autoreleasePoolPop")(temporaries);
  number_devices(devices, chosen, "PyTorch uses only the first GPU that is not a low-power one");
  if (!chosen.empty() && devices[chosen[0]].capacity.bytes) {
    note_watermark(devices[chosen[0]].capacity, survey);
  }
  return devices;
}

}  // namespace memfit::machine::apple

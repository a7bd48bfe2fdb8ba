// What the tracer calls beside src/recorder/api.cpp, through ctypes
// (python/memfit/_injob/engines/tracer/library.py). One trace runs at a time.
#include <cerrno>
#include <span>
#include <utility>

#include "models/cards/kernels.hpp"
#include "models/rnn_layout.hpp"
#include "models/workspaces.hpp"
#include "sources/tracer/process.hpp"

namespace memfit::tracer {
namespace {

Device& device() { return process().device.value(); }

// `fields` holds the element type, the element size, a channels-last flag, the rank and the sizes.
workspaces::Operand operand(const std::int64_t* fields) {
  const std::span sizes(fields + 4, fields[3]);
  return {static_cast<workspaces::Element>(fields[0]),
          static_cast<Bytes>(fields[1]),
          fields[2] != 0,
          {sizes.begin(), sizes.end()}};
}

}  // namespace

/// Begins the recording of a workload. `card` is from `Card::pack`.
MEMFIT_EXPORT void memfit_open(const char* path, std::uint64_t max_steps, const char* card,
                               bool limited) try {
  Workload& workload = process().workload.emplace(Workload{path, {Card::unpack(card)}});
  workload.settings.limited = limited;
  workload.settings.stop = {.until_settled = true, .max_steps = max_steps};
  recorder::delete_watcher();
}
MEMFIT_CATCH()

/// Before the first allocation. Returns what is wrong with the allocator's settings, or null.
MEMFIT_EXPORT const char* memfit_start_device(const char* torch_version, const char* settings) try {
  static auto& message = *new std::string;
  const recorder::Settings& target = recorder::engine::settings();
  try {
    process().device.emplace(Setup{target, target.limited, torch_version, settings});
  } catch (const allocator::SettingsError& error) {
    return (message = error.what()).c_str();
  }
  return nullptr;
}
MEMFIT_CATCH("a fault in memfit")

/// Returns the `errno` that ended the recording, or 0.
MEMFIT_EXPORT int memfit_close(std::uint32_t status) try {
  recorder::watcher().exited(status);
  const int error = recorder::watcher().write_error();
  process().device.reset();
  process().workload.emplace();
  recorder::delete_watcher();
  return error;
}
MEMFIT_CATCH(EIO)

/// Returns the block's address, or -1 if memory has run out.
MEMFIT_EXPORT std::int64_t memfit_allocate(Bytes size, bool dispensable) try {
  const auto address = device().allocate(size, recorder::current_stack(), dispensable);
  return address ? static_cast<std::int64_t>(*address) : -1;
}
MEMFIT_CATCH(-1)

MEMFIT_EXPORT void memfit_free(Address address) try { device().free(address); }
MEMFIT_CATCH()

MEMFIT_EXPORT void memfit_empty_cache() try { device().empty_cache(); }
MEMFIT_CATCH()

MEMFIT_EXPORT void memfit_counters(Counters* out) try { *out = device().counters(); }
MEMFIT_CATCH()

MEMFIT_EXPORT void memfit_reset_peaks() try { device().reset_peaks(); }
MEMFIT_CATCH()

/// A storage on the CPU, beside another target. A size of 0 releases it.
MEMFIT_EXPORT void memfit_cpu_tensor(Address identity, Bytes size) try {
  Process& own = process();
  own.in_cpu_tensors += size - std::exchange(own.cpu_tensors[identity], size);
  if (size == 0) {
    own.cpu_tensors.erase(identity);
  }
  recorder::engine::note_host_block(
      {identity, size, HostPart::tensors, size == 0 ? 0 : recorder::current_stack()});
}
MEMFIT_CATCH()

MEMFIT_EXPORT void memfit_label_buffer(Address address, int category, bool modelled) try {
  recorder::watcher().label(address, static_cast<Category>(category), modelled);
}
MEMFIT_CATCH()

MEMFIT_EXPORT void memfit_note(const char* key, const char* value) try {
  recorder::watcher().note(key, value);
}
MEMFIT_CATCH()

MEMFIT_EXPORT Bytes memfit_convolution_workspace(const std::int64_t* filter,
                                                 const std::int64_t* input,
                                                 const std::int64_t* output, int pass) try {
  const workspaces::Convolution call{operand(filter), operand(input), operand(output),
                                     static_cast<workspaces::Pass>(pass)};
  return call.workspace(recorder::engine::settings());
}
MEMFIT_CATCH({})

MEMFIT_EXPORT Bytes memfit_attention_workspace(const std::int64_t* query, const std::int64_t* key,
                                               const std::int64_t* value) try {
  return workspaces::attention_backward(operand(query), operand(key), operand(value));
}
MEMFIT_CATCH({})

/// Stores the reserve and the workspace, in bytes.
MEMFIT_EXPORT void memfit_recurrent_buffers(const RnnLayout* layout, Bytes positions, Bytes element,
                                            Bytes* sizes) try {
  sizes[0] = layout->reserve_bytes(positions, element);
  sizes[1] = layout->workspace_bytes(positions, element);
}
MEMFIT_CATCH()

MEMFIT_EXPORT int memfit_threads_per_processor(int capability) try {
  return architecture(capability).threads_per_sm;
}
MEMFIT_CATCH({})

}  // namespace memfit::tracer

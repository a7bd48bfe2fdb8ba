// What only a predicted job calls, beside src/agent/api.cpp.
#include "catalogue/kernels.hpp"
#include "vgpu/entry.hpp"
#include "vgpu/job/allocator_tap.hpp"
#include "vgpu/job/autograd_threads.hpp"

namespace memfit::vgpu {

MEMFIT_EXPORT void memfit_give_up(const char* kind, const char* detail);

/// `architectures` lists what PyTorch was built for, as in "sm_80 sm_90 compute_90".
MEMFIT_EXPORT bool memfit_attach(const char* architectures) {
  describe_process("torch_architectures", architectures);
  const std::optional<int> kernels = kernels_for(settings().capability, architectures);
  if (!kernels) {
    memfit_give_up("architecture", architectures);
    return false;
  }
  binary_capability() = *kernels;
  const std::string missing = install_allocator_tap();
  if (!missing.empty()) {
    memfit_give_up("release", missing.c_str());
  }
  return missing.empty();
}

MEMFIT_EXPORT void memfit_wait_for_autograd() { wait_for_autograd_threads(); }

MEMFIT_EXPORT void memfit_expect_training() { watcher().expect_training(); }

MEMFIT_EXPORT void memfit_expect_more(bool expected) { watcher().expect_more(expected); }

MEMFIT_EXPORT void memfit_assume(const char* kind) { assume(kind); }

}  // namespace memfit::vgpu

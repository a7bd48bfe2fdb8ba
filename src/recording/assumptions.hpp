// Every kind of assumption that a report can name, for C++ and for Python. The names are public.
// python/memfit/_report/assumptions.py has the words for each, and a test holds the two together.
#pragma once

#include <algorithm>
#include <array>
#include <stdexcept>
#include <string>
#include <string_view>

namespace memfit {

inline constexpr auto kAssumptionKinds =
    std::to_array<std::string_view>({"bulk_read",
                                     "cards_added",
                                     "cold_cache_only",
                                     "cudnn_benchmark",
                                     "cuda_graph",
                                     "data_order",
                                     "device_check",
                                     "device_read",
                                     "early_evaluation",
                                     "early_save",
                                     "extension_result",
                                     "gloo_silent",
                                     "history_incomplete",
                                     "host_tensors_only",
                                     "inferred_roles",
                                     "invented_value",
                                     "largest_buffer",
                                     "loop_left",
                                     "managed_memory",
                                     "metal_graphs",
                                     "no_compiler",
                                     "no_hidden_stage",
                                     "no_history",
                                     "no_hub_kernels",
                                     "not_compiled",
                                     "not_followed_generation",
                                     "not_followed_hub",
                                     "not_followed_library",
                                     "not_followed_triton",
                                     "not_quantised",
                                     "not_sent",
                                     "one_stream",
                                     "other_kernels",
                                     "packed_weights",
                                     "peers_mirrored",
                                     "process_ended",
                                     "ranks_not_started",
                                     "reads_free_memory",
                                     "recurrent",
                                     "sizes_by_memory",
                                     "stand_in_apex",
                                     "stand_in_deepspeed",
                                     "stand_in_flash_attn",
                                     "stand_in_flash_attn_3",
                                     "stand_in_flashinfer",
                                     "stand_in_lacks",
                                     "stand_in_xformers",
                                     "starts_mid_run",
                                     "unknown_events",
                                     "unknown_scratch",
                                     "unpacked_by_transformers",
                                     "untested_server",
                                     "untested_torch",
                                     "warm_cache",
                                     "without_deep_gemm",
                                     "without_package",
                                     "workspace_dropped"});

constexpr bool is_assumption(std::string_view kind) {
  return std::ranges::count(kAssumptionKinds, kind) > 0;
}

/// A kind of assumption. One that is not in the list does not compile.
class Assumed {
 public:
  consteval Assumed(const char* kind) : kind_(kind) {
    if (!is_assumption(kind)) {
      throw std::logic_error("this kind is not in kAssumptionKinds");
    }
  }
  operator std::string() const { return kind_; }

 private:
  const char* kind_;
};

}  // namespace memfit

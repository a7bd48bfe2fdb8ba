#pragma once

#include <optional>
#include <string>

namespace memfit {

/// The architecture whose kernels a card would run, of those in a list such as
/// "sm_80 sm_90a compute_90" (`torch.cuda.get_arch_list()`). Empty if it can run none.
std::optional<int> kernels_for(int capability, const std::string& architectures);

}  // namespace memfit

#include "bindings/bindings.hpp"

namespace memfit::bindings {

void bind_allocator(nb::module_& /*module*/) {}

}  // namespace memfit::bindings

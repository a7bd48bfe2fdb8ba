#include "bindings/bindings.hpp"

namespace memfit::bindings {

void bind_machine(nb::module_& /*module*/) {}

}  // namespace memfit::bindings

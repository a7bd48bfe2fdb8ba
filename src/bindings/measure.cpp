#include "bindings/bindings.hpp"

namespace memfit::bindings {

void bind_measure(nb::module_& /*module*/) {}

}  // namespace memfit::bindings

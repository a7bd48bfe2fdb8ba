#include "bindings/bindings.hpp"

namespace memfit::bindings {

void bind_tracer(nb::module_& /*module*/) {}

}  // namespace memfit::bindings

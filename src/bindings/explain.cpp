#include "bindings/bindings.hpp"

namespace memfit::bindings {

void bind_explain(nb::module_& /*module*/) {}

}  // namespace memfit::bindings

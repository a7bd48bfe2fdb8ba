#include <utility>

#include "bindings/bindings.hpp"

NB_MODULE(_core, module) {
  using namespace memfit::bindings;
  for (const auto& [name, bind] : {std::pair{"catalogue", &bind_catalogue},
                                   {"prediction", &bind_prediction},
                                   {"ranks", &bind_ranks},
                                   {"machine", &bind_machine},
                                   {"allocator", &bind_allocator},
                                   {"tracer", &bind_tracer},
                                   {"measure", &bind_measure},
                                   {"explain", &bind_explain}}) {
    nb::module_ topic = module.def_submodule(name);
    bind(topic);
  }
}

#include "bindings/bindings.hpp"

NB_MODULE(_core, module) {
  memfit::bindings::bind_catalogue(module);
  memfit::bindings::bind_prediction(module);
}

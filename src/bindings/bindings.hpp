#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "analysis/report.hpp"

namespace memfit::bindings {

namespace nb = nanobind;

// Each fills the submodule of its name.
void bind_allocator(nb::module_& module);
void bind_catalogue(nb::module_& module);
void bind_explain(nb::module_& module);
void bind_machine(nb::module_& module);
void bind_measure(nb::module_& module);
void bind_prediction(nb::module_& module);
void bind_ranks(nb::module_& module);
void bind_tracer(nb::module_& module);

/// The report in the shape of its JSON.
nb::dict to_python(const Report& report);
nb::dict to_python(const Coverage& coverage);

/// A recording, with what its report knows of the card. Throws RecordingError.
inline Timeline read_with_capability(const std::filesystem::path& recording,
                                     const nb::dict& report) {
  Timeline timeline = Timeline::read(recording);
  if (const auto capability = nb::cast<std::optional<int>>(report["job"]["capability"])) {
    timeline.properties["capability"] = {std::to_string(*capability)};
  }
  return timeline;
}

/// File names and messages from a job need not be valid UTF-8.
inline nb::object text(const std::string& bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "replace"));
}

}  // namespace memfit::bindings

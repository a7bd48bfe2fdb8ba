#pragma once

#include "bindings/bindings.hpp"

namespace memfit::bindings {

/// The data of one device for the page, whose script unpacks it. `share` is how many devices have
/// to fit on the page.
nb::dict chart_entry(const Timeline& timeline, const DeviceTimeline& device, std::size_t share);

}  // namespace memfit::bindings

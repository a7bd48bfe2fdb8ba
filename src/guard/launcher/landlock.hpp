// The backstop: a write that the view did not divert fails instead of doing harm.
#pragma once

#include "guard/view/layout.hpp"

namespace memfit::guard {

/// Needs Linux 5.19: the first Landlock forbade every rename between folders, in the view too.
bool has_landlock();
/// Confines this thread and its descendants to writing in the view, the allowed folders, harmless
/// devices, and the files that are already open for writing. Throws Failure.
void apply_landlock(const Layout& layout);

}  // namespace memfit::guard

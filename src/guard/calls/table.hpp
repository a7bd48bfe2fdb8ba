// The system calls that the view serves, for the interposer and the supervisor alike.
#pragma once

#include <span>

#include "guard/calls/request.hpp"

namespace memfit::guard {

struct FileCall {
  long number;
  Reply (*serve)(const Request&);
};

std::span<const FileCall> file_calls();
/// Passes a call that is not in the table.
Reply serve_file_call(long number, const Request& request);

}  // namespace memfit::guard

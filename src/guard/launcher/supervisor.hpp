// Serves the system calls that did not come through the interposed libc.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "guard/launcher/remote_caller.hpp"
#include "guard/view/listing.hpp"

namespace memfit::guard {

/// To guard another call, add its number to `trapped_calls` and a case to `dispatch`.
class Supervisor {
 public:
  Supervisor(const Layout& layout, Listener listener)
      : layout_(layout), listener_(std::move(listener)) {}

  static std::vector<long> trapped_calls(const Layout& layout);

  /// Readable when a call waits.
  [[nodiscard]] int descriptor() const { return listener_.descriptor(); }
  void serve_next();

 private:
  /// What is left to hand out of a merged directory.
  struct Listing {
    std::string path;
    std::deque<Name> names;
  };

  Reply dispatch(const seccomp_data& call, const RemoteCaller& caller, const Request& request);
  Reply read_directory(const RemoteCaller& caller, const Request& request);

  const Layout& layout_;
  Listener listener_;
  std::map<std::pair<pid_t, int>, Listing> listings_;  // By process and descriptor.
};

}  // namespace memfit::guard

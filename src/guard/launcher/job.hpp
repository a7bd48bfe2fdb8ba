// The job's process tree, from its start until its last process is gone.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

#include "guard/launcher/supervisor.hpp"

namespace memfit::guard {

class Job {
 public:
  /// From here on signals wait for `run`, and orphans become this process's children.
  Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// Returns the main process's wait status, once every descendant has been ended. Throws Failure
  /// if the command did not start.
  int run(const Layout& layout, std::vector<std::string> command);
  /// Whether the process that started this one has gone.
  [[nodiscard]] bool is_abandoned() const;

 private:
  [[noreturn]] void become_job(const Layout& layout, std::vector<std::string>& command,
                               pid_t launcher, int channel) const;
  void serve_until_end();
  [[nodiscard]] bool is_told_to_stop() const;
  /// False if no child is left.
  bool reap(int options);
  void end_descendants();

  pid_t parent_;
  sigset_t original_mask_{};
  Descriptor signals_;
  pid_t main_process_ = 0;
  std::optional<int> status_;
  std::optional<Supervisor> supervisor_;
};

}  // namespace memfit::guard

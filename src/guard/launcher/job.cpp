#include "guard/launcher/job.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <climits>
#include <cstdlib>

#include "guard/launcher/failure.hpp"

namespace memfit::guard {
namespace {

std::vector<pid_t> children() {
  std::vector<Name> names;
  read_names("/proc", names);
  std::vector<pid_t> found;
  for (const Name& name : names) {
    const auto process = static_cast<pid_t>(std::strtol(name.text.c_str(), nullptr, 10));
    if (process > 0 && status_field(process, "PPid") == getpid()) {
      found.push_back(process);
    }
  }
  return found;
}

}  // namespace

Job::Job() : parent_(getppid()) {
  sigset_t handled;
  sigemptyset(&handled);
  for (const int number : {SIGCHLD, SIGTERM, SIGINT, SIGQUIT, SIGHUP, SIGUSR1, SIGPIPE, SIGXFSZ}) {
    sigaddset(&handled, number);
  }
  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, the kernel would discard exit statuses.
  sigprocmask(SIG_BLOCK, &handled, &original_mask_);
  signals_ = Descriptor(require(or_errno(signalfd(-1, &handled, SFD_CLOEXEC | SFD_NONBLOCK)),
                                "cannot watch for signals"));
  require(or_errno(prctl(PR_SET_CHILD_SUBREAPER, 1)), "cannot adopt the job's orphans");
  // This also fires when only the parent's starting thread ends, so it just prompts a check.
  require(or_errno(prctl(PR_SET_PDEATHSIG, SIGUSR1)), "cannot watch the parent process");
}

bool Job::is_abandoned() const { return getppid() != parent_; }

int Job::run(const Layout& layout, std::vector<std::string> command) {
  std::array<int, 2> ends{};
  require(or_errno(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data())),
          "cannot create a socket");
  const Descriptor channel(ends[0]);
  Descriptor jobs_end(ends[1]);
  const pid_t launcher = getpid();
  main_process_ = static_cast<pid_t>(require(or_errno(fork()), "cannot start a process"));
  if (main_process_ == 0) {
    become_job(layout, command, launcher, jobs_end.get());
  }
  jobs_end = Descriptor();
  if (layout.settings().supervised) {
    if (std::optional<Listener> listener = Listener::receive(channel.get())) {
      supervisor_.emplace(layout, std::move(*listener));
    }
  }
  const bool is_guarded = supervisor_ || !layout.settings().supervised;
  if (is_guarded) {
    serve_until_end();
  }
  end_descendants();

  std::string complaint(PATH_MAX, '\0');
  const ssize_t length = recv(channel.get(), complaint.data(), complaint.size(), MSG_DONTWAIT);
  if (length > 0 || !is_guarded) {
    throw Failure(length > 0 ? complaint.substr(0, length) : "cannot supervise the job");
  }
  return status_.value_or(SIGKILL);
}

void Job::become_job(const Layout& layout, std::vector<std::string>& command, pid_t launcher,
                     int channel) const {
  try {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launcher) {
      _exit(EXIT_FAILURE);
    }
    if (layout.settings().supervised) {
      install_filter(Supervisor::trapped_calls(layout), channel);
    }
    std::vector<char*> arguments;
    arguments.reserve(command.size() + 1);
    for (std::string& argument : command) {
      arguments.push_back(argument.data());
    }
    arguments.push_back(nullptr);
    std::signal(SIGINT, SIG_DFL);
    sigprocmask(SIG_SETMASK, &original_mask_, nullptr);
    execvp(arguments[0], arguments.data());
    const int error = errno;
    throw Failure("cannot run " + command[0], error);
  } catch (const std::exception& failure) {
    write_all(channel, failure.what());
  }
  _exit(EXIT_FAILURE);
}

void Job::serve_until_end() {
  std::array<pollfd, 2> sources{
      {{signals_.get(), POLLIN, 0}, {supervisor_ ? supervisor_->descriptor() : -1, POLLIN, 0}}};
  auto& [signals, calls] = sources;
  while (!status_) {
    if (poll(sources.data(), sources.size(), -1) < 0) {
      continue;
    }
    if ((calls.revents & POLLIN) != 0) {
      supervisor_->serve_next();
    } else if (calls.revents != 0) {
      calls.fd = -1;  // No process is left to make a call.
    }
    if (signals.revents != 0) {
      if (is_told_to_stop()) {
        return;
      }
      reap(WNOHANG);
    }
  }
}

// The terminal's signals reach the job directly, and it decides what they mean.
bool Job::is_told_to_stop() const {
  signalfd_siginfo signal{};
  while (read(signals_.get(), &signal, sizeof signal) > 0) {
    if (signal.ssi_signo == SIGTERM) {
      return true;
    }
  }
  return is_abandoned();
}

bool Job::reap(int options) {
  int status = 0;
  pid_t process = 0;
  while ((process = waitpid(-1, &status, options | __WALL)) > 0) {
    if (process == main_process_ && !status_) {
      status_ = status;
    }
    options = WNOHANG;
  }
  return process == 0 || errno != ECHILD;
}

// Only children are signalled, because their ids cannot be reused before they are reaped here.
// Each round's orphans are the next round's children.
void Job::end_descendants() {
  for (bool left = reap(WNOHANG); left;) {
    const std::vector<pid_t> round = children();
    for (const pid_t child : round) {
      kill(child, SIGKILL);
    }
    left = reap(round.empty() ? WNOHANG : 0);
  }
}

}  // namespace memfit::guard

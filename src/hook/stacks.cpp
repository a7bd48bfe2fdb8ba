#include "hook/stacks.hpp"

#include "agent/python_stack.hpp"
#include "hook/imports.hpp"
#include "hook/recorder.hpp"

namespace memfit::hook {
namespace {

thread_local bool thread_has_ended = false;  // PyTorch's own thread-local objects may outlive ours.
thread_local std::uint64_t returned = 0;

/// The calls of this thread that run without the GIL. A backward pass calls Python, so they nest.
class Calls {
 public:
  Calls() = default;
  Calls(const Calls&) = delete;
  Calls& operator=(const Calls&) = delete;
  ~Calls() { thread_has_ended = true; }

  void enter() {
    calls_.push_back({frames_.size()});
    agent::append_frames_if_holding_gil(frames_);
  }

  void leave() {
    if (!calls_.empty()) {
      frames_.resize(calls_.back().first_frame);
      calls_.pop_back();
    }
  }

  StackId stack() {
    const std::size_t end = frames_.size();
    if (agent::append_frames_if_holding_gil(frames_) || calls_.empty()) {
      const StackId stack = agent::stack_of(std::span(frames_).subspan(end));
      frames_.resize(end);
      return stack;
    }
    Call& call = calls_.back();
    if (!call.stack) {
      call.stack = agent::stack_of(std::span(frames_).subspan(call.first_frame));
    }
    return *call.stack;
  }

 private:
  struct Call {
    std::size_t first_frame = 0;
    std::optional<StackId> stack;
  };

  std::vector<Frame> frames_;
  std::vector<Call> calls_;
};

thread_local Calls calls;
bool following_calls = false;
void* (*next_save)() = nullptr;
void (*next_restore)(void*) = nullptr;

void* save_thread() {
  if (is_recording() && !thread_has_ended) {
    contain([] { calls.enter(); });
  }
  return next_save();
}

void restore_thread(void* thread) {
  if (!thread_has_ended) {
    calls.leave();
    ++returned;
  }
  next_restore(thread);
}

}  // namespace

std::uint64_t calls_returned() { return returned; }

MEMFIT_EXPORT void memfit_follow_calls() {
  constexpr std::string_view kBindings = "libtorch_python.so";
  following_calls = redirect(kBindings, "PyEval_RestoreThread", &restore_thread, next_restore) &&
                    redirect(kBindings, "PyEval_SaveThread", &save_thread, next_save);
}

}  // namespace memfit::hook

namespace memfit::agent {

StackId current_stack() {
  StackId stack = 0;
  if (!hook::thread_has_ended && watcher().recording()) {
    hook::contain([&] { stack = hook::calls.stack(); });
  }
  return stack == 0 && !hook::following_calls ? watcher().phase_stack() : stack;
}

}  // namespace memfit::agent

#include "vgpu/nccl/seat.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <system_error>

#include "ranks/board.hpp"
#include "vgpu/entry.hpp"

namespace memfit::vgpu::nccl {
namespace {

std::atomic<Board::Seat*> own_seat = nullptr;
thread_local int next_split = 0;

Board& board() {
  try {
    static Board& instance = Board::open(settings().ranks_dir);
    return instance;
  } catch (const std::system_error& error) {
    std::fprintf(stderr, "memfit: cannot reach the other ranks: %s\n", error.what());
    _exit(EXIT_FAILURE);
  }
}

// A forked child inherits the pointer, but not the rank.
Board::Seat* seat() {
  Board::Seat* taken = own_seat;
  return taken != nullptr && taken->pid == getpid() ? taken : nullptr;
}

void note_termination(int number) {
  if (Board::Seat* own = seat()) {
    own->terminated = true;
  }
  std::signal(number, SIG_DFL);
  std::raise(number);
}

void watch_termination() {
  struct sigaction current{};
  if (sigaction(SIGTERM, nullptr, &current) == 0 && current.sa_handler == SIG_DFL) {
    std::signal(SIGTERM, note_termination);
  }
}

}  // namespace

bool is_alone() { return settings().alone; }

std::optional<int> size_of_next_split() {
  return next_split > 0 ? std::optional(next_split) : std::nullopt;
}

std::atomic<std::uint64_t>& calls_made() {
  static std::atomic<std::uint64_t> count = 0;
  return count;
}

void announce_post() {
  ++board().posts;
  syscall(SYS_futex, &board().posts, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
}

void wait_until(const std::function<bool()>& arrived) {
  std::uint32_t posts = board().posts;
  if (arrived()) {
    return;
  }
  Board::Seat* own = seat();
  if (own != nullptr) {
    own->waiting_since = Board::Clock::now().time_since_epoch().count();
    ++own->waiting_threads;
  }
  do {
    syscall(SYS_futex, &board().posts, FUTEX_WAIT, posts, nullptr, nullptr, 0);
    posts = board().posts;
  } while (!arrived());
  if (own != nullptr) {
    --own->waiting_threads;
  }
}

MEMFIT_EXPORT void memfit_rank_exiting(int status) {
  if (Board::Seat* own = seat()) {
    own->finished = status == 0;
  }
}

MEMFIT_EXPORT void memfit_join_ranks(std::uint32_t rank, std::uint32_t world_size) {
  if (is_alone() || world_size < 2 || rank >= Board::kSeats) {
    return;
  }
  board().world_size = world_size;
  own_seat = &board().seats[rank];
  own_seat.load()->finished = false;
  own_seat.load()->pid = getpid();
  watch_termination();
  on_exit([](int status, void* /*unused*/) { memfit_rank_exiting(status); }, nullptr);
  watcher().stop_together([rank](std::uint64_t step, bool wants_to_stop) {
    return board().step_ended(rank, step, wants_to_stop);
  });
}

/// 0 for a process that has no peers.
MEMFIT_EXPORT std::uint64_t memfit_nccl_calls() {
  return seat() == nullptr ? 0 : calls_made().load();
}

MEMFIT_EXPORT std::uint64_t memfit_agree_to_skip(std::uint64_t index, std::uint64_t count) {
  const Board::Seat* own = seat();
  return own == nullptr ? count : board().agree(own - board().seats.data(), index, count);
}

MEMFIT_EXPORT void memfit_expect_group(int size, std::uint32_t timeout_seconds) {
  next_split = size;
  if (seat() != nullptr) {
    board().timeout_seconds = std::max(board().timeout_seconds.load(), timeout_seconds);
  }
}

}  // namespace memfit::vgpu::nccl

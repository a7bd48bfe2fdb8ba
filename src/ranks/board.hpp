#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>

namespace memfit {

/// Where the ranks of a predicted job and their launcher see each other. It lives in a shared
/// file, and all zeros is its starting state.
struct Board {
  using Clock = std::chrono::steady_clock;  // The same in every process.
  static constexpr std::uint32_t kSeats = 1024;

  struct Seat {
    std::atomic<std::int32_t> pid;  // 0 until the rank has joined.
    std::atomic<std::uint32_t> waiting_threads;
    std::atomic<Clock::rep> waiting_since;
    std::atomic<std::uint64_t> step;
    std::atomic<bool> settled;
    std::atomic<bool> finished;    // It exited with 0.
    std::atomic<bool> terminated;  // By SIGTERM, as launchers do once another rank has failed.
  };

  static bool exists(const std::string& folder);
  /// Maps the board in `folder`, creating it if need be. Throws std::system_error.
  static Board& open(const std::string& folder);
  static void close(Board* board);

  /// Notes the end of a rank's step, and returns whether the rank should stop there. All ranks stop
  /// at the same step, since one that left early would keep the others waiting.
  bool step_ended(std::uint32_t rank, std::uint64_t step, bool settled);

  std::atomic<std::uint32_t> posts;  // Counts messages, for those who wait for one.
  std::atomic<std::uint32_t> world_size;
  std::atomic<std::uint32_t> timeout_seconds;  // The longest that the job lets a collective take.
  std::atomic<std::uint64_t> last_step;        // 0 until every rank has settled.
  std::array<Seat, kSeats> seats;
};

}  // namespace memfit

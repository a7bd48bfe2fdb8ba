#include "ranks/board.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <span>
#include <system_error>

namespace memfit {

namespace {

std::string path_in(const std::string& folder) { return folder + "/board"; }

// The disk space is claimed now. A sparse mapping would fail later, with SIGBUS.
int claim_space(int file) {
#ifdef __linux__
  return posix_fallocate(file, 0, sizeof(Board));
#else
  return ftruncate(file, sizeof(Board)) == 0 ? 0 : errno;
#endif
}

}  // namespace

bool Board::exists(const std::string& folder) {
  std::error_code error;
  return std::filesystem::file_size(path_in(folder), error) == sizeof(Board);
}

Board& Board::open(const std::string& folder) {
  const int file = ::open(path_in(folder).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  int error = file < 0 ? errno : claim_space(file);
  void* mapping = MAP_FAILED;
  if (error == 0) {
    mapping = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    error = errno;
  }
  ::close(file);
  if (mapping == MAP_FAILED) {
    throw std::system_error(error, std::generic_category(), folder);
  }
  return *static_cast<Board*>(mapping);
}

void Board::close(Board* board) { munmap(board, sizeof(Board)); }

bool Board::step_ended(std::uint32_t rank, std::uint64_t step, bool settled) {
  seats.at(rank).step = step;
  seats.at(rank).settled = settled;
  const std::span ranks = std::span(seats).first(std::min(world_size.load(), kSeats));
  if (last_step == 0 &&
      std::ranges::all_of(ranks, [](const Seat& seat) { return seat.settled.load(); })) {
    std::uint64_t furthest = 0;
    for (const Seat& seat : ranks) {
      furthest = std::max(furthest, seat.step.load());
    }
    // One more, for the rank that is ending a step at this very moment.
    std::uint64_t unset = 0;
    last_step.compare_exchange_strong(unset, furthest + 2);
  }
  return last_step != 0 && step >= last_step;
}

}  // namespace memfit

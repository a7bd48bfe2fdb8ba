#include "recording/writer.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "recording/format.hpp"

namespace memfit {
namespace {

constexpr std::size_t kAlignment = std::size_t{64} << 10;  // A multiple of every page size.
constexpr std::size_t kWindowSize = 4 * kAlignment;
constexpr std::size_t kRoomForLastWords = 16;

void put_number(std::string& out, std::uint64_t value) {
  for (; value >= 0x80; value >>= 7) {
    out.push_back(static_cast<char>(value | 0x80));
  }
  out.push_back(static_cast<char>(value));
}

template <typename Field>
void put(std::string& out, const Field& field) {
  if constexpr (std::is_same_v<Field, std::string>) {
    const std::size_t size = std::min(field.size(), format::kMaxText);
    put_number(out, size);
    out.append(field, 0, size);
  } else if constexpr (std::is_same_v<Field, std::optional<Bytes>>) {
    put_number(out, field ? *field + 1 : 0);
  } else {
    put_number(out, static_cast<std::uint64_t>(field));
  }
}

void encode(const Record& record, std::string& frame) {
  frame.assign(format::kFrameSize, '\0');
  std::visit(
      [&](const auto& body) {
        std::apply([&](const auto&... fields) { (put(frame, fields), ...); }, body.fields());
      },
      record);
  const std::size_t payload = frame.size() - format::kFrameSize;
  frame[0] = static_cast<char>(record.index() + 1);
  frame[1] = static_cast<char>(payload & 0xff);
  frame[2] = static_cast<char>(payload >> 8);
}

// Writing zeros claims the disk space now. A sparse mapping would fail later, with SIGBUS.
bool extend(int file, std::size_t size) {
  static const std::array<char, 4096> zeros{};
  for (off_t end = lseek(file, 0, SEEK_END); end >= 0;) {
    const std::size_t missing = size - std::min(size, static_cast<std::size_t>(end));
    if (missing == 0) {
      return true;
    }
    const ssize_t written = ::write(file, zeros.data(), std::min(missing, zeros.size()));
    if (written < 0 && errno != EINTR) {
      break;
    }
    end += std::max<ssize_t>(written, 0);
  }
  return false;
}

}  // namespace

Writer::Writer(std::string path) : path_(std::move(path)) {
  if (move_window()) {
    append(std::string(format::kMagic) + static_cast<char>(format::kVersion));
  }
}

Writer::~Writer() {
  if (window_ != nullptr) {
    munmap(window_, kWindowSize);
  }
}

void Writer::write(const Record& record) {
  if (error_ != 0) {
    return;
  }
  encode(record, frame_);
  if (used_ + frame_.size() + kRoomForLastWords > kWindowSize && !move_window()) {
    encode(record::Stop{.reason = StopReason::write_failed}, frame_);
  }
  append(frame_);
  ++position_;
}

// The file is opened anew each time, because jobs close descriptors that they do not know.
bool Writer::move_window() {
  const std::size_t end = window_offset_ + used_;
  const std::size_t offset = end - end % kAlignment;
  const int creation = window_ == nullptr ? O_CREAT | O_EXCL : 0;
  const int file = open(path_.c_str(), O_RDWR | O_CLOEXEC | creation, 0600);
  void* mapping = MAP_FAILED;
  if (file >= 0 && extend(file, offset + kWindowSize)) {
    mapping = mmap(nullptr, kWindowSize, PROT_READ | PROT_WRITE, MAP_SHARED, file,
                   static_cast<off_t>(offset));
  }
  error_ = mapping == MAP_FAILED ? errno : 0;
  if (file >= 0) {
    close(file);
  }
  if (mapping == MAP_FAILED) {
    return false;
  }
  if (window_ != nullptr) {
    munmap(window_, kWindowSize);
  }
  window_ = static_cast<char*>(mapping);
  window_offset_ = offset;
  used_ = end - offset;
  return true;
}

// The first byte goes last: until it is there, a reader sees the end of the recording.
void Writer::append(const std::string& frame) {
  std::memcpy(window_ + used_ + 1, frame.data() + 1, frame.size() - 1);
  std::atomic_thread_fence(std::memory_order_release);
  window_[used_] = frame[0];
  used_ += frame.size();
}

}  // namespace memfit

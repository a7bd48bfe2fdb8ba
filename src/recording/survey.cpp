#include "recording/survey.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "recording/reader.hpp"

namespace memfit {
namespace {

class Surveyor {
 public:
  void add(const Record& record) {
    now_ = survey_.partners.size();
    survey_.partners.push_back(Survey::kNone);
    std::visit([this](const auto& body) { on(body); }, record);
  }

  Survey finish() && {
    for (const auto& [index, device] : devices_) {
      survey_.highlights.push_back(device.allocated.peak_at);
      survey_.landmarks.push_back(device.reserved.peak_at);
    }
    if (!failures_.empty()) {
      survey_.highlights.push_back(failures_.front());
      survey_.highlights.push_back(failures_.back());
    }
    for (const auto& [phase, position] : first_allocations_) {
      survey_.landmarks.push_back(position);
    }
    return std::move(survey_);
  }

 private:
  struct Level {
    Bytes now = 0;
    Bytes peak = 0;
    Position peak_at = 0;

    void set(Bytes level, Position position) {
      now = level;
      if (level > peak) {
        peak = level;
        peak_at = position;
      }
    }
  };
  struct Device {
    Level allocated;
    Level reserved;
    Bytes reserved_in_step = 0;
    std::optional<Position> last_reserved;
  };
  struct Block {
    Position born;
    std::uint32_t device;
    Bytes size;
    std::optional<Position> last_label;
  };

  template <typename Other>
  void on(const Other& /*record*/) {}

  void on(const record::Allocation& allocation) {
    live_[allocation.address] = {now_, allocation.device, allocation.size};
    Level& level = devices_[allocation.device].allocated;
    level.set(level.now + allocation.size, now_);
    if (open_.size() == 1) {
      first_allocations_.try_emplace(allocation.phase, now_);
    }
  }

  void on(const record::Free& free) {
    if (const auto block = live_.extract(free.address)) {
      devices_[block.mapped().device].allocated.now -= block.mapped().size;
      pair_with(block.mapped().born);
    }
  }

  void on(const record::Label& label) {
    if (const auto block = live_.find(label.address); block != live_.end()) {
      replace(block->second.last_label);
    }
  }

  void on(const record::Reserved& reserved) {
    Device& device = devices_[reserved.device];
    device.reserved.set(reserved.size, now_);
    device.reserved_in_step = std::max(device.reserved_in_step, reserved.size);
    replace(device.last_reserved);
  }

  void on(const record::PhaseBegin& begin) { open_.emplace_back(begin.phase, now_); }

  void on(const record::PhaseEnd& end) {
    const auto found = std::find_if(open_.rbegin(), open_.rend(),
                                    [&](const auto& open) { return open.first == end.phase; });
    if (found != open_.rend()) {
      pair_with(found->second);
      open_.erase(std::next(found).base());
    }
  }

  void on(const record::OutOfMemory& /*failure*/) {
    failures_.push_back(now_);
    pair_with(now_);
  }

  void on(const record::OutOfMemoryRetracted& /*retracted*/) {
    if (!failures_.empty()) {
      pair_with(failures_.back());
      failures_.pop_back();
    }
  }

  void on(const record::StepEnd& end) {
    ++survey_.steps;
    survey_.step_ends.push_back(end.position);
    for (auto& [index, device] : devices_) {
      const Bytes reserved = std::exchange(device.reserved_in_step, device.reserved.now);
      survey_.step_levels.emplace_back(
          now_, record::SkippedLevels{index, device.allocated.now, device.allocated.now, reserved});
    }
  }

  void on(const record::SkippedSteps& skipped) { survey_.steps += skipped.count; }

  void pair_with(Position earlier) {
    survey_.partners[earlier] = now_;
    survey_.partners[now_] = earlier;
  }

  void replace(std::optional<Position>& last) {
    if (const std::optional<Position> replaced = std::exchange(last, now_)) {
      survey_.partners[*replaced] = now_;
    }
  }

  Survey survey_;
  Position now_ = 0;
  std::map<std::uint32_t, Device> devices_;
  std::unordered_map<Address, Block> live_;
  std::vector<std::pair<Phase, Position>> open_;
  std::vector<Position> failures_;
  std::map<Phase, Position> first_allocations_;
};

}  // namespace

Survey Survey::read(const std::string& path) {
  Surveyor surveyor;
  Reader reader(path);
  while (const std::optional<Record> record = reader.next()) {
    surveyor.add(*record);
  }
  return std::move(surveyor).finish();
}

}  // namespace memfit

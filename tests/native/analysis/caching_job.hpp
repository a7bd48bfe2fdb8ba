#pragma once

#include <functional>
#include <utility>

#include "analysis/verdict/rank_outcome.hpp"
#include "models/allocator/allocator.hpp"
#include "recording/writer.hpp"
#include "temporary_file.hpp"

namespace memfit {

/// Records a job that runs on a model of the allocator.
class CachingJob {
 public:
  explicit CachingJob(const allocator::Options& options = {},
                      const std::string& claimed_settings = "",
                      const std::string& script = "job.py")
      : allocator_(allocator::make_allocator(options)), capacity_(options.capacity) {
    write(record::Device{0, "card", capacity_, 0, 0, capacity_.has_value(), options.kind});
    write(record::Property{"allocator_settings", claimed_settings});
    write(record::Function{script, "main"});
    write(record::Stack{0, 0, 10});
    write(record::Stack{0, 0, 20});
    allocator_->on_segment([this](Address address, Bytes size, bool released) {
      write(record::Segment{0, address, size, released});
    });
  }

  void write(const Record& record) { writer_->write(record); }

  allocator::Block allocate(Bytes size, StackId stack = 0) {
    const allocator::Block block = allocator_->allocate(size).value();
    write(record::Reserved{0, allocator_->totals().reserved});
    write(record::Allocation{0, block.address, block.size, size, 0, stack, phase_});
    return block;
  }

  void free(const allocator::Block& block) {
    allocator_->free(block);
    write(record::Free{block.address});
  }

  void empty_cache() { allocator_->empty_cache(); }

  void during(Phase phase, const std::function<void()>& work = [] {}) {
    write(record::PhaseBegin{phase_ = phase});
    work();
    write(record::PhaseEnd{std::exchange(phase_, Phase::none)});
  }

  void learn() {
    during(Phase::backward, [&] { free(allocate(kMiB)); });
    during(Phase::optimizer);
    write(record::StepEnd{writer_->position()});
  }

  Timeline finish() {
    writer_.reset();
    return Timeline::read(file_.path);
  }

  Run end() {
    write(record::Stop{StopReason::end});
    write(record::Exit{0});
    writer_.reset();
    return {{file_.path}, 0};
  }

  [[nodiscard]] std::optional<Bytes> capacity() const { return capacity_; }

 private:
  TemporaryFile file_;
  std::optional<Writer> writer_{std::in_place, file_.path};
  std::unique_ptr<allocator::Allocator> allocator_;
  std::optional<Bytes> capacity_;
  Phase phase_ = Phase::none;
};

}  // namespace memfit

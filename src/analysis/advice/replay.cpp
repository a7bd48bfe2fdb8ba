#include "analysis/advice/replay.hpp"

#include <algorithm>
#include <utility>

namespace memfit::advice {
namespace {

constexpr Bytes kNoCeiling = std::numeric_limits<Bytes>::max();
// How many segments of its largest temporary a job is taken to lose to fragmentation.
// docs/internals/loops.md has the evidence.
constexpr Bytes kPinnedSegments = 2;

bool has_expandable_segments(const allocator::Options& options) {
  return (options.kind == DeviceKind::cuda || options.kind == DeviceKind::rocm) &&
         allocator::Settings::parse(options.settings).expandable_segments;
}

class Replay {
 public:
  Replay(const Trace& trace, const Edits& edits, const allocator::Options& options)
      : trace_(trace),
        allocator_(allocator::make_allocator(options)),
        ceiling_(trace.may_swap ? kNoCeiling : options.capacity.value_or(kNoCeiling)),
        may_fragment_(trace.skipped_other_sizes && !has_expandable_segments(options)),
        dropped_(trace.tensors.size()) {
    std::size_t tensors = trace.tensors.size();
    for (const Edit* edit : edits) {
      for (const TensorId id : edit->dropped) {
        dropped_[id] = true;
      }
      for (const Insertion& insertion : edit->inserted) {
        inserted_.push_back(insertion);
        tensors = std::max<std::size_t>(tensors, insertion.tensor + 1);
      }
    }
    std::ranges::stable_sort(inserted_, {}, &Insertion::moment);
    blocks_.resize(tensors);
  }

  Outcome run() {
    auto insertion = inserted_.begin();
    auto emptied = trace_.cache_emptied.begin();
    for (Moment now = 0; now < trace_.events.size() && !outcome_.out_of_memory; ++now) {
      end_steps(now);
      for (; insertion != inserted_.end() && insertion->moment == now; ++insertion) {
        apply(*insertion);
      }
      if (emptied != trace_.cache_emptied.end() && *emptied == now) {
        allocator_->empty_cache();
        ++emptied;
      }
      const TensorId id = trace_.events[now];
      if (const Tensor& tensor = trace_.tensors[id]; tensor.birth != now || !dropped_[id]) {
        apply({now, id, tensor.birth == now ? tensor.requested : 0, tensor.stream});
      }
    }
    end_steps(static_cast<Moment>(trace_.events.size()));
    outcome_.totals = allocator_->totals();
    const Bytes live = outcome_.totals.peak_allocated;
    const Bytes pinned = std::min(kPinnedSegments * largest_temporary_, live);
    outcome_.least_room = may_fragment_ ? std::max(room_beyond_doubt(live), live + pinned) : live;
    return std::move(outcome_);
  }

 private:
  // Acts like assignment to a variable: the old block is freed after the new one is allocated.
  void apply(const Insertion& request) {
    allocator::Block made;
    if (request.size > 0) {
      const std::optional<allocator::Block> block =
          allocator_->allocate_within(ceiling_, request.size, request.stream);
      outcome_.out_of_memory = outcome_.out_of_memory || !block;
      made = block.value_or(made);
      step_peak_ = std::max(step_peak_, allocator_->totals().reserved);
    }
    if (const allocator::Block old = std::exchange(blocks_[request.tensor], made); old.size > 0) {
      allocator_->free(old);
      if (!is_from_setup(request.tensor)) {
        largest_temporary_ = std::max(largest_temporary_, old.size);
      }
    }
  }

  [[nodiscard]] bool is_from_setup(TensorId id) const {
    return id < trace_.tensors.size() && !trace_.spans.empty() &&
           trace_.tensors[id].birth < trace_.spans.front().begin;
  }

  void end_steps(Moment now) {
    while (outcome_.steps.size() < trace_.step_ends.size() &&
           trace_.step_ends[outcome_.steps.size()] <= now) {
      const allocator::Totals& totals = allocator_->totals();
      outcome_.steps.push_back({totals.allocated, std::exchange(step_peak_, totals.reserved),
                                trace_.step_numbers[outcome_.steps.size()]});
    }
  }

  const Trace& trace_;
  std::unique_ptr<allocator::Allocator> allocator_;
  Bytes ceiling_;
  bool may_fragment_;
  std::vector<bool> dropped_;
  std::vector<Insertion> inserted_;
  std::vector<allocator::Block> blocks_;
  Bytes step_peak_ = 0;
  Bytes largest_temporary_ = 0;
  Outcome outcome_;
};

}  // namespace

Outcome replay(const Trace& trace, const Edits& edits, const allocator::Options& options) {
  return Replay(trace, edits, options).run();
}

}  // namespace memfit::advice
